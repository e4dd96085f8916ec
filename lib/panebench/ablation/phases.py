"""The two phases of an ablation: a test of each section, then one of the shortened file. Pure.

In phase 1 a fair coin of its own gives each section to one of the two trials of a pair, so that every pair
informs every section. Equal halves would make an idle section look harmful, since a trial that has it would
lack a useful one more often. Two sections that say the same can hide each other, which phase 2 catches.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from panebench.analysis.ablation_result import OF_HAVING_IT, Effect, SectionVerdict
from panebench.analysis.measures import PASS
from panebench.analysis.verdicts import Verdict
from panebench.decide.pair_queue import Draw, PairQueue, draw_number
from panebench.decide.sequential_test import Pair, SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.results.record import Arm, Exposure, Row, Variant

PATIENCE = 20  # pairs, in which something of the file must reach the model
_SHARE_OF_PHASE_1 = 0.75  # of --max-trials, once a section can be dropped
NO_CALLS = "no model call could be read"
UNSEEN = "its text never reached the model"
ONLY_OFFERED = "it was offered, but its text never reached the model"
LEAKED = "its text also reached the model in trials that lacked it"


class SectionTest(SequentialTest):
    """The test of one section. A is the trial that had it, and B the one that did not."""

    def __init__(self, at: int, settings: DecideSettings, rivals: int, tasks: int, ignored: int) -> None:
        self._at = at
        super().__init__(settings, rivals, tasks, ignored)

    def _count_exposure(self) -> tuple[Counter[Exposure], Counter[Exposure]]:
        """Count how far it got in the counted trials that had it, and in those that did not."""
        counts = Counter[Exposure](), Counter[Exposure]()
        for pair in self.graded_pairs:
            for of_side, row in zip(counts, pair, strict=True):
                of_side.update(row.variant.exposure[self._at : self._at + 1] if row.variant else ())
        return counts

    def why_untried(self) -> str:
        """Return why the model calls do not show that it was tried, or "" if they do.

        An agent that finds the original elsewhere gets its text about as often with it as without it.
        """
        had, lacked = self._count_exposure()
        if not (had and lacked):
            return NO_CALLS
        if not had["used"]:
            return ONLY_OFFERED if had["offered"] else UNSEEN
        return "" if had["used"] / had.total() > 2 * lacked["used"] / lacked.total() else LEAKED

    def word_for(self, verdict: Verdict | None) -> SectionVerdict:
        """Return what a verdict of this test says of the section. To be harmless, it must have been tried."""
        if not has_a_pass(self.pairs) or (verdict == "equivalent" and self.why_untried()):
            return "unknown"
        return OF_HAVING_IT[verdict]

    def effects(self) -> dict[str, Effect]:
        """Return what having the section does to each measure, and to pass rate, which is always tested."""
        results = self.results()
        results = {**results, PASS: results.get(PASS) or self.measures.by_name[PASS].result()}
        return {
            name: Effect.of_having_it(name, one, self.word_for(one.verdict)) for name, one in results.items()
        }


def has_a_pass(pairs: Sequence[Pair]) -> bool:
    return any(row.result == "PASS" for pair in pairs for row in pair)


class Screening:
    """Phase 1. It takes pairs as one test does, and gives each to the tests of all the sections."""

    def __init__(self, settings: DecideSettings, sections: int, tasks: int, ignored: int) -> None:
        self._max_trials = settings.max_trials
        self.tests = [SectionTest(at, settings, sections, tasks, ignored) for at in range(sections)]
        self.pairs: list[Pair] = []  # with those that are SKIP
        self.skipped: dict[str, Row] = {}  # by task
        self._graded_pairs = 0
        self.is_over = False
        self.gave_up = False  # since nothing of the file reached the model

    def wants(self, task: str) -> bool:
        return not self.is_over and task not in self.skipped

    def may_end_after(self, tasks: Sequence[str]) -> bool:
        return all(test.may_end_after(tasks) for test in self.tests)

    def skip(self, row: Row) -> None:
        """Leave out the task of this SKIP, in each test that is still open."""
        self.skipped.setdefault(row.id, row)
        for test in self.tests:
            if test.wants(row.id):
                test.skip(row)

    def add(self, a: Row, b: Row) -> None:
        """Count a pair, in the order of drawing. Its rows must say which sections they had."""
        if not self.wants(a.id):
            return
        assert a.variant
        self.pairs.append(Pair(a, b))
        for at, test in enumerate(self.tests):
            test.add(*((a, b) if at in a.variant.sections else (b, a)))
        if "SKIP" in (a.result, b.result):
            self.skipped.setdefault(a.id, a if a.result == "SKIP" else b)
        self._graded_pairs += a.graded and b.graded
        if self._graded_pairs == PATIENCE:
            self.gave_up = all(test.why_untried() not in ("", ONLY_OFFERED) for test in self.tests)
        is_late = 2 * (len(self.pairs) + 1) > _SHARE_OF_PHASE_1 * self._max_trials
        is_settled = all(test.verdict for test in self.tests)
        self.is_over = self.gave_up or is_settled or (is_late and bool(self.droppable()))

    def droppable(self) -> list[int]:
        """List the sections that hurt or have no effect, on enough of the tasks."""
        return [
            at
            for at, test in enumerate(self.tests)
            if test.verdict in ("better", "equivalent")
            and test.covers_the_tasks
            and test.word_for(test.verdict) != "unknown"
        ]


class LossTest(SequentialTest):
    """Phase 2. A is the whole file and B the shortened one. It ends once a loss is proven or ruled out."""

    def __init__(self, settings: DecideSettings, tasks: int, ignored: int) -> None:
        # With a wider --max-drop, a verdict could end the test while a loss of passes is still open.
        super().__init__(
            replace(settings, max_drop=min(settings.max_drop, settings.margin)), 1, tasks, ignored
        )

    def end(self) -> None:
        super().end()
        if not self.verdict and self.rules_out_a_loss and has_a_pass(self.pairs):
            self.verdict = "equivalent"

    @property
    def is_safe(self) -> bool:
        """Whether the shortened file may be written."""
        is_settled = self.verdict in ("better", "equivalent") and self.rules_out_a_loss
        return is_settled and self.covers_the_tasks and has_a_pass(self.pairs)


class Phases:
    """The tests of both phases. The second begins when the first is over and can drop a section."""

    def __init__(self, settings: DecideSettings, sections: int, tasks: int, ignored: int = 0) -> None:
        self.screening = Screening(settings, sections, tasks, ignored)
        self.confirming = LossTest(settings, tasks, ignored)
        self.dropped: Sequence[int] = ()
        self._has_turned = False

    def turn(self) -> bool:
        """Begin phase 2 if its time has come. Return whether it began just now."""
        if self._has_turned or not self.screening.is_over:
            return False
        self._has_turned, self.dropped = True, self.screening.droppable()
        for row in self.screening.skipped.values():
            self.confirming.skip(row)
        return bool(self.dropped)

    @property
    def tests(self) -> list[SequentialTest]:
        return [*self.screening.tests, *([self.confirming] if self.dropped else [])]


class AblationQueue:
    """Hands out the trials of phase 1, and then those of phase 2 from the same stream of draws."""

    def __init__(self, tasks: Sequence[str], phases: Phases, settings: DecideSettings, jobs: int = 1) -> None:
        self._tasks, self._phases, self._settings, self._jobs = tasks, phases, settings, jobs
        self._first = self._current = PairQueue(
            tasks, Arm.HEADS, {Arm.TAILS: phases.screening}, settings, (), jobs
        )

    def variant_of(self, draw: Draw) -> Variant:
        """Return the sections that the trial of this draw has."""
        arm, sections = Arm(draw.side), list(range(len(self._phases.screening.tests)))
        if arm is Arm.SHORTENED:
            sections = [at for at in sections if at not in self._phases.dropped]
        elif arm is not Arm.WHOLE:
            coin = int(arm is Arm.HEADS)
            sections = [at for at in sections if draw_number(self._settings.seed, draw.pair, at) % 2 == coin]
        return Variant(arm=arm, sections=tuple(sections))

    def next_draw(self) -> Draw | None:
        return self._current.next_draw()

    def upcoming(self) -> Iterator[Draw]:
        return self._current.upcoming()

    def add_result(self, draw: Draw, row: Row | None) -> None:
        """Take a trial's result. Phase 2 starts after the last judged pair, however many ran ahead."""
        (self._first if draw.side in (Arm.HEADS, Arm.TAILS) else self._current).add_result(draw, row)
        if self._phases.turn():
            rest = replace(self._settings, max_trials=self._settings.max_trials - self._first.judged_trials)
            tests = {Arm.SHORTENED.value: self._phases.confirming}
            after = self._first.last_judged
            self._current = PairQueue(self._tasks, Arm.WHOLE, tests, rest, (), self._jobs, after=after)

    @property
    def is_decided(self) -> bool:
        return self._current.is_decided

    @property
    def last_judged(self) -> tuple[int, int]:
        """The number of the last pair that phase 1 judged, and that of the last one of either phase."""
        return self._first.last_judged, max(self._first.last_judged, self._current.last_judged)
