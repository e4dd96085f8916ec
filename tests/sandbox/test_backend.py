"""What each engine is told, where this machine cannot show it."""

import pytest

from panebench.sandbox import engine
from panebench.sandbox.backend import Docker, Podman, SupportedCaps, read_podman_caps
from panebench.sandbox.cli import describe_failure
from panebench.sandbox.container import Sandbox


@pytest.mark.parametrize(
    ("uid", "machines", "users", "flags"),
    [
        (0, None, None, ["--memory=2048m", "--pids-limit=1024", "--cpus=2"]),
        (1000, None, None, ["--pids-limit=0"]),
        (0, "cpu io pids", None, ["--pids-limit=1024", "--cpus=2"]),
        (1000, "cpu memory pids", "memory pids", ["--memory=2048m", "--pids-limit=1024"]),
        (1000, "cpu memory pids", "cpuset memory", ["--pids-limit=0", "--memory=2048m"]),
        (1000, "cpu memory pids", None, ["--pids-limit=0"]),
    ],
)
def test_podman_is_given_only_the_caps_whose_controllers_are_delegated(
    tmp_path, monkeypatch, uid, machines, users, flags
):
    for folder, controllers in (("", machines), ("user.slice/user-1000.slice/user@1000.service", users)):
        if controllers:
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / "cgroup.controllers").write_text(controllers)
    monkeypatch.setattr(Podman, "caps", property(lambda _: read_podman_caps(tmp_path, uid)))
    given = Sandbox("image", cpus=2).flags("name")
    assert [flag for flag in given if flag.startswith(("--memory=", "--pids", "--cpus"))] == flags


def test_docker_is_asked_for_no_more_cores_than_it_has(monkeypatch):
    monkeypatch.setenv("PANEBENCH_ENGINE", "docker")
    monkeypatch.setattr(Docker, "caps", property(lambda _: SupportedCaps(max_cpus=2)))
    assert "--cpus=2" in Sandbox("image", cpus=8).flags("name")


def test_docker_hides_the_outermost_of_the_masked_paths_that_exist(tmp_path):
    (tmp_path / "specs/deep").mkdir(parents=True)
    (tmp_path / "one.yaml").touch()
    mounts = [(str(tmp_path), "/a"), (str(tmp_path / "specs"), "/b")]
    masks = ["/a/specs", "/a/specs/deep", "/a/one.yaml", "/a/absent", "/b/.", "/b/deep"]
    assert Docker().mount_flags(mounts, masks) == [
        f"--mount=type=bind,source={tmp_path},target=/a,readonly",
        "--mount=type=tmpfs,target=/a/specs,tmpfs-mode=755,readonly",
        "--mount=type=bind,source=/dev/null,target=/a/one.yaml,readonly",
        "--mount=type=tmpfs,target=/b,tmpfs-mode=755,readonly",
    ]
    assert Docker().mount_flags([('/x,"y"', "/z")], []) == [
        '--mount=type=bind,"source=/x,""y""",target=/z,readonly'
    ]


@pytest.mark.parametrize(
    ("said", "told"),
    [
        (
            "failed to connect to the docker API at unix:///d.sock; check if the path is correct",
            "d.sock is not",
        ),
        ("permission denied while trying to connect to the docker API at unix:///d.sock", "d.sock. Join"),
        (
            "docker: Error response from daemon: no room\n\nRun 'docker run --help' for more",
            "failed: no room",
        ),
        ("", "failed: exit 125"),
    ],
)
def test_a_newer_clients_words_are_understood_too(said, told):
    assert told in describe_failure("docker run", 125, said.encode())


@pytest.mark.parametrize(
    ("uid", "version", "has_pasta", "wished"),
    [
        (1000, "5.8.2", False, ["passt"]),
        (1000, "5.8.2", True, []),
        (1000, "4.9.5", False, []),
        (0, "5.8.2", False, []),
    ],
)
def test_passt_is_wanted_by_podman_5_without_root(tmp_path, monkeypatch, uid, version, has_pasta, wished):
    (tmp_path / "pasta").touch(0o755 if has_pasta else 0o644)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PANEBENCH_ENGINE", "podman")
    monkeypatch.setattr(engine.os, "geteuid", lambda: uid)
    monkeypatch.setattr(Podman, "version", lambda _: f"podman version {version}")
    assert list(engine.missing_packages()) == wished
