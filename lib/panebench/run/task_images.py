"""Makes each of the tasks' own images when the first trial that needs it is about to start.

An image's id is a part of a trial's key. So a planned trial whose image is missing has no key, and nothing is
looked up or stored for it. It gets one here, from the id of the image that it will really run in.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from panebench.errors import RigError
from panebench.host import stopping
from panebench.plan.images import ImageNeed, image_need, with_verifier_images
from panebench.plan.plan import Plan
from panebench.plan.trial import KeyParts, Trial
from panebench.results.record import Row
from panebench.run.schedulers import Scheduler
from panebench.setup.images import Say, make_image
from panebench.trials.grade import skip_reason


class TaskImages:
    """Gives keys to the trials of one run that lack only their task's images. Use it on one thread."""

    def __init__(self, run_image: str | None, say: Say, has_ended: Callable[[], bool]) -> None:
        """`run_image` is --image. `has_ended` tells whether the run makes no more attempts."""
        self._run_image, self._say, self._has_ended = run_image, say, has_ended
        self._ids: dict[ImageNeed, str] = {}
        self._failures: dict[ImageNeed, str] = {}
        self._keyed: dict[KeyParts, Trial] = {}  # by the parts that each was planned with

    def provide(self, trial: Trial) -> Trial:
        """Make the trial's missing images, and return it with its key. If one fails, it is to be an ERROR."""
        if trial.key:
            return trial
        if not (skip_reason(trial) or self._has_ended()):
            for need in self._needs(trial):
                if not self._make(need):
                    break
        keyed = self._keyed[trial.parts] = self.look_up(trial) or trial.as_never_run()
        return keyed

    def provide_all(self, plan: Plan) -> Plan:
        """Make the images of all the plan's trials now, and return it with their keys."""
        return replace(plan, trials=tuple(map(self.provide, plan.trials)))

    def look_up(self, trial: Trial) -> Trial | None:
        """Return the trial with its key, or None if it needs an image that nobody has tried to make yet."""
        if trial.key:
            return trial
        needs = self._needs(trial)
        for need in needs:
            if need in self._failures:
                return replace(trial, task=trial.task.with_image_error(self._failures[need])).as_never_run()
        if not all(need in self._ids for need in needs):
            return None
        image, task = self._ids[needs[0]], with_verifier_images(trial.task, self._ids.get)
        parts = replace(trial.parts, image=image, verifier_image=task.verifier_image_ids)
        return replace(trial, task=task, image=image, parts=parts)

    def with_keys(self, plan: Plan) -> Plan:
        """Return the plan with the keys that its trials have been given so far."""
        return replace(plan, trials=tuple(map(self.with_key, plan.trials))) if self._keyed else plan

    def with_key(self, trial: Trial) -> Trial:
        """Return a planned trial with its key, if it has been given one."""
        keyed = None if trial.key else self._keyed.get(trial.parts)
        return replace(trial, task=keyed.task, image=keyed.image, parts=keyed.parts) if keyed else trial

    def _needs(self, trial: Trial) -> list[ImageNeed]:
        """List the image of the trial's own container, and then those of its verifiers."""
        own = image_need(trial.task, self._run_image, trial.agent)
        return [own, *(ImageNeed(**vars(image)) for image in trial.task.verifier_images)]

    def _make(self, need: ImageNeed) -> bool:
        """Make an image unless that was tried before, and return whether it exists."""
        if need not in self._ids and need not in self._failures:
            try:
                self._ids[need] = make_image(need, self._say).id
            except RigError as error:
                stopping.check()  # Ctrl-C also ends the build, and that is no ERROR
                self._failures[need] = str(error)
        return need in self._ids


class KeyedScheduler:
    """Passes on another scheduler's trials, each with its images made and its key known."""

    def __init__(self, inner: Scheduler, images: TaskImages) -> None:
        self._inner, self._images = inner, images
        self._announced: deque[Trial] = deque()  # by the inner scheduler, and not yet by this one
        self._lag = 0  # the trials that were handed out, less those that have left `_announced`

    def next_trial(self) -> Trial | None:
        return self._provide(self._inner.next_trial())

    def next_borrower(self) -> Trial | None:
        return self._provide(self._inner.next_borrower())

    def _provide(self, trial: Trial | None) -> Trial | None:
        if not trial:
            return None
        self._lag += 1
        try:
            return self._images.provide(trial)
        except stopping.Interrupted:
            return None

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        self._inner.add_result(trial, row, is_cut_off=is_cut_off)

    def upcoming(self) -> Iterator[Trial]:
        """Yield the coming trials in order. One without its images holds back the rest until its turn."""
        self._announced += self._inner.upcoming()
        while self._announced:
            trial = self._images.look_up(self._announced[0])
            if not trial and self._lag <= 0:
                return
            self._announced.popleft()
            self._lag -= 1
            if trial:
                yield trial
