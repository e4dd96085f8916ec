import secrets
import tarfile

import pytest

from panebench.plan.images import context_tag
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE, image_id
from panebench.specs.harbor.files import BuildContext
from panebench.trials.harbor.containers import safe_members
from tests.harbor_folder import harbor_task, rewarding, with_top


def kept(entries, exclude=()):
    members = []
    for name, (kind, target) in {"": (tarfile.DIRTYPE, ""), **entries}.items():
        members.append(member := tarfile.TarInfo(f"out/{name}"))
        member.type, member.linkname = kind, target
    return {name: member.type for name, member in safe_members(members, "/out", exclude).items() if name}


def test_only_links_that_stay_inside_are_kept_and_no_device():
    links = {"d/up": "..", "near": "d/up/file", "far": "/tests/x", "out": "../x", "sly": "d/up/..", "o": "o"}
    links |= {"d/whole": "/out/file", "back": "/out/../tests", "beside": "/outer/x"}
    entries = {
        "file": (tarfile.REGTYPE, ""),
        "twin": (tarfile.LNKTYPE, "out/file"),
        "p": (tarfile.FIFOTYPE, ""),
    }
    entries |= {name: (tarfile.SYMTYPE, target) for name, target in links.items()}
    assert kept(entries | {"hard": (tarfile.LNKTYPE, "out/far")}) == {
        **dict.fromkeys(("file", "twin"), tarfile.REGTYPE),
        **dict.fromkeys(("d/up", "near", "d/whole"), tarfile.SYMTYPE),
    }


def test_exclude_matches_as_tars_does():
    names = ("a.log", "d/b.log", "d/cache/x", "cached", "top", "d/top")
    entries = dict.fromkeys(names, (tarfile.REGTYPE, ""))
    assert list(kept(entries, ["*.log", "cache", "./top"])) == ["cached", "d/top"]


@pytest.mark.slow
def test_a_separate_verifier_sees_only_the_artifacts(project):
    work = "mkdir -p /out; echo a | tee /out/a /out/b.log /alone /unlisted /logs/artifacts/c; "
    work += "ln -s /tests/test.sh /out/peek; ls /tests > /out/saw; ln -s /out/a /out/to-a; "
    work += "mkdir /out/d; touch /out/d/e; chmod 500 /out/d; chmod 4777 /out/a; chmod 400 /alone"
    top = 'artifacts = ["/alone", "/absent", "/hooked", {source = "/out", exclude = ["*.log"]}]'
    config = "[verifier]\nenvironment_mode = 'separate'\n[[verifier.collect]]\ncommand = 'cp /alone /hooked'"
    listing = "echo $(ls -d /out/* /alone /absent /unlisted /hooked /logs/artifacts/* 2>&-) $(cat /out/saw)\n"
    listing += "echo $(stat -c %a /out/a /out/d /alone) $(cat /out/to-a /out/d/e)\n"
    dockerfile = f"FROM {DEFAULT_IMAGE}\nCOPY . /tests/\nCOPY Dockerfile /out/{secrets.token_hex(8)}\n"
    test = listing + rewarding("grep -q a /hooked")
    files = {"solution/solve.sh": work, "tests/Dockerfile": dockerfile, "tests/test.sh": test}
    folder = with_top(harbor_task(project.folder / "specs/apart", config, files), top)
    built = context_tag(BuildContext(folder / "tests"), image_id)
    try:
        (row,) = project("run", "--model", "oracle").rows
        assert row["parts"]["verifier image"] == image_id(built)
    finally:
        cli.start("rmi", built)
    seen = "/alone /hooked /logs/artifacts/c /out/a /out/d /out/saw /out/to-a\n777 500 400 a"
    assert (row["result"], row["verify_out"]) == ("PASS", f"reward 1\n{seen}")


@pytest.mark.slow(in_process=True)
def test_a_new_separate_verifier_regrades_the_stored_artifacts(project, model):
    folder = harbor_task(project.folder / "specs/apart", "[verifier]\nenvironment_mode = 'separate'")
    with_top(folder, 'artifacts = ["/tmp/done"]')
    rows = []
    for condition in ("false", "[ -f /tmp/done ]"):
        (folder / "tests/test.sh").write_text(rewarding(condition))
        rows += project("run", *model.flags).rows
    assert [(row["result"], row["regraded"]) for row in rows] == [("FAIL", False), ("PASS", True)]
    assert len(model.requests) == 2
