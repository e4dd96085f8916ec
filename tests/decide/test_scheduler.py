from collections import Counter
from itertools import islice

import pytest

from panebench.decide.pair_queue import PairQueue, draw_tasks
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.results.record import Row
from tests.run.simulation import CASES, simulate


def pairing(jobs=1, borrowers=(), sides="b", **rules):
    tests = {side: SequentialTest(DecideSettings(), len(sides)) for side in sides}
    return PairQueue(["t", "u"], "a", tests, DecideSettings(**rules), borrowers, jobs)


def handed_out(of):
    return list(iter(of.next_draw, None))


def end(of, draw, result):
    of.add_result(draw, result and Row(id=draw.task, result=result))


def test_the_schedule_is_even_and_depends_on_the_seed_alone():
    drawn = list(islice(draw_tasks("abc", 0), 3000))
    assert all(900 < count < 1100 for count in Counter(task for task, _ in drawn).values())
    assert len(set(drawn)) == 3000
    assert list(islice(draw_tasks("cab", 0), 3000)) == drawn != list(islice(draw_tasks("abc", 1), 3000))


def test_pairs_are_judged_as_drawn_so_quick_passes_prove_nothing():
    of = pairing(jobs=8)
    slow, *quick = draws = handed_out(of)
    assert len(draws) == 64  # and no more, while the first is awaited
    for draw in quick:
        end(of, draw, "PASS" if draw.side == "b" else "FAIL")
    assert (of.last_judged, of.tests["b"].verdict, of.next_draw()) == (0, None, None)
    end(of, slow, "PASS" if slow.side == "b" else "FAIL")
    assert (of.last_judged, of.tests["b"].verdict, of.next_draw()) == (7, "better", None)


def test_the_order_within_a_pair_is_drawn():
    firsts = "".join(draw.side for draw in handed_out(pairing(jobs=100))[::2])
    assert 170 < firsts.count("a") < 230 and "aaaa" in firsts and "bbbb" in firsts


def test_a_borrower_waits_for_its_lender():
    of = pairing(borrowers="b")
    lenders = handed_out(of)
    assert {draw.side for draw in lenders} == {"a"}
    end(of, lenders[1], "PASS")
    assert handed_out(of) == [lenders[1]._replace(side="b")]


def test_with_no_slot_free_only_a_borrower_whose_lender_has_ended_starts():
    of = pairing(borrowers="b")
    first, _ = of.next_draw(), of.next_draw()
    assert of.next_borrower() is None
    end(of, first, "PASS")
    assert list(iter(of.next_borrower, None)) == [first._replace(side="b")]


@pytest.mark.parametrize(("last", "goes_on"), [("PASS", False), ("FAIL", True)])
def test_no_pair_opens_while_the_open_one_will_probably_give_the_verdict(last, goes_on):
    of = pairing(borrowers="b")
    for _ in range(6):
        end(of, of.next_draw(), "FAIL")
        end(of, of.next_draw(), "PASS")
    seventh = of.next_draw()
    assert of.next_draw() is None
    end(of, seventh, "FAIL")
    end(of, of.next_draw(), last)
    assert (of.last_judged, bool(of.next_draw())) == (7, goes_on)


def test_judging_ends_before_a_pair_that_was_cut_off():
    of = pairing()
    for draw in handed_out(of):
        end(of, draw, None if (draw.pair, draw.side) == (3, "b") else "PASS")
    assert (of.last_judged, of.next_draw()) == (2, None)


@pytest.mark.parametrize("jobs", [1, 5])
def test_a_side_with_a_verdict_gets_no_more_trials_and_n_does_not_move_the_end(jobs):
    of = pairing(jobs, sides="bc", max_trials=61)
    while draws := handed_out(of):
        for draw in reversed(draws):
            end(of, draw, "PASS" if draw.side == "b" else "FAIL")
    assert {side: len(contest.pairs) for side, contest in of.tests.items()} == {"b": 9, "c": 26}
    assert of.judged_trials == 61


def test_it_ends_when_every_task_is_skip():
    of = pairing()
    while draw := of.next_draw():
        end(of, draw, "SKIP")
    assert of.is_decided and of.tests["b"].skipped.keys() == {"t", "u"}


def test_the_simulation_finds_the_rescue():
    case = next(case for case in CASES if case.name == "mixed, rescue, shared")
    assert [simulate(case, seed)[0] for seed in range(10)] == [["better"]] * 10
