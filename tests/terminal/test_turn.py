"""When a turn is over, on screens and times alone. The patterns are those of the hack-house profile."""

from dataclasses import replace

import pytest

from panebench.agents.agent import load_agent
from panebench.terminal.new_matches import find_echo_row
from panebench.terminal.screen import Screen, State
from panebench.terminal.turn import NO_TRAFFIC, End, Traffic, Turn

PROFILE = load_agent("hack-house").profile
RULES = PROFILE.rules({"model": "qwen2.5:3b", "user": "ada"})
SENT = "/ai qwen2.5:3b !write who.txt"
ECHO = f"10:02 ada: {SENT}"
CLOSING = "10:02 qwen2.5:3b: † @ada wrote who.txt"
ERROR = "10:02 qwen2.5:3b: ada: [ai error: refused]"
IDLE, BUSY = "message · enter send", "⠋ qwen2.5:3b is thinking…"


def screen(*chat, footer=IDLE, box=("> ",), top="🔒 e2e", member="◆ qwen2.5:3b"):
    chat = [*chat, *[""] * 5][:5] if len(chat) < 5 else chat[-5:]
    pool = ["⛧ ada", member, "", "", ""]
    return Screen(
        (
            f" ⛧ hack-house ⛧ · {top} · house 2/4",
            f"┌{' chat ':─<60}┐┌{' clergy ':─<16}┐",
            *(f"│{line:<60}││ {name:<15}│" for line, name in zip(chat, pool, strict=True)),
            f"└{'─' * 60}┘└{'─' * 16}┘",
            f"┌{f' {footer} ':─<78}┐",
            *(f"│{row:<78}│" for row in box),
            f"└{'─' * 78}┘",
        )
    )


def run_turn(before, frames, *, rules=RULES, cap=300, sent=SENT, traffic=lambda _now: NO_TRAFFIC):
    """The ending and its time, for screens that each stand from their time on, seen each 0.1 s."""
    turn = Turn(rules, before, sent, cap)
    for now in (tick / 10 for tick in range(4000)):
        if ending := turn.observe(frames[max(time for time in frames if time <= now)], now, traffic(now)):
            return ending.kind, now
    raise AssertionError("the turn never ended")


@pytest.mark.parametrize(
    ("footer", "state"),
    [
        (IDLE, State.IDLE),
        (BUSY, State.BUSY),
        ("⠋ llama, qwen2.5:3b, zed are thinking…", State.BUSY),
        ("⠋ llama, zed are thinking…", State.IDLE),
        ("⠋ qwen2.5:3b-q8 is thinking…", State.IDLE),
        ("⛧ DRIVING the shell — Esc to release", State.UNKNOWN),
        ("⛧ incoming: message is thinking.txt", State.UNKNOWN),
    ],
)
@pytest.mark.parametrize("box", [("> ",), ("> ", "", "")])
def test_only_the_footer_gives_the_state(footer, state, box):
    assert RULES.state(screen(f"┌ {BUSY}", f"┌ {IDLE}", footer=footer, box=box)) is state


@pytest.mark.parametrize(
    ("box", "text"),
    [(("> ",), ""), (("> ", ""), ""), (("> hi",), "hi"), (("the end of it",), "the end of it"), (("",), " ")],
)
def test_the_input_box_is_read_at_any_height_and_is_empty_only_with_its_prompt(box, text):
    assert RULES.input_text(screen("> chat", box=box)) == text


def test_the_model_is_online_only_in_the_member_list_of_a_connected_client():
    assert RULES.is_online(screen())
    assert not RULES.is_online(screen("⛧ qwen2.5:3b online", "◆ qwen2.5:3b", member="◆ qwen2.5:3b-q8"))
    assert not RULES.is_online(screen(top="… reconnecting"))


@pytest.mark.parametrize(
    "line", [CLOSING, "  † qwen2.5:3b: @ada wrote it", "10:02:11 ⚡◆ qwen2.5:3b: @ada ok"]
)
def test_a_closing_message_ends_the_turn_though_no_footer_was_seen(line):
    assert run_turn(screen(), {0: screen(ECHO, line)}) == (End.FINISHED, 0.1)


@pytest.mark.parametrize(
    "line",
    [
        "10:02 llama: † @ada done",
        "10:02 qwen2.5:3b: † @adam done",
        "10:02 bob: qwen2.5:3b: @ada done",
        "  † qwen2.5:3b: working on — tell @ada",
        "10:02 qwen2.5:3b: ada: (using the simple harness)",
    ],
)
def test_without_its_closing_message_a_turn_settles_for_65_seconds(line):
    assert run_turn(screen(), {0: screen(ECHO, footer=BUSY), 1: screen(ECHO, line)}) == (End.FINISHED, 66)


def test_a_footer_that_drops_for_a_minute_is_waited_out():
    frames = {0: screen(ECHO), 40: screen(ECHO, footer=BUSY), 41: screen(ECHO), 101: screen(ECHO, CLOSING)}
    assert run_turn(screen(), frames) == (End.FINISHED, 101.1)


def test_an_old_closing_message_is_told_from_a_new_one_with_the_same_words():
    old = ["a", "b", "c", ECHO, CLOSING]
    frames = {0: screen(*old, ECHO, footer=BUSY), 1: screen(*old, ECHO), 9: screen(*old, ECHO, CLOSING)}
    assert run_turn(screen(*old), frames) == (End.FINISHED, 9.1)


