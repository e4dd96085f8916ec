"""What a record of `ablate` found. It stores no verdict, so its pairs go through the tests again."""

from collections.abc import Iterator
from pathlib import Path

from panebench.ablation.phases import PATIENCE, Phases, SectionTest, has_a_pass
from panebench.analysis.ablation_result import AblationResult, Confirmation, SectionResult
from panebench.analysis.gate import lacks_values
from panebench.analysis.statistics import is_mostly_missing
from panebench.decide.sequential_test import Pair
from panebench.decide.settings import DecideSettings
from panebench.decide.verdict import describe_doubts, describe_ending, mark_judged
from panebench.results.record import Ablation, Arm, Record, SectionSize


def find_ablation(record: Record, folder: Path = Path()) -> AblationResult:
    """Return the verdicts of a record of `ablate`, from the record alone. `folder` is where that lies."""
    run, phases = record.ablation, rerun_phases(record)
    assert run
    screening, tests = phases.screening, phases.tests
    sections = tuple(map(_describe_section, run.sections, screening.tests))
    graded = {pair.a.id for pair in _graded_pairs(phases)}
    selected = dict.fromkeys((*run.tasks, *record.ignored))
    # The drawn tasks are a fair sample, so a proven verdict also holds for those that were never drawn.
    is_sampled = any(test.verdict not in (None, "inconclusive") and test.covers_the_tasks for test in tests)
    lacks_grades = not is_sampled and is_mostly_missing(len(graded), len(selected))
    open_tests = [test for test in tests if test.verdict in (None, "inconclusive")]
    results = [item for test in open_tests if test.graded_pairs for item in test.results().items()]
    is_any_tried = any(not one.untried or one.verdict != "unknown" for one in sections)
    forecasts = filter(None, (test.forecast() for test in open_tests))
    skipped = screening.skipped | phases.confirming.skipped
    return AblationResult(
        file=run.file,
        sections=sections,
        shortened=run.shortened and str(folder / run.shortened),
        confirmation=_describe_confirmation(run, phases) if phases.dropped else None,
        pairs=len(screening.pairs),
        ending=run.ending,
        notes=tuple(_explain_missing_verdicts(run, phases)),
        forecast=None if screening.gave_up else min(forecasts, key=lambda one: one.trials, default=None),
        left_out={task: f"SKIP: {row.reason}" for task, row in skipped.items()}
        | dict.fromkeys(record.ignored, "ignored"),
        ungraded=tuple(task for task in selected if task not in graded) if lacks_grades else (),
        unmeasured=tuple(dict.fromkeys(name for name, result in results if lacks_values(name, result))),
        nothing_passed=any(
            pairs and not has_a_pass(pairs)
            for pairs in (_graded_pairs(phases), phases.confirming.graded_pairs)
        ),
        never_reached=bool(graded) and not is_any_tried,
        rests_on_errors=any(test.rests_on_errors for test in tests),
    )


def rerun_phases(record: Record) -> Phases:
    """Feed the recorded pairs to new tests, in the order in which the run drew them."""
    run = record.ablation
    assert run
    settings = DecideSettings(run.on, run.margin, run.max_drop, run.max_trials, run.seed)
    phases = Phases(settings, len(run.sections), len(run.tasks), len(record.ignored))
    for row in record.rows:
        if row.pair == 0:  # a SKIP that was known before any pair was drawn
            phases.screening.skip(row)
    for pair in _list_pairs(record, Arm.HEADS, Arm.TAILS, run.pairs[0]):
        phases.screening.add(*pair)
    if phases.turn():
        for pair in _list_pairs(record, Arm.WHOLE, Arm.SHORTENED, run.pairs[1]):
            phases.confirming.add(*pair)
    return phases


def _list_pairs(record: Record, a: Arm, b: Arm, last: int) -> list[Pair]:
    """List the whole pairs of two arms, up to the last one that was judged."""
    rows = {(row.variant.arm, row.pair): row for row in record.rows if row.variant and row.pair}
    numbers = sorted(number for arm, number in rows if arm is a and (b, number) in rows and number <= last)
    return [Pair(rows[a, number], rows[b, number]) for number in numbers]


def _graded_pairs(phases: Phases) -> list[Pair]:
    return [pair for test in phases.tests for pair in test.graded_pairs]


def mark_counted_rows(record: Record) -> Record:
    """Set `judged` on the rows of a record of `ablate`, by whether any verdict counts them."""
    rows = mark_judged(record.rows, _graded_pairs(rerun_phases(record)))
    return record.model_copy(update={"rows": tuple(rows)})


def _describe_section(section: SectionSize, test: SectionTest) -> SectionResult:
    return SectionResult(
        title=section.title,
        verdict=test.word_for(test.verdict),
        tokens=section.tokens,
        measures=test.effects(),
        pairs=len(test.graded_pairs),
        untried=test.why_untried() if test.graded_pairs else "",
    )


def _describe_confirmation(run: Ablation, phases: Phases) -> Confirmation:
    test = phases.confirming
    return Confirmation(
        verdict="safe" if test.is_safe else "worse" if test.verdict == "worse" else "unknown",
        dropped=tuple(run.sections[at].title for at in phases.dropped),
        measures={name: one.result(is_for_loss=True) for name, one in test.measures.by_name.items()},
        pairs=len(test.graded_pairs),
    )


def _explain_missing_verdicts(run: Ablation, phases: Phases) -> Iterator[str]:
    """Yield why some test has no verdict, and what to do about that."""
    open_tests = [test for test in phases.tests if test.verdict in (None, "inconclusive")]
    if phases.screening.gave_up:
        yield f"It ended after {PATIENCE} pairs, since no section was tried or offered in them."
    if open_tests:
        worst = max(open_tests, key=lambda test: (bool(test.broken), test.doubts.total()))
        if worst.broken:
            yield f"{worst.broken} had an ERROR, so it ended early."
        yield from describe_doubts(worst, "The open intervals are wider for")
    is_cut_short = phases.dropped and not all(test.verdict for test in phases.screening.tests)
    if ending := describe_ending(run):
        yield ending
    elif is_cut_short and not phases.screening.gave_up:
        yield f"The sections' share of --max-trials {run.max_trials} ran out. Raise that to settle more."
