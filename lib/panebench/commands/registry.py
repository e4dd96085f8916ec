"""The table of commands by job, with the flags that we hand on to doit. Those of our own are in args.py."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

from panebench.commands import args
from panebench.commands.flags import Flag

# These are read before dodo.py is, so they come before the first operand.
PROJECT_FLAGS = (
    Flag("file", "FILE", "the file with the tasks [dodo.py]", short="-f"),
    Flag("dir", "DIR", "the folder to work in [that of dodo.py]", short="-d"),
    Flag("seek_file", "", "look for dodo.py in the folders above too", short="-k"),
    Flag("db_file", "FILE", "doit's database [.doit.db]"),
    Flag("backend", "NAME", "the kind of that database: dbm, json or sqlite3 [dbm]"),
    Flag(
        "check_file_uptodate",
        "md5|timestamp",
        "how your tasks tell that a file changed [md5]",
        alias="--check_file_uptodate",
    ),
)
_DOIT_FLAGS = {
    "run": (
        Flag(
            "continue", "", "go on after a task of yours fails, and after three ERRORs in a row", short="-c"
        ),
        Flag("no_continue", "", "stop then, whatever the configuration says"),
        Flag("verbosity", "0|1|2", "2 shows what your tasks, each agent and each check said [1]", short="-v"),
        Flag("reporter", "NAME", "console, executed-only, error-only, zero or json [console]", short="-r"),
        Flag("output_file", "FILE", "where the reporter writes", short="-o"),
        Flag("single", "", "leave out what your tasks depend on", short="-s"),
        Flag("parallel_type", "process|thread", "how -n runs your own tasks [process]", short="-P"),
        Flag("failure_verbosity", "0|1|2", "repeat a failed task's errors (1), and its output (2) [0]"),
        Flag("auto_delayed_regex", "", "let any delayed task of yours make a named target"),
        Flag("pdb", "", "start the debugger when an action of yours raises"),
    ),
    "list": (
        Flag("all", "", "also a line for each trial and subtask"),
        Flag("quiet", "", "only the names", short="-q"),
        Flag("deps", "", "also the files that each task depends on"),
        Flag("private", "", "also your tasks that start with _", short="-p"),
        Flag("template", "TEXT", "each line, with {name}, {doc} and {status}"),
        Flag("sort", "name|definition", "the order [specs as defined, then your tasks by name]"),
    ),
    "info": (Flag("no_status", "", "only say what the task is"),),
    "forget": (
        Flag("all", "", "every task, whatever default_tasks says", short="-a"),
        Flag("follow_sub", "", "also what the tasks depend on", short="-s"),
        Flag("disable_default", "", "forget nothing unless a task is named"),
        Flag("enable_default", "", "undo --disable-default"),
    ),
    "ignore": (),
    "clean": (
        Flag("dry_run", "", "only print what your tasks would do", short="-n"),
        Flag("clean_dep", "", "also clean what your tasks depend on", short="-c"),
        Flag("clean_all", "", "clean every task of yours", short="-a"),
        Flag("forget", "", "also forget your tasks; never a trial"),
    ),
    "tabcompletion": (
        Flag("shell", "bash|zsh", "the shell [bash]", short="-s"),
        Flag("hardcode_tasks", "", "put today's tasks in the script"),
    ),
    "help": (),
}


@dataclass(frozen=True)
class Command:
    """A command. `main` in the module of its name carries it out, unless it has a `shared_module`."""

    name: str
    operands: str
    args_class: type[args.Args]
    purpose: str
    examples: tuple[str, ...]  # command lines, less the program's name
    shared_module: str = ""  # one that it shares with others, in which its function has its name
    is_configurable: bool = True  # the environment and the project's settings give defaults to its flags
    chooses_tasks: bool = False  # as doit would, so its function also gets the project

    @property
    def extends_doit(self) -> bool:
        """Return whether doit has this command too. Its function then also gets the project."""
        return self.name in _DOIT_FLAGS

    @cached_property
    def own_flags(self) -> tuple[Flag, ...]:
        """Return the flags that the fields of its arguments declare, in their order."""
        declared = (field for field in fields(self.args_class) if Flag in field.metadata)
        return tuple(replace(field.metadata[Flag], name=field.name) for field in declared)

    @property
    def doit_flags(self) -> tuple[Flag, ...]:
        return _DOIT_FLAGS.get(self.name, ())

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.own_flags + self.doit_flags


_DOIT = "doit_commands"
GROUPS = {
    "Start a project": (
        Command(
            "init",
            "[DIR]",
            args.InitArgs,
            "start a project, or join a doit project",
            ("init demo", "init --suite none"),
            is_configurable=False,
        ),
        Command(
            "from-git",
            "[RANGE]",
            args.FromGitArgs,
            "make tasks from this repository's commits",
            (
                "from-git --limit 10",
                """from-git --install 'pip install -e . pytest' --test 'pytest --junitxml="$JUNIT"'""",
            ),
        ),
        Command(
            "doctor",
            "",
            args.PlanArgs,
            "check each prerequisite, and say how to fix it",
            ("doctor --model oracle",),
        ),
        Command("agents", "", args.Args, "list the agent profiles that ship", ("agents",), "help"),
    ),
    "Run and decide": (
        Command(
            "run",
            "[ID...]",
            args.RunArgs,
            "run the trials that have no result yet, and print all results",
            (
                "run --model oracle",
                "run git-hard --agent aider --repeats 3",
                "run --agent pi --config main,. --decide",
            ),
        ),
        Command(
            "compare",
            "A B",
            args.CompareArgs,
            "say whether run record B is better or worse than A",
            ("compare before.json after.json --max-drop 0.1", "compare both-sides.json"),
        ),
        Command(
            "ablate",
            "FILE [ID...]",
            args.AblateArgs,
            "find which sections of an instruction file, or which skills, matter",
            ("ablate AGENTS.md --agent pi --on tokens",),
            chooses_tasks=True,
        ),
        Command(
            "bisect",
            "GOOD..BAD [ID...]",
            args.BisectArgs,
            "find the commit at which your agent got worse",
            ("bisect v1.2..main --agent mine.yaml",),
        ),
    ),
    "See what happened": (
        Command(
            "show",
            "ID",
            args.ShowArgs,
            "print a trial's prompts, replies, commands, files and checks",
            ("show git-hard",),
        ),
        Command(
            "shell",
            "ID",
            args.ShellArgs,
            "open a container with the files as a trial's agent left them",
            ("shell git-hard", "shell git-hard --run 'ls -l'"),
            "show",
        ),
        Command("watch", "[ID...]", args.WatchArgs, "watch the screen of the running trial", ("watch",)),
        Command(
            "report",
            "RECORD...",
            args.ReportArgs,
            "write HTML, Markdown or JUnit from run records",
            ("report after.json --html report.html",),
        ),
    ),
    "Check tasks and agent profiles": (
        Command("list", "[ID...]", args.ListArgs, "list the tasks", ("list --tier easy --status",)),
        Command(
            "audit",
            "[ID...]",
            args.AuditArgs,
            "test that each task's checks pass its solution and fail wrong ones",
            ("audit git-hard",),
        ),
        Command(
            "probe",
            "",
            args.ProbeArgs,
            "show which of a profile's patterns match a tmux pane",
            ("probe --agent mine.yaml --target work:1",),
            "watch",
        ),
        Command(
            "agent",
            "",
            args.AgentArgs,
            "start the built-in agent by hand",
            ("agent --model qwen2.5:3b --container box",),
            is_configurable=False,
        ),
        Command(
            "schema",
            "[spec|profile|sides|record]",
            args.Args,
            "print the JSON Schemas of the file formats",
            ("schema spec",),
            "init",
        ),
    ),
    "Manage results and images": (
        Command(
            "info",
            "ID...",
            args.PlanArgs,
            "say why a task would run again",
            ("info git-hard --model oracle",),
            _DOIT,
        ),
        Command(
            "forget",
            "[ID...]",
            args.PlanArgs,
            "make tasks run again, ignored ones too",
            ("forget --model oracle",),
            _DOIT,
        ),
        Command(
            "ignore",
            "ID...",
            args.SuiteArgs,
            "skip tasks until they are forgotten",
            ("ignore git-hard",),
            _DOIT,
        ),
        Command(
            "clean",
            "[ID...]",
            args.CleanArgs,
            "remove what killed runs left, and clean your doit tasks; keep results",
            ("clean",),
            _DOIT,
        ),
        Command(
            "prune",
            "[RECORD...]",
            args.PruneArgs,
            "list or remove old results and images that no baseline or RECORD needs",
            ("prune", "prune --days 7 --yes"),
        ),
        Command(
            "images",
            "save|load FILE [ID...]",
            args.PlanArgs,
            "save a run's container images to a file, or load them",
            ("images save images.tar", "images load images.tar"),
        ),
    ),
    "Help and completion": (
        Command(
            "help",
            "[COMMAND]",
            args.Args,
            "list the commands, or show one's flags and examples",
            ("help run",),
        ),
        Command(
            "completion",
            "bash|zsh|fish",
            args.Args,
            "print a shell's completion script for panebench",
            ("completion bash",),
            "help",
        ),
        Command(
            "tabcompletion",
            "",
            args.SuiteArgs,
            "print a shell's completion script for doit",
            ("tabcompletion --shell zsh",),
            _DOIT,
        ),
    ),
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
