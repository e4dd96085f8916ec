"""An agent whose work is a hash of its own files. It shares no code with the keys that it tests."""

import hashlib
import os
import time


def fingerprint(folder):
    """Of the names, bytes, execute bits and links under the folder, and of its empty folders."""
    seen = []
    for above, folders, files in os.walk(os.fsencode(folder)):
        for path in (os.path.join(above, name) for name in folders + files):
            name = os.path.relpath(path, os.fsencode(folder))
            if os.path.islink(path):
                seen.append((name, "link", os.readlink(path)))
            elif os.path.isdir(path):
                seen.append((name, "folder"))
            else:
                with open(path, "rb") as file:
                    seen.append((name, "file", file.read(), os.stat(path).st_mode & 0o111))
    return hashlib.sha256(repr(sorted(seen)).encode()).hexdigest()[:16]


if __name__ == "__main__":
    while input("task> "):
        print("working", flush=True)
        with open("seen", "w") as out:
            out.write(fingerprint(os.path.dirname(__file__)))
        time.sleep(0.3)
