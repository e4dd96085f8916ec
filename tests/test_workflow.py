"""The manual's GitHub Actions workflow."""

import hashlib
import json
import re
import shutil
import subprocess
from collections import defaultdict

import pytest
from ruamel.yaml import YAML

from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE
from tests import conda_forge, manual, small_agent
from tests.project import BIN, task
from tests.repository import Repository

WORKFLOW = manual.files("gate-pull-requests")[".github/workflows/panebench.yml"]
KEY = "made-up-key-for-ci"
DECIDE = "Decide, and fail if the change is worse"


@pytest.mark.slow
def test_actionlint_accepts_it_and_would_see_a_mistake():
    def lint(text):
        command = [conda_forge.actionlint(), f"-shellcheck={BIN / 'shellcheck'}", "-"]
        ran = subprocess.run(command, input=text, capture_output=True, text=True)
        return ran.returncode, ran.stdout + ran.stderr

    assert lint(WORKFLOW) == (0, "")
    assert "SC2086" in lint(WORKFLOW.replace('"$BOTH"', "$BOTH $1"))[1]


class Runner:
    """Runs the workflow's steps as GitHub would, each job in a fresh clone and with a fresh home."""

    def __init__(self, project, model, folder, agent):
        self.project, self.folder, self.agent, self.jobs = project, folder, agent, 0
        self.caches = []  # each with the ref that saved it, its key and its folder
        self.settings = {"vars.MODEL_URL": model.url, "vars.MODEL": "scripted"}

    def __call__(self, ref, key=KEY, until=""):
        """Return the names of the steps that failed. `outputs` then has what each step printed."""
        self.jobs += 1
        self.ref, self.outputs, failed = ref, {}, []
        self.home = self.folder / f"job-{self.jobs}"
        (self.home / "work").mkdir(parents=True)
        event = "push" if ref == "main" else "pull_request"
        self.context = defaultdict(str, self.settings | {"secrets.MODEL_KEY": key})
        self.context |= {"github.event_name": event, "github.run_id": self.jobs}
        workflow = YAML().load(WORKFLOW.replace("~/", f"{self.home}/").replace("$HOME", str(self.home)))
        self.env = self.project.env | self._filled(workflow["env"])
        self.env |= {"PANEBENCH_ENGINE": "podman", "PANEBENCH_PRICE": "1,1", "GITHUB_EVENT_NAME": event}
        self.env |= {name: str(self.home / name) for name in ("GITHUB_ENV", "GITHUB_STEP_SUMMARY")}
        self.env |= {"RUNNER_TEMP": str(self.home), "PANEBENCH_AGENT": self.agent}
        for step in workflow["jobs"]["agent"]["steps"]:
            self.context |= {f"env.{name}": value for name, value in self.env.items()}
            condition = step.get("if", "True").strip("${} ")
            outcome = "skipped"
            if (not failed or "()" in condition) and self._value(condition):
                outcome = "success" if self._step(step) else "failure"
            if outcome == "failure" and self._filled(step).get("continue-on-error") != "true":
                failed.append(step["name"])
            self.context[f"steps.{step.get('id')}.outcome"] = outcome
            if step.get("name") == until:
                break
        return failed

    def _value(self, expression):
        python = re.sub(r"always\(\)|!cancelled\(\)", "True", expression).replace("&&", "and")
        return eval(re.sub(r"\w+\.[\w.-]+", lambda name: repr(self.context[name[0]]), python))

    def _filled(self, mapping):
        def text(match):
            value = self._value(match[1])
            return json.dumps(value) if isinstance(value, bool) else str(value)

        return {name: re.sub(r"\$\{\{ (.*?) \}\}", text, str(value)) for name, value in mapping.items()}

    def _step(self, step):
        action, inputs = step.get("uses", "").partition("@")[0], self._filled(step.get("with", {}))
        if action == "actions/checkout":
            clone = Repository(self.home / "work")
            clone.git("fetch", "-q", self.project.folder, self.ref)
            clone.git("checkout", "-q", "FETCH_HEAD")
        elif action == "actions/cache/restore":
            self.context["steps.cache.outputs.cache-primary-key"] = inputs["key"]
            seen = [(key, folder) for ref, key, folder in self.caches[::-1] if ref in (self.ref, "main")]
            starts = inputs["restore-keys"].split()
            if found := [folder for start in starts for key, folder in seen if key.startswith(start)]:
                shutil.copytree(found[0], inputs["path"])
        elif action == "actions/cache/save":
            self.caches.append((self.ref, inputs["key"], self.home / "panebench"))
        elif "run" in step and step["name"] != "Install":
            env = self.env | self._filled(step.get("env", {}))
            command = ["bash", "-ec", step["run"]]
            ran = subprocess.run(command, cwd=self.home / "work", env=env, capture_output=True, text=True)
            self.outputs[step["name"]] = ran.stdout + ran.stderr
            self.env |= re.findall("(.*?)=(.*)", (self.home / "GITHUB_ENV").read_text())
            return ran.returncode == 0
        return True


