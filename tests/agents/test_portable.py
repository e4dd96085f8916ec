import json
import secrets

import pytest

from panebench.agents.agent import load_agent
from panebench.errors import UsageError
from panebench.plan.images import image_need, image_needs
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE, image_id
from panebench.specs.task import Task
from tests.portable_agent import PROFILE, WITHOUT_PYTHON
from tests.project import task


def agent(tmp_path, **fields):
    (tmp_path / "mine.yaml").write_text(json.dumps(fields))
    return load_agent(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        *(
            ({"portable": path}, "a folder under /opt")
            for path in ("/opt", "/usr/x", "/opt/../x", "/opt/a:b")
        ),
        ({"install": ""}, "there is no install"),
        ({"files": {"/opt/mine/settings": "x"}}, "read-only"),
    ],
)
def test_a_portable_that_cannot_work_is_refused(tmp_path, fields, complaint):
    with pytest.raises(UsageError, match=complaint):
        agent(tmp_path, **PROFILE | fields)


@pytest.mark.parametrize(
    ("fields", "folder"),
    [
        ({"env": {"A": "b"}}, "/opt/codex"),
        ({"portable": ""}, ""),
        ({"install": "touch /usr/bin/x"}, ""),
        ({"install": "mkdir /opt/x", "portable": "/opt/x/"}, "/opt/x"),
        ({"files": {"/opt/codex/x": "y"}}, ""),
    ],
)
def test_portable_is_inherited_only_where_it_still_holds(tmp_path, fields, folder):
    assert agent(tmp_path, extends="codex", **fields).profile.portable == folder


def test_in_the_sandbox_image_portable_changes_no_key(tmp_path):
    plain = Task(**task())
    portable, installed = agent(tmp_path, **PROFILE), agent(tmp_path, **PROFILE | {"portable": ""})
    assert portable.profile_hash == installed.profile_hash
    assert image_needs(plain, None, portable) == image_needs(plain, None, installed)
    assert image_need(plain, "other", portable) == image_need(plain, "other")


@pytest.mark.slow
def test_one_install_serves_other_images_unchanged_or_the_error_says_why(project, model):
    once = f"# {secrets.token_hex(8)}\n"
    project.write("mine.yaml", json.dumps(PROFILE | {"install": once + PROFILE["install"]}))
    spoils = "{ touch /opt/mine/new; rm /opt/mine/agent.py; } 2> said"
    tasks = [
        task(
            "bare", install=once + WITHOUT_PYTHON, prompt=spoils, verify="[ $(grep -c Read-only said) = 2 ]"
        ),
        # Under another name, the sandbox image counts as a task's own, and takes no time to make.
        task("lacking", image=DEFAULT_IMAGE.removeprefix("localhost/"), setup="rm /usr/bin/git"),
    ]
    project.spec(*tasks)
    try:
        ran = project("run", "--agent", "mine.yaml", *model.flags)
    finally:
        mine, tags = load_agent(str(project.folder / "mine.yaml")), {}
        for need in (need for each in tasks for need in image_needs(Task(**each), None, mine)):
            need.resolve(lambda name: tags.setdefault(name, image_id(name)))
        cli.start("rmi", *[tag for tag in reversed(tags) if "sandbox" not in tag])
    assert ran.results == {"bare": "PASS", "lacking": "ERROR"}, ran.out
    assert (ran.out + ran.err).count("Installing mine") == 1
    assert len(model.requests) == 1
    assert "cannot run in this task's image (Debian" in ran.rows[1]["reason"]
    assert "git: not found" in ran.rows[1]["reason"]
    assert ran.rows[0]["parts"]["agent image"] in tags.values()
