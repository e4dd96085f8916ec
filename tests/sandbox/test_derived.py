import os
import secrets
import signal
import subprocess

import pytest

from panebench.errors import RigError
from panebench.plan.images import ImageNeed
from panebench.sandbox import cli
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.derived import derive, host_settings
from panebench.sandbox.images import DEFAULT_IMAGE, image_config, image_id
from panebench.sandbox.snippets import Snippet
from tests.project import containers_of, leftovers_of, task, wait_for


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A host whose only settings are those that the test writes."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_CONFIG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(tmp_path / "npmrc"))
    return tmp_path


@pytest.fixture
def tag():
    yield (tag := f"localhost/panebench-test:{secrets.token_hex(6)}")
    cli.start("rmi", tag)


@pytest.mark.slow
def test_install_has_the_hosts_network_and_settings_and_the_image_has_none(home, monkeypatch, model, tag):
    secret = secrets.token_hex(8)
    (home / "mirror/simple").mkdir(parents=True)
    for name in ("mirror/wheel", "constraints.txt", "authority.pem"):
        (home / name).write_text(secret)
    (home / "pip.conf").write_text(
        f"[global]\nextra-index-url = file://{home}/mirror/simple\n  file://{home}/gone\n"
        f"[install]\nconstraint = {home}/constraints.txt\nuser = true\n"
    )
    (home / "npmrc").write_text("//127.0.0.1/:_authToken=${TOKEN}\nprefix=/elsewhere\n")
    monkeypatch.setenv("TOKEN", secret)
    monkeypatch.setenv("PIP_INDEX_URL", model.url.replace("//", f"//me:{secret}@"))
    monkeypatch.setenv("https_proxy", model.url.replace("//", f"//me:{secret}@"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "authority.pem"))
    install = f"""
        python3 -c 'import urllib.request as u; u.urlretrieve("{model.url}/v1/models", "/opt/fetched")'
        for file in "$PIP_CONSTRAINT" "$SSL_CERT_FILE" "$NPM_CONFIG_USERCONFIG" \\
            "${{PIP_EXTRA_INDEX_URL#file://}}/../wheel"; do grep -q {secret} "$file"; done
        for value in "$PIP_INDEX_URL" "$https_proxy"; do echo "$value" | grep -q {secret}; done
        test -z "$PIP_USER$TOKEN$(grep elsewhere "$NPM_CONFIG_USERCONFIG")"
    """
    derive(tag, image_id(DEFAULT_IMAGE), install)
    assert image_config(image_id(tag)) == image_config(image_id(DEFAULT_IMAGE))
    assert secret not in cli.call("image", "inspect", tag)
    changed = {line.split()[1] for line in cli.call("image", "diff", tag).splitlines()}
    assert "/opt/fetched" in changed
    look = f"grep -q scripted /opt/fetched; ! grep -sd skip {secret} {' '.join(changed)} /proc/self/environ"
    with fresh_container(Sandbox(tag)) as container:
        (outcome,) = container.run([Snippet("look", look)])
    assert (outcome.ok, outcome.output) == (True, "")


@pytest.mark.slow
def test_a_failed_install_shows_its_last_lines_without_passwords_and_leaves_nothing(tag):
    before = containers_of(os.getpid())
    with pytest.raises(RigError, match=r"(?s)install failed.*no answer from http://\*\*\*@index"):
        derive(tag, image_id(DEFAULT_IMAGE), "echo no answer from http://me:password@index; false; true")
    assert (image_id(tag), containers_of(os.getpid())) == (None, before)


@pytest.mark.slow
def test_an_interrupted_install_leaves_nothing(project, model):
    install = "touch /begun; sleep 600"
    project.write("mine.yaml", f"install: {install}\ncommand: sh\nidle: '#'\n")
    project.spec(task())
    process = project.start("run", "--agent", "mine.yaml", *model.flags)
    (name,) = wait_for(lambda: containers_of(process.pid))
    begun = ["podman", "exec", name, "test", "-f", "/begun"]
    wait_for(lambda: subprocess.run(begun, capture_output=True).returncode == 0)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    assert leftovers_of(process.pid) == []
    assert ImageNeed(DEFAULT_IMAGE, install=install).resolve(image_id) is None


def test_pips_environment_overrides_its_file(home, monkeypatch):
    (home / "pip.conf").write_text("[global]\nretries = 1\ntrusted_host = mirror\n")
    monkeypatch.setenv("PIP_RETRIES", "2")
    variables = host_settings().variables
    assert (variables["PIP_RETRIES"], variables["PIP_TRUSTED_HOST"]) == ("2", "mirror")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("index-url = http://me:password@index\n", "cannot be read"),
        ("[global]\nindex-url = /gone\n", "/gone"),
    ],
)
def test_broken_pip_settings_are_reported_and_not_passed_over(home, text, words):
    (home / "pip.conf").write_text(text)
    with pytest.raises(RigError, match=words) as error:
        host_settings()
    assert "password" not in str(error.value)
