"""`from-git`: makes tasks from the commits of the repository that it runs in."""

import shlex
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from panebench.commands.args import FromGitArgs
from panebench.commands.hints import program_name, same_command
from panebench.commands.options import check_store_folder
from panebench.errors import RigError, TaskError, UsageError
from panebench.history import spec_file
from panebench.history.commits import Commit, History
from panebench.history.ledger import Drop, Ledger
from panebench.history.maker import MODEL_WRITTEN, Made, TaskMaker, verify_timeout_for
from panebench.history.messages import title_of
from panebench.history.prompts import Evidence, Prompt, PromptModel, write_prompt
from panebench.history.proposals import Commands, propose
from panebench.history.spec_file import Entry, SpecFile
from panebench.history.validation import Dropped, validator_for
from panebench.host import ownership, stopping
from panebench.host.locks import locked
from panebench.models import client, ollama
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.models.model import Model, load_model
from panebench.plan.images import image_need
from panebench.results.uses import keep_images_from_prune, note_image_use
from panebench.run.next_step import format_next
from panebench.run.progress import Progress
from panebench.sandbox import engine
from panebench.sandbox.engine import remove_abandoned
from panebench.setup.images import provide_missing_images
from panebench.specs.suite import load_suite
from panebench.specs.task import NEEDS_PROMPT, Task
from panebench.text import counted, one_line, printable
from panebench.trials.junit_report import Status
from panebench.values import digest

_AGENT_SECONDS = 1800  # the least time that a task gives an agent
_SHOWN_LINES = 40  # of a failure's output


def main(args: FromGitArgs) -> int:
    check_store_folder(args.results)
    history = History.of(Path.cwd())
    commits = history.list_commits(args.operands[0] if args.operands else "HEAD")
    spec, ledger = SpecFile(history.repository.top), Ledger(args.results)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(ledger.folder / "lock", wait=False))
        except BlockingIOError:
            raise UsageError("another from-git is at work in this project. Wait for it to end.") from None
        if not spec_file.PATH.exists():
            ledger.forget_written()
        tasks, is_alone = _read_tasks(spec)
        writer = _choose_writer(args, stack)
        chosen, newest = _choose_commands(args, history, spec, commits[0])
        stack.enter_context(keep_images_from_prune())
        _check_newest(spec, ledger, commits[0], newest, args.always)
        search = _Search(args, TaskMaker(history, spec, chosen, newest, writer), ledger, tasks)
        with stopping.on_signals(at_once=False):
            search.run(commits)
    if stopping.requested():
        print("Interrupted. The tasks so far are kept.")
        print(format_next("go on from here", same_command(args, None)))
        return stopping.exit_code()
    return search.print_summary(is_alone=is_alone)


def _read_tasks(spec: SpecFile) -> tuple[Sequence[Task], bool]:
    """Return the tasks of all specs, and whether our file is best run alone, as the others do not load."""
    own = spec.read_tasks()
    try:
        return load_suite([spec_file.PATH.parent]).tasks, False
    except UsageError:
        return own, any(path != spec_file.PATH for path in spec_file.PATH.parent.glob("*.y*ml"))


def _choose_writer(args: FromGitArgs, stack: ExitStack) -> Callable[[Evidence], Prompt]:
    """Return what writes the prompts. A model's server must answer before any commit is tried."""
    if not args.model:
        if args.typed & {"url", "key_env"}:
            raise UsageError(
                "--url and --key-env are for the model that writes prompts. Name it with --model."
            )
        return write_prompt
    if args.model == ORACLE:
        raise UsageError("the oracle cannot write a prompt. Name a real model, or leave out --model.")
    if args.url:
        server = Endpoint.at(args.url, args.key_env)
    elif ollama.find_running() or ollama.find_program():
        server = stack.enter_context(ollama.serve(stack.enter_context(ownership.run_folder())))
    else:
        raise RigError("Ollama is not installed. Name the server of --model with --url.")
    client.request(server, "/v1/models")  # raises if nobody answers
    load_model(Model(args.model), server)
    return PromptModel(args.model, server).write_prompt


