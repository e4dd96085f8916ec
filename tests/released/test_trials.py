"""What the release's manual says of real trials. Each is made anew, so no stored key matters."""

import json
import shutil
import signal
import subprocess
import tempfile
import threading
import uuid

import pytest

from tests.cluster.dask_cluster import DaskCluster
from tests.project import BIN, task, wait_for
from tests.released.release import (
    BASELINE,
    IMAGE,
    MINE,
    UNGRADED,
    assert_holds,
    contents,
    events,
    listed,
    output_of,
    released,
    replays,
    succeeded,
    without,
    would_run,
)
from tests.scripted_model import claims_success, obeys, prompt_of


@pytest.fixture(autouse=True)
def empty_store(project):
    shutil.rmtree(project.folder / "results")


def types(data):
    """The JSON type of each field."""
    return {name: "number" if type(value) is float else type(value).__name__ for name, value in data.items()}


@pytest.mark.slow
def test_a_run_grades_the_released_specs_and_records_them_as_the_release_did(project, model):
    project.write("pyproject.toml", "[tool.doit]\nnum_process = 2\n")
    project.env |= {
        "PANEBENCH_MODEL": "scripted",
        "PANEBENCH_URL": model.url,
        "OPENAI_API_KEY": "made-up-key",
    }
    ran = project("run", "--suite", "specs,harbor", *MINE)
    assert ran.code == 2  # for the ERROR

    old = released(BASELINE)
    assert_holds(types(ran.record), types(old))
    assert_holds(ran.record, {name: old[name] for name in ("model", "agent", "mode", "interrupted")})
    assert ran.record["versions"]["mine"] == "1.10"
    (side,), (old_side,) = ran.record["sides"], old["sides"]
    assert_holds(types(side), types(old_side))
    assert_holds(side, without(old_side, "statistics", "profile"))
    assert_holds(types(side["statistics"]), types(old_side["statistics"]))
    assert_holds(side["statistics"], {"passes": 3, "graded": 4, "timeouts": 1, "errors": 1, "skips": 1})

    old_rows = {row["id"]: row for row in released(UNGRADED)["rows"] + old["rows"] if row["repeat"] == 1}
    assert ran.results == {name: row["result"] for name, row in old_rows.items()}
    same = ("category", "tier", "tags", "prompt", "summary", "model", "agent", "repeat", "reward", "evidence")
    for row in ran.rows:
        old_row = old_rows[row["id"]]
        assert_holds(types(row), types(old_row), row["id"])
        assert_holds(row, {name: old_row[name] for name in same} | {"cached": False, "jobs": 2}, row["id"])
        assert row["parts"].keys() >= old_row["parts"].keys()
    rows = {row["id"]: row for row in ran.rows}
    assert_holds(rows["sum"]["usage"], without(old_rows["sum"]["usage"], "model_secs"))
    assert_holds(types(rows["sum"]["usage"]), types(old_rows["sum"]["usage"]))
    assert "there is no compiler" in rows["unmet"]["reason"]
    assert "Mend the tools." in rows["broken"]["reason"]

    assert {request["messages"][0]["content"] for request in model.requests} >= {"Work in /srv/sums."}
    assert model.headers and all("Bearer made-up-key" in headers.values() for headers in model.headers)
    store = project.folder / "results"
    assert len(project.stored()) == 4
    files = contents(store / "trials" / rows["sum"]["key"])
    assert set(map(str, files)) >= {"row.json", "pane.cast", "transcript.json", "messages.json"}
    assert events((store / "ungraded" / rows["broken"]["trial"] / "pane.cast").read_text())
    (record,) = store.glob("run-*.json")

    compared = json.loads(succeeded(project("compare", record, record, "--json")).out)
    assert compared["tasks"] == 4
    # The release ran a TIMEOUT again at a lower -n, which gave failures alone a second try.
    status = ("list", "--status", "--only", "sum,slow", *MINE)
    assert listed(project(*status)) == {"sum": "U", "slow": "U"}
    assert listed(project(*status, "-n", "1")) == {"sum": "U", "slow": "U"}


