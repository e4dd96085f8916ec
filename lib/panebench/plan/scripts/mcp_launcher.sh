#!/bin/sh
# Stands first on an agent's PATH, as npx or uvx. It starts a declared MCP server from what was fetched for
# it, and leaves any other call to the task's own program. It needs no variable, as agents pass on only some.
_others=:$PATH:
_others=${_others%%":${0%/*}:"*}:${_others#*":${0%/*}:"}
_others=${_others#:}
PATH=${_others%:}

# npx prefers what the project has installed.
is_installed() {
    { [ -e "node_modules/$1" ] || [ -e "node_modules/.bin/$1" ]; } && command -v npx >/dev/null
}

# fetch_mcp.py puts a line for each server here.
: SERVERS
exec "${0##*/}" "$@"
