import pytest

from panebench.trials.harbor.verifier import main_reward, parse_rewards


def parse_reward(name, text):
    return main_reward(parse_rewards(name, text))


@pytest.mark.parametrize(
    ("name", "text", "reward"),
    [
        ("reward.txt", " 1.0\n", 1),
        ("reward.txt", "0.25", 0.25),
        ("reward.json", '{"reward": 0, "style": 1}', 0),
        ("reward.json", '{"accuracy": true}', 1),
        ("reward.json", '{"a": 1, "b": 0.5}', 0.75),
    ],
)
def test_a_reward_is_read(name, text, reward):
    assert parse_reward(name, text) == reward


@pytest.mark.parametrize("text", ["", "\n", "PASS", "1\n1", "nan", "inf"])
def test_a_text_that_is_no_number_is_no_reward(text):
    with pytest.raises(ValueError, match=r"is empty|finite number"):
        parse_reward("reward.txt", text)


@pytest.mark.parametrize(
    "text", ["{", "1", "{}", "[1]", '{"reward": "1"}', '{"reward": NaN}', '{"a": 2, "b": 0}', "[" * 9999]
)
def test_json_that_gives_no_clear_number_is_no_reward(text):
    with pytest.raises(ValueError, match=r"not JSON|not an object|finite number|several values"):
        parse_reward("reward.json", text)