def _choose_commands(
    args: FromGitArgs, history: History, spec: SpecFile, newest: Commit
) -> tuple[Commands, Commands]:
    """Return the commands that the user chose, and those for the newest commit. Say where each is from."""
    given = Commands(history.in_folder(args.install), history.in_folder(args.test), args.image or "")
    written, proposed = spec.read_commands(), propose(history, newest.hash)
    # What was only proposed for an earlier call's newest commit need not fit this one.
    chosen = given.over(written.without(propose(history, spec.read_first_commit() or newest.hash)))
    commands = chosen.over(proposed).over(written)
    if not commands.test:
        raise UsageError(
            "we found no Python or Node project here with a test runner that we know. Give --test SNIPPET, "
            'which writes JUnit XML to "$JUNIT", and --install SNIPPET or --image REF for what that needs.'
        )
    for name, value in vars(commands).items():
        if value and not getattr(given, name):
            is_proposed = value == getattr(proposed, name)
            source = "proposed from the project's files" if is_proposed else f"from {spec_file.PATH}"
            print(f"--{name}, {source}: {printable(value)}")
    return chosen, commands


def _check_newest(spec: SpecFile, ledger: Ledger, newest: Commit, commands: Commands, always: bool) -> None:
    """Raise unless the tests work at the newest commit. Set the time limits by how long they take there."""
    key = digest([newest.hash, vars(commands), spec.read_other_defaults()])
    seconds = None if always else ledger.read_seconds(key)
    if seconds is None:
        entry = Entry("newest-commit", newest.hash, commands, is_fix=False, verify_timeout=_AGENT_SECONDS)
        task = spec.load(entry)
        for cause in provide_missing_images(
            [replace(image_need(task, None), task_install="", checkout=None)]
        ).values():
            raise RigError(cause)
        remove_abandoned()
        print(f"Trying the tests at the newest commit, {newest.hash[:7]}.")
        try:
            with validator_for(task, keeps_image=False) as validator:
                run = validator.run_working_tests()
        except Dropped as dropped:
            output = "\n".join(line[:500] for line in dropped.output.strip().split("\n")[-_SHOWN_LINES:])
            raise TaskError(
                f"the commands do not work at the newest commit, {newest.hash[:7]}: {dropped.reason}.\n\n"
                f"{output}\n\nGive an --install and a --test that work. The tests have no network, "
                'and must write JUnit XML to "$JUNIT".'
            ) from None
        seconds = validator.seconds
        ledger.note_seconds(key, seconds)
        counts = (f"{len(run.ids(status))} {status}" for status in Status if run.ids(status))
        print(f"They take {seconds:.0f} s: {', '.join(counts)}.")
    else:
        remove_abandoned()
    limit = verify_timeout_for(seconds)
    spec.set_defaults(commands, newest.hash, max(_AGENT_SECONDS, 3 * limit), limit)


