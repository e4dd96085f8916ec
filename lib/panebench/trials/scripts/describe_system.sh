# shellcheck shell=sh
# Prints the name of the image's system, and that of its C library.
sed -n 's/^PRETTY_NAME="*\([^"]*\).*/\1/p' /etc/os-release 2>/dev/null || :
if command -v ldd >/dev/null; then ldd --version 2>&1 | sed -n '1s/^ldd //; 1p'; fi
