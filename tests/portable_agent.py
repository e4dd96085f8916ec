"""A portable agent in a virtual environment. It asks the model once, then runs its prompt. It needs git."""

_AGENT = """
import json, os, sqlite3, ssl, subprocess, sys, urllib.request
subprocess.run([sys.executable, "-c", "import sys; assert sys.prefix == '/opt/mine'"], check=True)
while prompt := input("ready> "):
    body = {"model": "scripted", "messages": [{"role": "user", "content": "hello"}]}
    urllib.request.urlopen(os.environ["URL"] + "/chat/completions", json.dumps(body).encode()).read()
    subprocess.run(prompt, shell=True)
    print("finished")
"""
PROFILE = {
    "portable": "/opt/mine",
    "install": f"python3 -m venv --without-pip /opt/mine\ncat > /opt/mine/agent.py <<'END'{_AGENT}END",
    "command": "git --version && /opt/mine/bin/python /opt/mine/agent.py",
    "env": {"URL": "{{url}}"},
    "idle": {"match": "^ready>$", "last": 1},
    "done": {"match": "^finished$", "last": 2},
    "startup": 180,
}
WITHOUT_PYTHON = "rm -r /usr/bin/python3* /usr/lib/python3* /usr/lib/*/libssl.* /usr/lib/*/libsqlite3.*"