class _Search:
    """Goes through the commits until there are enough tasks, and tells what came of each."""

    def __init__(self, args: FromGitArgs, maker: TaskMaker, ledger: Ledger, tasks: Sequence[Task]) -> None:
        self._args, self._maker, self._ledger = args, maker, ledger
        self._existing = {task.repo.fix for task in tasks if task.repo}
        self._progress = Progress()
        self._pending: deque[tuple[Commit, str, Future[Made]]] = deque()
        self._made: list[Made] = []
        self._earlier = 0  # tasks that an earlier call made
        self._reasons: Counter[str] = Counter()
        self._beyond_bar = 0  # commits that are tried only if others are dropped

    def run(self, commits: Sequence[Commit]) -> None:
        """Try commits side by side, and settle them newest first, so that the tasks are always the same."""
        limit = self._args.limit
        reasons = {
            commit: self._known_reason(commit) for commit in commits if commit.hash not in self._existing
        }
        hopeful = [commit for commit in commits if not reasons.get(commit)]
        total = sum(commit in reasons for commit in hopeful[:limit])
        self._beyond_bar = sum(commit in reasons for commit in hopeful[limit:])
        with self._progress.live(total), ThreadPoolExecutor(self._args.process or _default_jobs()) as pool:
            try:
                for commit in commits:
                    while self._pending and self._count() + len(self._pending) >= limit:
                        self._settle(*self._pending.popleft())
                    if self._count() >= limit:
                        break
                    if commit not in reasons:
                        self._earlier += 1
                    elif reasons[commit]:
                        self._reasons[reasons[commit]] += 1
                    else:
                        key = self._maker.attempt_key(commit)
                        self._pending.append((commit, key, pool.submit(self._try, commit)))
                while self._pending:
                    self._settle(*self._pending.popleft())
            except stopping.Interrupted:
                pass
            finally:
                pool.shutdown(cancel_futures=True)

    def _count(self) -> int:
        return self._earlier + len(self._made)

    def _known_reason(self, commit: Commit) -> str:
        """Return why the commit gives no task, if that is known without trying it."""
        if commit.unfit_reason:
            return commit.unfit_reason
        if self._ledger.was_written(commit.hash):
            return "you removed its task"
        drop = None if self._args.always else self._ledger.read_drop(commit.hash)
        return drop.reason if drop and drop.key == self._maker.attempt_key(commit) else ""

    def _try(self, commit: Commit) -> Made:
        stopping.check()
        title = one_line(title_of(self._maker.history.read_messages(commit)), 60)
        self._progress.add_work(commit, f"{commit.hash[:7]} {title}", "")
        return self._maker.make(commit)

    def _settle(self, commit: Commit, key: str, future: Future[Made]) -> None:
        """Wait for a commit's outcome, store it and print it."""
        try:
            made = stopping.wait_for_result(future)
        except Dropped as dropped:
            self._ledger.note_drop(
                commit.hash, Drop(key=key, reason=dropped.reason, output=dropped.output[-20_000:])
            )
            self._reasons[dropped.reason] += 1
            count, label = self._progress.end_work(commit, adds_one=self._beyond_bar > 0)
            self._beyond_bar -= 1
            last = one_line(dropped.output.strip().rpartition("\n")[2], 160)
            self._progress.say(
                f"[{count}] dropped {label}: {dropped.reason}" + (f" ({last})" if last else "")
            )
            return
        note_image_use([made.image], self._args.results)
        self._maker.spec.add(made.entry)
        self._ledger.note_written(commit.hash)
        self._made.append(made)
        notes = [f"fixes {counted(made.mended, 'test')} of {len(made.entry.must_pass)}"]
        if made.entry.commands != self._maker.newest:
            notes.append("has its own install or test command")
        if self._args.model and MODEL_WRITTEN not in made.entry.tags:
            notes.append("has its commit's message, as the model gave no prompt that we can use")
        if made.thin_reason:
            notes.append(f"{NEEDS_PROMPT}, since {made.thin_reason}")
        count, _ = self._progress.end_work(commit)
        self._progress.say(f"[{count}] task    {made.entry.id}: {', '.join(notes)}")

    def print_summary(self, *, is_alone: bool) -> int:
        """Print how many commits became tasks and why the others did not, and return the exit code."""
        dropped = sum(self._reasons.values())
        seen, kept = counted(self._count() + dropped, "commit"), counted(self._count(), "task")
        print(f"\n{seen}: {kept}, {len(self._made)} of them new, and {dropped} dropped.")
        for reason, number in self._reasons.most_common():
            print(f"{number:>6}  {reason}")
        if dropped:
            print(f"{self._ledger.folder}/ has the output of each commit that was tried and dropped.")
        tasks = self._maker.spec.read_tasks()
        if thin := sum(NEEDS_PROMPT in task.tags for task in tasks):
            print(
                f"Runs leave out {counted(thin, 'task')} tagged {NEEDS_PROMPT}. "
                "To run one, write its prompt and remove the tag."
            )
        if not tasks and not self._count():
            print("No commit gave a task.")
            return 1
        if self._count() >= self._args.limit:
            print("It stopped at --limit. Raise that for more.")
        words = [program_name(), "run", *self._args.project_flags]
        words += ["--suite", str(spec_file.PATH)] if is_alone else []
        for name in sorted(self._args.typed & {"engine", "results"}):
            words += [f"--{name}", str(getattr(self._args, name))]
        print(f"Read the prompts in {spec_file.PATH}.")
        print(format_next("try each task with its own solution", shlex.join([*words, "--model", "oracle"])))
        return 0


def _default_jobs() -> int:
    return min(engine.cpu_count(), 8)
