"""A Harbor verifier's reward, from the text of its file."""

import json
import math


def parse_reward(name: str, text: str) -> float:
    """Raises ValueError, with what is wrong with the file."""
    if not text.strip():
        raise ValueError("is empty")
    if name.endswith(".txt"):
        try:
            return _finite(float(text))
        except ValueError:
            raise ValueError("does not hold a finite number") from None
    try:
        rewards = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError('is not an object such as {"reward": 1}')
    values = [_finite(value) for value in rewards.values()]
    if "reward" in rewards:
        return float(rewards["reward"])
    # Counts or times could average to 1, and so pass.
    if len(values) > 1 and not all(0 <= value <= 1 for value in values):
        raise ValueError('has several values, not all from 0 to 1, and none of them is named "reward"')
    return math.fsum(values) / len(values)


def _finite(value: object) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("holds a value that is not a finite number")
    return float(value)