def test_old_messages_that_move_back_down_are_still_old():
    old = ["a", "b", "c", ERROR, CLOSING, ECHO]
    preview = screen(*old, "llama ⠿ well", "…", "…", "…", footer=BUSY)
    assert run_turn(screen(*old[:-1]), {0: preview, 2: screen(*old), 9: screen(*old, CLOSING)}) == (
        End.FINISHED,
        9.1,
    )


def test_a_chat_that_is_scrolled_back_ends_no_turn():
    rows = screen("09:00 qwen2.5:3b: † @ada long ago").rows
    scrolled = Screen((rows[0], rows[1].replace("chat ───", "chat ↑9 "), *rows[2:]))
    frames = {0: screen(ECHO, footer=BUSY), 1: scrolled, 100: screen(ECHO), 110: screen(ECHO, CLOSING)}
    assert run_turn(screen(), frames) == (End.FINISHED, 110.1)


def test_a_closing_message_quoted_in_the_prompt_is_not_the_agents():
    frames = {0: screen("10:02 ada: say", CLOSING, footer=BUSY), 1: screen("10:02 ada: say", CLOSING)}
    assert run_turn(screen(), frames, sent=f"say {CLOSING}") == (End.FINISHED, 66)


def test_an_error_counts_only_in_its_own_turn():
    assert run_turn(screen(ERROR), {0: screen(ERROR, ECHO, CLOSING)})[0] is End.FINISHED
    assert run_turn(screen(ERROR), {0: screen(ERROR, ECHO, ERROR)})[0] is End.FAULT


def test_an_error_that_takes_the_very_place_of_an_old_one_is_not_graded():
    same = ["a", "b", "c", ECHO, ERROR]
    assert run_turn(screen(*same), {0: screen(*same, footer=BUSY), 1: screen(*same)})[0] is End.FAULT


def test_a_lost_sandbox_is_a_fault():
    lost = "10:02 ◆ qwen2.5:3b: ada: I can't locate the sandbox"
    assert run_turn(screen(), {0: screen(ECHO, lost)})[0] is End.FAULT


def test_each_other_way_to_end():
    busy = screen(ECHO, footer=BUSY)
    assert run_turn(screen(), {0: screen(ECHO)}, cap=5) == (End.NEVER_ENGAGED, 45)
    assert run_turn(screen(), {0: busy}, cap=5) == (End.TIMED_OUT, 5)
    assert run_turn(screen(), {0: busy, 1: screen(ECHO)}, cap=5) == (End.TIMED_OUT, 5)
    assert run_turn(screen(), {0: busy, 1: replace(busy, dead=True)}) == (End.DIED, 1)
    assert run_turn(screen(), {0: busy, 1: screen(ECHO, top="✖ closed")}) == (End.OFFLINE, 4)


def test_an_idle_screen_ends_no_turn_while_a_model_call_is_in_flight():
    def traffic(now):
        return Traffic(in_flight=now < 10, last=0 if now < 10 else 10)

    rules = replace(RULES, done=None, settle=2)
    assert run_turn(screen(), {0: screen(ECHO)}, rules=rules, traffic=traffic) == (End.FINISHED, 12)


def ending_of(frames, first_call, cap):
    """The kind, seconds and time of the ending, for an agent whose first model call comes at `first_call`."""
    turn = Turn(replace(RULES, engage=30), screen(), SENT, cap)
    for now in range(100):
        has_called = now >= first_call
        traffic = Traffic(last=first_call, loading=first_call) if has_called else Traffic(is_loading=True)
        if ending := turn.observe(frames[max(time for time in frames if time <= now)], now, traffic):
            return ending.kind, round(ending.secs), now
    raise AssertionError("the turn never ended")


def test_the_time_before_the_first_model_call_is_no_part_of_the_cap():
    busy = screen(ECHO, footer=BUSY)
    assert ending_of({0: busy, 12: screen(ECHO, CLOSING)}, 10, cap=5) == (End.FINISHED, 3, 13)
    assert ending_of({0: busy}, 10, cap=5) == (End.TIMED_OUT, 5, 15)


def test_an_agent_that_never_calls_its_model_is_held_to_the_cap():
    busy, never = screen(ECHO, footer=BUSY), 1000
    assert ending_of({0: busy}, never, cap=5) == (End.TIMED_OUT, 5, 30)
    assert ending_of({0: busy}, never, cap=40) == (End.TIMED_OUT, 40, 40)
    assert ending_of({0: busy, 8: screen(ECHO, CLOSING)}, never, cap=5) == (End.TIMED_OUT, 5, 9)
    assert ending_of({0: busy, 8: replace(busy, dead=True)}, never, cap=5) == (End.TIMED_OUT, 5, 8)
    assert ending_of({0: busy, 3: replace(busy, dead=True)}, never, cap=5) == (End.DIED, 3, 3)


def test_the_latest_echo_is_found_though_it_is_wrapped():
    assert find_echo_row(screen(ECHO, CLOSING, ECHO[:-4], ECHO[-4:], "more"), SENT) == 5
    assert find_echo_row(screen(CLOSING), SENT) is None
