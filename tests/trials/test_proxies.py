"""A proxy never stands between an agent and the gateway, and still serves for all else."""

import json
import secrets
import shutil
import sys
import threading

import pytest

from panebench.host import proxies
from panebench.models import client
from panebench.models.endpoint import Endpoint
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE
from tests import recording_proxy
from tests.project import task
from tests.scripted_model import say

# For each prompt it asks the model with each client, and then a host that only the proxy knows.
AGENT = """
import importlib, os, subprocess, sys, urllib.request
url, body = os.environ["URL"] + "/chat/completions", '{"model": "scripted", "messages": []}'
box, *clients = sys.argv[1:]

def ask(client):
    if client == "urllib":
        return urllib.request.urlopen(url, body.encode()).read().decode()
    if client == "curl":
        return subprocess.check_output(["curl", "-s", "-d", body, url], text=True)
    return importlib.import_module(client).post(url, json={"model": "scripted", "messages": []}).text

while input("ready> "):
    seen = [client for client in clients if "from the model" in ask(client)]
    if "http" in urllib.request.getproxies():
        seen.append(urllib.request.urlopen("http://elsewhere.invalid/").read().decode())
    seen += [os.environ["no_proxy"], os.environ["NO_PROXY"]]
    enter = [] if box == "-" else [*os.environ["PODMAN"].split(), "exec", "-i", box]
    subprocess.run([*enter, "sh", "-c", "cat > /root/seen"], input=" ".join(seen), text=True)
    print("finished")
"""
PROFILE = {"harness": "agent.py", "idle": {"match": "^ready>$", "last": 1}, "settle": 0.3, "startup": 180}
INSIDE = PROFILE | {"command": "python3 /opt/a/agent.py - urllib", "mount": ".:/opt/a"}
INSIDE_PROXY = "http://127.0.0.1:3128"
NAMES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


@pytest.fixture
def proxy(tmp_path):
    with recording_proxy.listening(0, tmp_path / "asked") as server:
        server.settings = dict.fromkeys(NAMES, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def seen(project, model):
    """What the agent wrote in each task."""
    project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
    project.write("agent.py", AGENT)
    shutil.copy(recording_proxy.__file__, project.folder)
    model.script = lambda _request: say("from the model")

    def run(profile, env, *tasks, flags=()):
        project.spec(*tasks)
        project.write("a.yaml", json.dumps(profile | {"env": {"URL": "{{url}}"} | env}))
        ran = project("run", "--agent", "a.yaml", *model.flags, *flags)
        assert set(ran.results.values()) == {"PASS"}, ran.out
        return [row["verify_out"] for row in ran.rows]

    return run


def with_and_without_network():
    """Each container has a proxy of its own, on its loopback."""
    setup = "python3 /opt/a/recording_proxy.py 3128 /root/asked >/dev/null 2>&1"
    fields = {"setup": setup, "verify": "cat seen; echo; cat asked"}
    return task("with", net=True, **fields), task("without", **fields)


@pytest.mark.slow
def test_a_host_agent_keeps_the_proxy_for_all_but_the_gateway(project, proxy, seen):
    project.env |= proxy.settings | {"NO_PROXY": "users.invalid"}
    clients = "urllib requests httpx curl"
    profile = PROFILE | {
        "runs_in": "host",
        "command": f"{sys.executable} agent.py {{{{container}}}} {clients}",
    }
    env = {"no_proxy": "profiles.invalid", "PODMAN": " ".join(cli.command_line())}
    exempt = "127.0.0.1,users.invalid,profiles.invalid"
    assert seen(profile, env, task(verify="cat seen")) == [f"{clients} proxied {exempt} {exempt}"]
    assert proxy.log.read_text() == "http://elsewhere.invalid/\n"


@pytest.mark.slow
def test_in_a_container_only_a_task_with_the_network_has_the_proxy(project, seen):
    project.env |= dict.fromkeys(NAMES, INSIDE_PROXY) | {"no_proxy": "users.invalid"}
    exempt = "127.0.0.1,users.invalid"
    assert seen(INSIDE, {"NO_PROXY": ""}, *with_and_without_network()) == [
        f"urllib proxied {exempt} {exempt}\nhttp://elsewhere.invalid/",
        "urllib 127.0.0.1 127.0.0.1",
    ]


@pytest.mark.slow
def test_so_it_is_with_settings_of_the_image_and_of_containers_conf(project, seen):
    image = f"localhost/panebench-test-{secrets.token_hex(4)}"
    recipe = f"FROM {DEFAULT_IMAGE}\nENV http_proxy={INSIDE_PROXY} no_proxy=images.invalid\n"
    cli.call("build", "--quiet", f"--tag={image}", str(project.write("image/Containerfile", recipe).parent))
    given = json.dumps([f"HTTP_PROXY={INSIDE_PROXY}", "NO_PROXY=podmans.invalid"])
    project.env["CONTAINERS_CONF"] = str(project.write("containers.conf", f"[containers]\nenv = {given}\n"))
    try:
        found = seen(INSIDE, {}, *with_and_without_network(), flags=("--image", image))
    finally:
        cli.call("rmi", image)
    exempt = "127.0.0.1,images.invalid,podmans.invalid"
    assert found == [
        f"urllib proxied {exempt} {exempt}\nhttp://elsewhere.invalid/",
        f"urllib {exempt} {exempt}",
    ]


@pytest.mark.parametrize(
    ("inherited", "own", "exempt"),
    [
        ({}, {}, "127.0.0.1"),
        ({"no_proxy": "a, .b,", "NO_PROXY": "a,127.0.0.1"}, {"NO_PROXY": ""}, "127.0.0.1,a,.b"),
        ({"NO_PROXY": "*"}, {"no_proxy": "a"}, "*"),
        ({"no_proxy": "a,*"}, {}, "127.0.0.1,a,*"),
    ],
)
def test_both_spellings_hold_every_entry(inherited, own, exempt):
    assert proxies.no_proxy_variables("127.0.0.1", inherited, own) == {"no_proxy": exempt, "NO_PROXY": exempt}


def test_a_model_server_is_local_at_any_address_of_loopback():
    local = (
        "127.0.0.1",
        "127.8.9.10",
        "[::1]",
        "[::]",
        "[::ffff:127.0.0.1]",
        "0.0.0.0",
        "LOCALHOST.",
        "a.localhost",
    )
    others = ("128.0.0.1", "127.0.0.1.example", "localhost.example", "notlocalhost", "[2001:db8::1]")
    assert [host for host in (*local, *others) if Endpoint(f"http://{host}:1/v1").is_local] == list(local)


def test_our_own_call_to_such_an_address_passes_the_proxy_by(proxy, model, monkeypatch):
    for name, value in (proxy.settings | dict.fromkeys(proxies.EXCEPTIONS, "")).items():
        monkeypatch.setenv(name, value)
    assert (
        "scripted" in client.request(Endpoint.at(model.url.replace("127.0.0.1", "0.0.0.0")), "/v1/models")[1]
    )
    assert client.request(Endpoint.at("http://elsewhere.invalid"), "/v1/models") == (200, "proxied")
    assert proxy.log.read_text() == "http://elsewhere.invalid/v1/models\n"
