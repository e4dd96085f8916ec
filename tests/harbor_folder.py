"""Writes Harbor task folders."""

from panebench.sandbox.images import DEFAULT_IMAGE


def rewarding(condition):
    return f"if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def harbor_task(folder, config="", files=None, *, image=DEFAULT_IMAGE):
    """`config` starts inside [environment]. A file whose text is None is left out."""
    head = "[environment]\n" + (f'docker_image = "{image}"\n' if image else "")
    if "network_mode" not in config and "allow_internet" not in config:
        head += 'network_mode = "no-network"\n'
    defaults = {
        "task.toml": head + config,
        "instruction.md": "touch /tmp/done\n",
        "solution/solve.sh": "touch /tmp/done\n",
        "tests/test.sh": rewarding("[[ -f /tmp/done ]]"),
    }
    for name, text in (defaults | (files or {})).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder
