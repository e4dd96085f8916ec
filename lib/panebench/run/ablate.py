"""Runs an ablation on the one runner, and writes its record with the shortened file beside it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from rich.text import Text

from panebench.ablation.findings import rerun_phases
from panebench.ablation.scheduler import AblationScheduler
from panebench.ablation.subject import Subject
from panebench.decide.sequential_test import SequentialTest
from panebench.engine.session import DoitSession
from panebench.host import stopping
from panebench.host.locks import shared_lock
from panebench.plan.request import Request
from panebench.results.files import is_stream
from panebench.results.record import Record
from panebench.results.store import Store
from panebench.results.uses import keep_images_from_prune
from panebench.run.conclusion import choose_record_path, report_run
from panebench.run.progress import Progress, format_interval, format_intervals
from panebench.run.recording import RecordOptions, make_record
from panebench.run.runner import open_runner, run_pairs
from panebench.text import one_line

_SHORTENED = "the shortened file, against the whole one"


def run_ablation(
    request: Request, subject: Subject, options: RecordOptions, *, always: bool
) -> tuple[int, Record, Path]:
    """Run both phases, and print what they found. Return the exit code, the record and its folder."""
    progress, ignored = Progress(), len(options.ignored)
    with keep_images_from_prune(), shared_lock(request.options.results):
        with open_runner(request, DoitSession(always=always), progress) as runner:
            scheduler = run_pairs(
                runner,
                lambda jobs: AblationScheduler(
                    subject, runner.plan, runner.store, ignored, always=always, jobs=jobs
                ),
                lambda scheduler: _show_intervals(progress, subject, scheduler),
            )
        with stopping.on_signals(at_once=False):
            results = scheduler.results()
            ablation = scheduler.ablation("interrupted" if stopping.requested() else runner.ending)
            record = make_record(results, None, options, ablation)
            path = choose_record_path(record, runner.store, options.out)
            record = _write_shortened(record, subject, path, runner.store)
            code = report_run(record, path, results, options, runner.jobs, runner.ending)
            return code, record, path.parent


def _write_shortened(record: Record, subject: Subject, path: Path, store: Store) -> Record:
    """Write the shortened file beside the record's path if it is safe. Return the record that names it."""
    phases = rerun_phases(record)
    if not (record.ablation and phases.dropped and phases.confirming.is_safe):
        return record
    kept = [at for at in range(len(subject.sections)) if at not in phases.dropped]
    if is_stream(path):  # such as /dev/null, which has no folder of the user's
        name = str(subject.write_shortened(kept, choose_record_path(record, store, None)).absolute())
    else:
        name = subject.write_shortened(kept, path).name
    return record.model_copy(update={"ablation": record.ablation.model_copy(update={"shortened": name})})


def _show_intervals(
    progress: Progress, subject: Subject, scheduler: AblationScheduler
) -> AbstractContextManager[None]:
    """Open the live view, with the effect of each section and then that of the shortened file."""
    phases = scheduler.phases
    titles = (f"{number} {one_line(one.title, 40)}" for number, one in enumerate(subject.sections, 1))
    sections = dict(zip(titles, phases.screening.tests, strict=True))

    def draw(label: str, test: SequentialTest) -> Iterator[Text]:
        if label not in sections:
            yield from format_intervals(label, test) if phases.dropped else ()
            return
        effects = sections[label].effects()
        for name, effect in effects.items():
            verdict = None if effect.verdict == "unknown" else effect.verdict
            title = label if len(effects) == 1 else f"{label}, {name}"
            yield format_interval(title, name, effect, verdict, len(test.pairs))

    return progress.live(tests={**sections, _SHORTENED: phases.confirming}, draw=draw)
