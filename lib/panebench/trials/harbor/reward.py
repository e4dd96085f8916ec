"""A Harbor verifier's reward, from the text of its file."""

import json
import math
from collections.abc import Mapping


def parse_rewards(name: str, text: str) -> dict[str, float]:
    """Raises ValueError, with what is wrong with the file."""
    if not text.strip():
        raise ValueError("is empty")
    if name.endswith(".txt"):
        try:
            return {"reward": _finite(float(text))}
        except ValueError:
            raise ValueError("does not hold a finite number") from None
    try:
        rewards = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError('is not an object such as {"reward": 1}')
    return {key: _finite(value) for key, value in rewards.items()}


def reward_of(rewards: Mapping[str, float]) -> float:
    """The one that counts. Raises as above."""
    if "reward" in rewards:
        return rewards["reward"]
    # Counts or times could average to 1, and so pass.
    if len(rewards) > 1 and not all(0 <= value <= 1 for value in rewards.values()):
        raise ValueError('has several values, not all from 0 to 1, and none of them is named "reward"')
    return math.fsum(rewards.values()) / len(rewards)


def _finite(value: object) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("holds a value that is not a finite number")
    return float(value)
