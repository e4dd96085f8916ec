"""The table of commands, with the flags that we hand on to doit. Those of our own are in args.py."""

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
    Flag("backend", "NAME", "its kind: dbm, json or sqlite3 [dbm]"),
    Flag("check_file_uptodate", "md5|timestamp", "for your own tasks [md5]", alias="--check_file_uptodate"),
)
_DOIT_FLAGS = {
    "run": (
        Flag(
            "continue", "", "go on after a task of yours fails, and after three ERRORs in a row", short="-c"
        ),
        Flag("no_continue", "", "do not, whatever the configuration says"),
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
        Flag("enable_default", "", "the opposite"),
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


_IN_HELP_ORDER = (
    Command(
        "run",
        "[ID...]",
        args.RunArgs,
        "run the tasks and trials that are not up to date, then print the selection",
    ),
    Command("list", "[ID...]", args.ListArgs, "show the matrix of tasks"),
    Command("info", "ID...", args.PlanArgs, "say why a task would run", "doit_commands"),
    Command("forget", "[ID...]", args.PlanArgs, "make tasks run again, ignored ones too", "doit_commands"),
    Command("ignore", "ID...", args.SuiteArgs, "skip tasks until they are forgotten", "doit_commands"),
    Command(
        "clean",
        "[ID...]",
        args.CleanArgs,
        "remove what dead runs left, and clean your own tasks; keep results",
        "doit_commands",
    ),
    Command(
        "prune",
        "[RECORD...]",
        args.PruneArgs,
        "list or remove old trials, records and images; spare what baselines and these records name",
    ),
    Command(
        "images",
        "save|load FILE [ID...]",
        args.PlanArgs,
        "carry the images that a run needs, with their ids, in one file",
    ),
    Command("audit", "[ID...]", args.AuditArgs, "test the verifiers themselves"),
    Command(
        "bisect",
        "GOOD..BAD [ID...]",
        args.BisectArgs,
        "find the commit of --agent's repository at which the tasks got worse",
    ),
    Command(
        "ablate",
        "FILE [ID...]",
        args.AblateArgs,
        "find which sections of an instruction file, or which skills of a folder, matter",
        chooses_tasks=True,
    ),
    Command(
        "show",
        "ID",
        args.ShowArgs,
        "tell what happened in a trial: its prompts, replies, commands, files and checks",
    ),
    Command(
        "shell",
        "ID",
        args.ShellArgs,
        "enter a fresh container with the files as a trial's agent left them",
        "show",
    ),
    Command("watch", "[ID...]", args.WatchArgs, "look at the running trial, and then at the next"),
    Command("compare", "A B", args.CompareArgs, "compare two run records"),
    Command("report", "RECORD...", args.ReportArgs, "write HTML, Markdown or JUnit from run records"),
    Command("doctor", "", args.PlanArgs, "check each prerequisite, and say how to mend it"),
    Command("init", "[DIR]", args.InitArgs, "start a project, or join a doit project", is_configurable=False),
    Command("from-git", "[RANGE]", args.FromGitArgs, "make tasks from the commits of this repository"),
    Command("schema", "[spec|profile|sides|record]", args.Args, "print the JSON Schemas", "init"),
    Command("agents", "", args.Args, "list the agent profiles that ship", "help"),
    Command("probe", "", args.ProbeArgs, "show live which of a profile's patterns match a pane", "watch"),
    Command("agent", "", args.AgentArgs, "start the built-in agent by hand", is_configurable=False),
    Command(
        "completion", "bash|zsh|fish", args.Args, "print a shell's completion script for panebench", "help"
    ),
    Command(
        "tabcompletion", "", args.SuiteArgs, "print a shell's completion script for doit", "doit_commands"
    ),
    Command("help", "[COMMAND]", args.Args, "show this list, or a command's flags"),
)
COMMANDS = {command.name: command for command in _IN_HELP_ORDER}
