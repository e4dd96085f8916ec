"""The scheduler of `ablate`: it turns the draws of both phases into trials that have only some sections."""

from dataclasses import replace

from panebench.ablation.phases import AblationQueue, Phases
from panebench.ablation.subject import Subject
from panebench.decide.pair_queue import Draw
from panebench.decide.scheduler import QueueScheduler
from panebench.decide.sequential_test import SequentialTest
from panebench.plan.plan import Plan, as_skipped
from panebench.plan.sides import name_prefix
from panebench.plan.trial import Trial
from panebench.results.record import Ablation, Arm, Ending, Row, SectionSize
from panebench.results.store import Store
from panebench.trials.grade import skip_reason

_KEEPS_ITS_OWN = 'the task has its own file at that path, since its fix touches it or "files" go over it'


class AblationScheduler(QueueScheduler):
    """Draws repeats of the plan's one trial for each task. The plan has one side, and no reply is lent."""

    def __init__(
        self, subject: Subject, plan: Plan, store: Store, ignored: int, *, always: bool, jobs: int = 1
    ) -> None:
        """`ignored` counts selected tasks outside the plan. `always` is -a."""
        super().__init__(plan, store, always=always)
        self._subject = subject
        self.phases = Phases(self._settings, len(subject.sections), len(plan.by_task), ignored)
        self._queue: AblationQueue = AblationQueue(list(plan.by_task), self.phases, self._settings, jobs)
        for task, (planned,) in plan.by_task.items():
            trial = planned if subject.place.is_given_to(planned) else as_skipped(planned, _KEEPS_ITS_OWN)
            if reason := skip_reason(trial):
                draw = Draw(0, Arm.WHOLE, task, 1)
                self.phases.screening.skip(self._add_known_skip(draw, self._vary(trial, draw), reason))

    def _all_tests(self) -> list[SequentialTest]:
        return self.phases.tests

    def _trial_for(self, draw: Draw) -> Trial:
        return self._vary(self._plan.by_task[draw.task][0], draw)

    def _vary(self, planned: Trial, draw: Draw) -> Trial:
        """Return the planned trial with this draw's repeat and sections, under a name of its own for doit."""
        variant = self._queue.variant_of(draw)
        trial = planned.with_repeat(draw.repeat, self._settings.seed, draw.pair)
        trial = self._subject.trial_with(trial, variant.sections)
        side = replace(trial.side, prefix=name_prefix(variant.arm, among=len(Arm)))
        return replace(trial, side=side, variant=variant)

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        """Take a trial's result, with what its stored model calls show of each section."""
        assert trial.variant
        if row.graded:
            prompts = self._store.transcript(row.key).prompts
            exposure = self._subject.find_exposure(row, self._store.exchange(row) or b"", prompts)
            trial = replace(trial, variant=trial.variant.model_copy(update={"exposure": exposure}))
        super().add_result(trial, row, is_cut_off=is_cut_off)

    def ablation(self, early_ending: Ending | None) -> Ablation:
        """Return what the run's record must hold for its table to be worked out again."""
        settings = self._settings
        return Ablation(
            file=self._subject.name,
            sections=tuple(SectionSize(title=one.title, tokens=one.tokens) for one in self._subject.sections),
            on=settings.on,
            margin=settings.margin,
            max_drop=settings.max_drop,
            seed=settings.seed,
            max_trials=settings.max_trials,
            tasks=tuple(self._plan.by_task),
            pairs=self._queue.last_judged,
            ending=self._ending(early_ending),
        )
