"""Writes Harbor task folders."""

from panebench.sandbox.images import DEFAULT_IMAGE


def rewarding(condition):
    return f"if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def harbor_task(folder, config="", files=None, *, image=DEFAULT_IMAGE):
    """Write a task. `config` starts inside [environment]. A file whose text is None is left out."""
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


def stepped_task(folder, steps, top="", files=None):
    """Write a task whose steps are each a command, a test.sh and more TOML. `top` leads task.toml."""
    config, own = "", {"instruction.md": None, "solution/solve.sh": None, "tests/test.sh": None}
    for number, (command, test, *lines) in enumerate(steps, 1):
        config += "\n".join(["[[steps]]", f'name = "s{number}"', *lines, ""])
        texts = {"instruction.md": command, "solution/solve.sh": command, "tests/test.sh": test}
        own |= {f"steps/s{number}/{name}": text for name, text in texts.items()}
    return with_top(harbor_task(folder, config, own | (files or {})), top)


def with_top(folder, top):
    """Add keys to task.toml that must stand before any table."""
    (folder / "task.toml").write_text(f"{top}\n{(folder / 'task.toml').read_text()}")
    return folder
