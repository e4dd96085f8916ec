import ast
from pathlib import Path

from panebench.trials import agent_start


def test_the_relay_needs_no_recent_python():
    source = (Path(agent_start.__file__).with_name("scripts") / "relay.py").read_text()
    tree = ast.parse(source, feature_version=(3, 4))
    assert not any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree))
    assert source.isascii()