def change_the_ids(archive):
    """Make the archive expect other ids than the engine gives, as one does from before an upgrade."""
    heading, _, images, tar = archive.read_bytes().split(b"\n", 3)
    rest = json.dumps(dict.fromkeys(json.loads(images), "0" * 64)).encode() + b"\n" + tar
    archive.write_bytes(b"\n".join([heading, hashlib.sha256(rest).hexdigest().encode(), rest]))


@pytest.mark.slow
def test_its_jobs_keep_to_their_own_base_ask_the_oracle_first_and_outlive_new_image_ids(
    project, model, storage, tmp_path
):
    cli.call("save", f"--output={tmp_path}/sandbox.tar", DEFAULT_IMAGE, timeout=600)
    storage("load", f"--input={tmp_path}/sandbox.tar")
    small_agent.install(project.folder)
    project.spec(task())
    repo, job = Repository(project.folder), Runner(project, model, tmp_path, "mine.yaml")
    base = repo.commit({"mine.yaml": "extends: small/mine.yaml", ".gitignore": "__pycache__\n.doit.db*"})

    def pull_request(name, files):
        repo.git("checkout", "-qb", f"{name}-head", base)
        repo.commit(files)
        repo.git("checkout", "-qb", name, base)
        repo.git("merge", "-q", "--no-ff", "--no-edit", f"{name}-head")
        repo.git("checkout", "-q", "main")
        return name

    assert job("main") == [], job.outputs
    assert model.headers and all(f"Bearer {KEY}" in headers.values() for headers in model.headers)
    repo.commit({"small/system.txt": "Be brief."})
    assert job("main") == [], job.outputs
    asked = len(model.requests)

    docs = pull_request("docs", {"README.md": "A typo less."})
    assert job(docs, key="") == [], job.outputs
    change_the_ids(job.caches[0][2] / "images")
    assert job(docs) == [], job.outputs
    assert "::warning::" in job.outputs["Load the images"]
    assert "equivalent" in (job.home / "GITHUB_STEP_SUMMARY").read_text()
    assert f"mine@{base[:12]}" in job.outputs[DECIDE]
    assert b"0" * 64 not in (job.home / "panebench/images").read_bytes().split(b"\n", 3)[2]

    broken = pull_request("broken", {"specs/suite.yaml": json.dumps({"tasks": [task(solution="true")]})})
    assert job(broken, key="") == ["Check the tasks with the oracle"], job.outputs
    assert len(model.requests) == asked
    for archive in (tmp_path / "sandbox.tar", *tmp_path.glob("job-*/panebench/images")):
        archive.unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "this", "both"),
    [
        ("pi", "--config=.", "--config=BASE,."),
        ("reads.yaml", "--config=.", "--agent=reads.yaml@BASE,reads.yaml"),
        ("mine.yaml", "--agent=mine.yaml", "--agent=mine.yaml@BASE,mine.yaml"),
    ],
)
def test_an_agent_that_reads_instructions_gets_them_in_each_run(project, model, tmp_path, agent, this, both):
    project.spec(task())
    files = {"pi": "", "reads.yaml": "extends: pi", "mine.yaml": "extends: builtin"}
    base, job = Repository(project.folder).commit(files), Runner(project, model, tmp_path, agent)
    assert job("main", until="Find the base") == [], job.outputs
    assert (job.env["THIS"], job.env["BOTH"]) == (this, both.replace("BASE", base[:12]))