def test_a_result_is_reused_until_a_part_of_its_key_changes_or_it_is_forgotten(project, model):
    model.digest = None
    model.script = claims_success
    flags = (*model.flags, "--model-id", "v1", "--results", "cache")
    first = succeeded(project("run", "fetch", *flags, "--out", "first.json", program="panebench"))
    assert first.results == {"fetch": "FAIL"}
    assert "false_claim" in first.rows[0]["labels"]
    assert json.loads((project.folder / "first.json").read_text()) == first.record

    gated = project("run", "fetch", *flags, "--min-pass", "0.5")
    assert (gated.code, gated.fresh, gated.rows[0]["trial"]) == (1, [], first.rows[0]["trial"])
    assert would_run(project("run", "fetch", *flags, "--dry-run", "--repeats", "3")) == (2, 3)
    assert would_run(project("run", "fetch", *flags, "--dry-run", "-a")) == (1, 1)
    for program, change, part in (
        ("doit", ("--timeout", "7"), "timeouts"),
        ("panebench", ("--model-id", "v2"), "weights"),
        ("doit", ("--harness", "mine/*.yaml"), "harness"),
    ):
        assert part in succeeded(project("info", "fetch", *flags, *change, program=program)).out

    succeeded(project("forget", "fetch", *flags))
    assert listed(project("list", "--status", "--only", "fetch", *flags)) == {"fetch": "R"}
    assert list((project.folder / "cache/aside" / first.rows[0]["key"]).rglob("row.json"))
    assert not (project.folder / "results").exists()


def test_the_oracle_plays_a_solution_and_always_sets_the_earlier_trial_aside(project):
    flags = ("sum", "--model", "oracle", "--image", project.engine.images[IMAGE], "--min-pass", "1")
    first = succeeded(project("run", *flags))
    again = succeeded(project("run", "-a", *flags, program="panebench"))
    assert first.results == again.results == {"sum": "PASS"}
    assert_holds(again.rows, [{"agent": "builtin", "cached": False, "forced": True}])
    (aside,) = (project.folder / "results/aside" / first.rows[0]["key"]).rglob("row.json")
    assert first.rows[0]["trial"] in aside.read_text()


@pytest.mark.slow
def test_ctrl_c_exits_130_keeps_the_finished_trials_and_leaves_out_alone(project, model):
    asked = threading.Event()

    def script(request):
        if "sleep" in prompt_of(request):
            asked.set()
        return obeys(request)

    model.script = script
    out = project.write("out.json", earlier := json.dumps(released(BASELINE)))
    flags = (*MINE, *model.flags, "--timeout", "200", "--out", out)
    process = project.start("run", "fetch", "slow", *flags)
    wait_for(lambda: process.poll() is not None or (asked.is_set() and project.stored()))
    process.send_signal(signal.SIGINT)
    ran = project.finish(process)
    assert (ran.code, ran.results, ran.record["interrupted"]) == (130, {"fetch": "PASS"}, True)
    assert len(project.stored()) == 1
    assert out.read_text() == earlier


@pytest.mark.parametrize(("name", "code"), [("SIGHUP", 129), ("SIGTERM", 143)])
def test_other_signals_have_their_own_exit_codes(project, model, name, code):
    def interrupted(request):
        project.interrupt(signal.Signals[name])
        return obeys(request)

    model.script = interrupted
    assert (project("run", "fetch", *model.flags).code, project.stored()) == (code, [])


@pytest.mark.slow
def test_a_trial_on_a_cluster_names_its_worker_and_lands_in_the_store(project, model, tmp_path):
    with DaskCluster(tmp_path / "dask", project.env) as cluster:
        cluster.worker("far")
        cluster.wait()
        ran = succeeded(project("run", "fetch", *MINE, *model.flags, "--cluster", cluster.address))
    assert_holds(ran.rows, [{"result": "PASS", "worker": "far"}])
    assert [folder.name for folder in project.stored()] == [ran.rows[0]["key"]]


