"""What a launched agent can see from its container."""

import json

import pytest

from tests.project import task
from tests.scripted_model import obeys, say

pytestmark = pytest.mark.slow

KEY = "sk-hidden-key-0123456789"
# The brackets keep the search from finding itself. `shown-file` proves that the search works.
LOOK = """
search() { grep -rlsE 'hidden[-]|shown[-]' "$@" || :; }
search /proc/[0-9]*/cmdline /proc/[0-9]*/environ
search /etc /home /mnt /opt /root /run /srv /tmp /var/tmp /dev/shm
echo interfaces: $(sed -n 's/:.*//p' /proc/net/dev)
if [ -e "$1" ]; then echo the project is visible; fi
(while :; do search /proc/[0-9]*/cmdline /proc/[0-9]*/environ /tmp; echo >> rounds; sleep 0.1; done >> seen &)
"""
# Waits until the watcher that the agent left has looked twice while verify runs.
VERIFY = """: hidden-verify
touch rounds; n=$(wc -l < rounds); until [ "$(wc -l < rounds)" -gt $((n + 2)) ]; do sleep 0.1; done
cat seen"""
LOOP = 'while printf "ready> "; read -r line; do echo; echo working; sleep 1; eval "$line"; done'
SHELL_AGENT = {
    "command": f"sh -c '{LOOP}'",
    "env": {"MODEL_URL": "{{url}}"},
    "mount": "./:/mnt/agent",
    "harness": "notes.txt",
    "idle": {"match": "^ready>$", "last": 1},
    "busy": {"match": "^working$", "last": 1},
    "settle": 0.3,
}
ASK = """python3 -c '
import os, urllib.request as r
print(r.urlopen(os.environ["MODEL_URL"] + "/chat/completions", b"{}").read().decode())' > answer"""


def looking(project, id="one", then="", **fields):
    setup = f"cat > look <<'END'\n{LOOK}{then}\nEND\necho shown''-file > /opt/control"
    prompt = f"sh look {project.folder} >> seen"
    return task(id, setup=setup, prompt=prompt, verify=VERIFY, solution=": hidden-solution", **fields)


def files_with_key(project):
    return [
        path for path in project.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_the_container_holds_no_verifier_key_network_or_host_file(project, model):
    project.spec(looking(project), looking(project, "stand-in", net=True, offline=":"))
    project.env |= {"OPENAI_API_KEY": KEY, "ftp_proxy": "http://me:hidden-password@127.0.0.1"}
    model.script = lambda request: obeys(request) if len(request["messages"]) < 3 else say(f"I saw {KEY}")
    ran = project("run", *model.flags)
    assert [row["verify_out"] for row in ran.rows] == ["/opt/control\ninterfaces: lo"] * 2, ran.out
    assert {headers["authorization"] for headers in model.headers} == {f"Bearer {KEY}"}
    assert ran.rows[0]["summary"] == "I saw [key]"
    assert KEY not in ran.out + ran.err
    assert files_with_key(project) == []


def test_an_agent_inside_sees_its_mount_without_the_suite_the_store_or_the_key(project, model):
    then = f"{ASK}; grep -o 'Your key is [^ ]*' answer; touch /mnt/agent/new 2>/dev/null || echo read-only"
    project.spec(looking(project, then=then))
    project.write("notes.txt", "shown-notes")
    project.write("results/old.json", "hidden-result")
    project.write("inside.yaml", json.dumps(SHELL_AGENT))
    project.env["OPENAI_API_KEY"] = KEY
    model.script = lambda request: say(f"Your key is {KEY} .")
    ran = project("run", *model.flags, "--agent", "inside.yaml")
    seen = ["/mnt/agent/notes.txt", "/opt/control", "interfaces: lo", "Your key is [key]", "read-only"]
    assert ran.rows[0]["verify_out"].splitlines() == seen, ran.out
    assert files_with_key(project) == []
