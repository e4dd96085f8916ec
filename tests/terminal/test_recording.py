import re

from panebench.terminal.recording import Recording, Replay
from panebench.terminal.screen import Screen


def test_a_replay_shows_a_frame_that_was_overwritten_in_the_same_write():
    recording = Recording(10, 1)
    replay = Replay(recording, Screen(("idle",), width=10))
    recording.add(b"\x1b[1;1Hbusy\x1b[1;1Hidle")
    assert [frame.text for frame in replay.frames()][-2:] == ["busy", "idle"]


def test_a_secret_is_starred_out_though_it_spans_two_writes():
    recording = Recording(10, 1)
    for data in (b"key sk-", b"abc sk-abcdef"):
        recording.add(data)
    assert not re.search("sk-|abc|def", recording.asciicast("", "sk-abc", "sk-abcdef"))


def test_a_replay_goes_on_after_a_sequence_that_the_emulator_fails_on():
    recording = Recording(10, 1)
    replay = Replay(recording, Screen(("",), width=10))
    recording.add(b"\x1b[?6h\x1b[5d\rbusy")
    assert [frame.text for frame in replay.frames()][-1] == "busy"