@pytest.mark.slow
def test_the_audit_exits_2_when_a_set_up_fails(project):
    project.spec(task(setup="false"))
    ran = project("audit", "one")
    assert ran.code == 2
    assert "ERROR" in ran.out


@pytest.mark.slow
def test_the_audit_exits_0_on_a_sound_verifier_and_1_on_a_cheat_that_passes(project):
    sound = {"id": "sound", "prompt": "Write f.", "verify": "test -s f", "cheats": "touch f"}
    project.spec(sound, sound | {"id": "weak", "verify": "test -f f", "tags": "weak"})
    flags = ("--image", IMAGE, "--results", "cache", "-n", "2")
    succeeded(project("audit", "sound", *flags))
    ran = project("audit", "--tag", "weak", "-a", *flags, program="panebench")
    assert ran.code == 1
    assert {"FINDING", "weak"} <= set(ran.out.split())
    assert len(list((project.folder / "cache/audits").iterdir())) == 2


@pytest.mark.slow
def test_doctor_exits_0_when_all_is_there_and_2_when_the_image_is_not(project, model):
    succeeded(project("doctor", *MINE, *model.flags))
    missing = ("--image", "localhost/no-such-image:1")
    ran = project("doctor", *MINE, *model.flags, *missing, program="panebench")
    assert ran.code == 2
    assert "no-such-image" in ran.out


@pytest.fixture
def box():
    """A container that plays the user's."""
    name = f"released-{uuid.uuid4().hex}"
    runtime = ("--runtime", "runc") if shutil.which("runc") else ()
    limits = ("--ulimit", "nofile=1024:1024", "--ulimit", "nproc=4096:4096")
    flags = ("-d", "--name", name, "--network", "none", *limits)
    try:
        output_of("podman", *runtime, "run", *flags, IMAGE, "sleep", "infinity")
        yield name
    finally:
        subprocess.run(["podman", *runtime, "rm", "-f", "-t", "0", name], capture_output=True, timeout=120)


@pytest.fixture
def socket():
    """Of a tmux server that plays the user's. Not under tmp_path, since a socket's path must be short."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield f"{folder}/tmux"
        subprocess.run(["tmux", "-S", f"{folder}/tmux", "kill-server"], capture_output=True, timeout=60)


@pytest.mark.slow
def test_an_agent_started_by_hand_is_probed_and_measured_in_attach_mode(project, model, box, socket):
    project.spec(task(workdir="/tmp"), name="attached")
    tmux = ("tmux", "-u", "-f", "/dev/null", "-S", socket)
    agent = (BIN / "panebench", "agent", *model.flags, "--container", box, "--workdir", "/tmp", "--rescue")
    subprocess.run([*tmux, "new-session", "-d", "-s", "mine", *agent], env=project.env, check=True)
    wait_for(lambda: "message" in output_of(*tmux, "capture-pane", "-p", "-t", "mine"))

    target = ("--tmux-socket", socket, "--target", "mine", "--user", "me")
    pane = ("--agent", "builtin", "--model", "scripted", *target)
    assert "state: idle" in succeeded(project("probe", "--once", *pane)).out
    attached = ("one", "--suite", "specs/attached.yaml", "--container", box, *pane)
    assert project("run", *attached, "-n", "2").code == 3
    ran = succeeded(project("run", *attached, "--out", "live.json"))
    assert (ran.results, ran.record["mode"]) == ({"one": "PASS"}, "attach")
    assert "live" in ran.rows[0]["parts"]
    assert output_of("podman", "ps", "-q", f"--filter=name={box}")  # the user's container lives on

    for flags, shown in (((), 0), (("--attached-replays",), 1)):
        succeeded(project("report", "live.json", "--html", "r.html", *flags))
        assert len(replays((project.folder / "r.html").read_text())) == shown
