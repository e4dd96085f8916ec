"""The fields and placeholders of an agent's profile: how to start it, and how to read its screen."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue

from panebench.errors import did_you_mean
from panebench.specs import fields
from panebench.specs.fields import PLACEHOLDER, OneOrMany, Seconds, Strict, Text, Texts, as_list, fill
from panebench.specs.files import Content, copied_sources, find_clashes
from panebench.specs.yaml_validation import TextKind
from panebench.terminal import screen

PLACEHOLDERS = ("model", "container", "url", "user", "workdir", "here", "python")
CONTEXT_PLACEHOLDERS = ("context", "max_reply")  # only in `env` and `files`, where a line can be left out
_LONG_CONTEXT = 128_000  # what agents size their own limits for
MODEL_CUT = "model_cut"  # only in patterns: any start of the model's name
_KEY = re.compile(
    r"([CMS]-)*([!-~]|F\d\d?|Enter|Escape|Tab|BTab|Space|BSpace|Up|Down|Left|Right|Home|End|IC|DC|[NP]Page|"
    r"PageUp|PageDown|Insert|Delete)"
)


def context_values(length: int | None) -> dict[str, str]:
    """Return the placeholders that have a value with a context of this many tokens."""
    if not length:
        return {}
    if length >= _LONG_CONTEXT:
        return {"context": str(length)}
    return {"context": str(length), "max_reply": str(length // 8)}


def fill_with_context(text: str, values: Mapping[str, str]) -> str:
    """Fill in the text of `env` or `files`. Drop each line whose context placeholder has no value."""
    unknown = set(CONTEXT_PLACEHOLDERS) - set(values)
    lines = text.splitlines(keepends=True)
    return fill("".join(line for line in lines if unknown.isdisjoint(PLACEHOLDER.findall(line))), values)


def compile_pattern(expression: str, values: Mapping[str, str]) -> re.Pattern[str]:
    """Compile a profile's pattern, with each placeholder's value matched as plain text."""
    if not values.get("user"):
        expression = re.sub(r"\{\{ ?user ?\}\}", lambda _: r"(?:[^\s:│]+)", expression)
    parts = {name: re.escape(value) for name, value in values.items()}
    if model := values.get("model"):
        parts[MODEL_CUT] = f"(?:{'|'.join(re.escape(model[:end]) for end in range(len(model), 0, -1))})"
    return re.compile(fill(expression, parts), re.MULTILINE)


def _check_placeholders(*extra: str) -> AfterValidator:
    """Return a validator that refuses any placeholder but PLACEHOLDERS and `extra`."""

    def check(text: object) -> object:
        known = (*PLACEHOLDERS, *extra)
        for name in PLACEHOLDER.findall(text) if isinstance(text, str) else ():
            if name not in known:
                hint = did_you_mean(name, known) or f" There are: {', '.join(known)}"
                raise ValueError(f"unknown placeholder {{{{{name}}}}}.{hint}")
        return text

    return AfterValidator(check)


def _check_regex(expression: str) -> str:
    if not expression:
        raise ValueError("an empty pattern matches every screen")
    try:
        compile_pattern(expression, dict.fromkeys(PLACEHOLDERS, "x"))
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return expression


def _check_volatile(expression: str) -> str:
    """Validate a pattern of the field `volatile`."""
    pattern = re.compile(_check_regex(expression))
    if pattern.groups > 1 or pattern.fullmatch(""):
        raise ValueError("it must match some text, and may have one group, around the part that differs")
    return expression


def _parse_keys(value: Any) -> Any:
    """Split a text into the names of tmux keys, and refuse any other name."""
    keys = value.split() if isinstance(value, str) else value
    for key in keys if isinstance(keys, list) else ():
        if isinstance(key, str) and not _KEY.fullmatch(key):
            raise ValueError(f'"{key}" is no tmux key, such as Enter, Escape, C-c or y')
    return keys


def _lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("it is not the name of an environment variable")
    return name


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name):  # it becomes part of file names, and of lists with commas
        raise ValueError("a name is up to 64 letters, digits and . _ + -, and starts with a letter or digit")
    return name


def _check_build(snippet: str) -> str:
    """Refuse any placeholder in `build` but {{here}}, and drop its last newlines."""
    for name in PLACEHOLDER.findall(snippet):
        if name in PLACEHOLDERS and name != "here":
            raise ValueError(f"one build serves every trial, so it has no {{{{{name}}}}}, only {{{{here}}}}")
    return snippet.rstrip("\n") if snippet.strip() else ""  # `x` and `|` with x are the same snippet


def _check_portable(path: str) -> str:
    if path and not re.fullmatch(r"/opt(/\w[\w.+@-]*)+/?", path, re.ASCII):
        raise ValueError("it must be a folder under /opt, such as /opt/mine, with no space, colon or comma")
    return path.rstrip("/")


def _check_read(glob: str) -> str:
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if glob.startswith(("/", "~", "!")) or ".." in parts or not set(parts) - {"*", "**"}:
        raise ValueError("it takes a glob for some files in a project, such as AGENTS.md or **/.mine/skills")
    return "/".join(parts)


def _require_idle_or_extends(schema: dict[str, Any]) -> None:
    schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]


_WITH_CONTEXT = _check_placeholders(*CONTEXT_PLACEHOLDERS)
Template = Annotated[Text, _check_placeholders()]
Regex = Annotated[str, _check_placeholders(MODEL_CUT), AfterValidator(_check_regex)]
_StatePath = Annotated[
    str,
    fields.require(
        re.compile(r"(?:~?/[\w.*@+-]|[\w.*])[\w./*@+ -]*(?<! )").fullmatch,
        '"{}" is no path. Write one such as /var/log/mine, ~/.mine, or .mine* for that name in any folder',
    ),
]
Keys = Annotated[tuple[str, ...], BeforeValidator(_parse_keys), fields.one_or_many(fields.SCALAR)]


class Pattern(Strict):
    match: Regex | None = Field(None, description="A multi-line regular expression over the visible screen.")
    last: int | None = Field(None, ge=1, description="Look only at the last N non-blank rows.")
    title: Regex | None = Field(None, description="A regular expression over the pane's title.")

    @model_validator(mode="before")
    @classmethod
    def _accept_plain_text(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("YAML reads [ … ] as a list. Put the pattern in single quotes")
        return {"match": value} if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [{"type": "string"}, handler(schema)]}

    @model_validator(mode="after")
    def _require_match_or_title(self) -> Self:
        if (self.match is None) == (self.title is None) or (self.title and self.last):
            raise ValueError("give match, perhaps with last, or else title")
        return self

    def bind(self, values: Mapping[str, str]) -> screen.Pattern:
        """Compile the pattern with these values for its placeholders."""
        regex = compile_pattern(self.match or self.title or "", values)
        return screen.Pattern(regex, self.last, self.title is not None)


class Error(Pattern):
    hint: Template = Field("", description="How to mend it.")
    fatal: bool = Field(False, description="End the run: every later task would meet it too.")


class Dialog(Pattern):
    keys: Keys = Field(min_length=1)


class Approval(Pattern):
    allow: Keys = Field(min_length=1, description="The keys for yes.")
    deny: Keys = Field(min_length=1, description="The keys for no.")
    command: Template | None = Field(None, description="Starts the agent with its questions switched on.")
    in_any_task: bool = Field(False, description="A project's settings can make it ask without that command.")


class Shell(Strict):
    tool: Text = Field("", description="The name of the tool that runs a command.")
    fence: Text = Field("", description="For an agent with no tools: the tag of a fenced block that it runs.")
    finish: Text = Field("", description="The command with which its model must end a turn.")


class Profile(Strict):
    model_config = ConfigDict(json_schema_extra=_require_idle_or_extends)

    extends: Text = Field("", description="A shipped profile's name, or a file, whose fields these replace.")
    name: Annotated[Text, AfterValidator(_check_name)] = Field(
        "", description="The agent's name in results. Default: the file's stem."
    )
    command: Template | None = Field(None, description="Starts the agent. Without it, the profile attaches.")
    runs_in: Annotated[Literal["container", "host"], BeforeValidator(_lowercase)] = "container"
    env: dict[Annotated[str, AfterValidator(_check_variable)], Annotated[Text, _WITH_CONTEXT]] = Field({})
    files: dict[Template, Annotated[Content, _WITH_CONTEXT] | None] = Field(
        {}, description="Files to place over the task's: by path, text, {from: PATH}, or null to remove one."
    )
    install: Text = Field("", description="A snippet that derives the agent's image, once.")
    portable: Annotated[Text, AfterValidator(_check_portable)] = Field(
        "", description="A folder under /opt with all that install makes, to mount into any task's image."
    )
    build: Annotated[Text, AfterValidator(_check_build)] = Field(
        "", description="A snippet that builds the agent, on the host in this file's folder."
    )
    mount: Texts = Field((), description="Host folders to mount read-only, each as SOURCE or SOURCE:/TARGET.")
    harness: Texts = Field(
        (), description="Globs for the agent's files, relative to this file. A !pattern leaves some out."
    )
    reads: OneOrMany[Annotated[Text, AfterValidator(_check_read)]] = Field(
        (), description="Globs for what the agent reads in a project, from its top. --config supplies those."
    )
    skills_dir: Text = Field("", description="Where it takes a Harbor task's skills, in the container.")
    mcp_file: Text = Field("", description="Its settings there, which get a Harbor task's MCP servers.")
    version: Text = Field("", description="The version of the agent that install gives.")
    api: Annotated[
        Literal["chat", "responses", "messages", "gemini", "ollama"] | None, BeforeValidator(_lowercase)
    ] = Field(None, description="The model API that the agent speaks, to check params before any trial.")
    one_model: bool = Field(
        False,
        description="Send its calls for any model that the profile does not name to the one under test.",
    )
    min_context: int = Field(0, ge=0, description="The shortest context that it can work in, in tokens.")
    shell: Shell = Field(Shell(), description="How the oracle has it run a command, if that is unusual.")
    process: Regex | None = Field(None, description="Matches the live agent's command line.")
    send: Annotated[Text, _check_placeholders("prompt")] = "{{prompt}}"
    submit: Keys = Field(("Enter",), min_length=1)
    resubmit: bool = Field(True, description="With input: repeat a submit that has shown no effect.")
    clear: Keys = Field(("BSpace",), min_length=1, description="Repeated until the input box is empty.")
    multiline: bool | None = Field(None, description="Whether it takes a newline in a bracketed paste.")
    idle: Pattern = Field(description="The agent takes input.")
    busy: Pattern | None = Field(None, description="It is working. Overrides idle.")
    input: Pattern | None = Field(None, description="One group: the text in the input box.")
    online: Pattern | None = Field(None, description="Must match before anything is sent.")
    done: Pattern | None = Field(None, description="A closing message, which ends the wait without settle.")
    summary: Pattern | None = Field(None, description="The text to show as the summary.")
    errors: Annotated[tuple[Error, ...], BeforeValidator(as_list)] = ()
    dialogs: Annotated[tuple[Dialog, ...], BeforeValidator(as_list)] = ()
    approval: Approval | None = Field(None, description="How the agent asks for permission.")
    labels: dict[str, Annotated[str, AfterValidator(_check_regex)]] = Field(
        {}, description="More failure labels."
    )
    volatile: OneOrMany[Annotated[str, AfterValidator(_check_volatile)]] = Field(
        (), description="Patterns for text in a request that differs between equal runs."
    )
    state: OneOrMany[_StatePath] = Field(
        (), description="Where the agent keeps its own logs and state, which a trial's diff leaves out."
    )
    reset: Template = Field("", description="Text that clears an attached agent's context.")
    interrupt: Keys = Field((), description="Keys that end its turn.")
    startup: Seconds = 60.0
    engage: Seconds = 45.0
    settle: Seconds = 1.5

    @property
    def commands(self) -> list[str]:
        return list(filter(None, (self.command, self.approval.command if self.approval else None)))

    @property
    def uses_gateway(self) -> bool:
        """Return whether a launch tells the agent the gateway's address."""
        return "url" in PLACEHOLDER.findall(self.start_text)

    @property
    def starts_in_cwd(self) -> bool:
        """Return whether the agent starts in our working directory, and not among its own `files`."""
        return self.runs_in == "host" and not self.files

    @property
    def has_approval_command(self) -> bool:
        """Return whether the agent asks for permission only when a special command starts it."""
        return bool(self.approval and self.approval.command)

    @property
    def asks_in_any_task(self) -> bool:
        """Return whether we answer its requests for permission in tasks with no `approve` too."""
        return bool(self.approval and (self.approval.in_any_task or not self.approval.command))

    def may_call(self, model: str) -> bool:
        """Return whether the agent may call a model other than the one under test."""
        word = rf"(?<![\w.-]){re.escape(model)}(?![\w.:/-])"
        return not self.one_model or bool(model and re.search(word, self.start_text))

    @property
    def adds_to_portable(self) -> bool:
        """Return whether it places or mounts something in the `portable` folder, which is read-only."""
        paths = [*self.files, *(entry.partition(":")[2] for entry in self.mount)]
        return any(f"{path}/".startswith(f"{self.portable}/") for path in paths)

    def for_task(self, *, approves: bool) -> Self:
        """Return the profile with its `approval.command` as the command, or with no `approval` if unused."""
        if approves and self.approval and self.approval.command:
            return self.model_copy(update={"command": self.approval.command})
        return self if approves or self.asks_in_any_task else self.model_copy(update={"approval": None})

    @property
    def start_text(self) -> str:
        """Return the text of its commands, variables and files, by which an agent can be told a path."""
        texts = [content for content in self.files.values() if isinstance(content, str)]
        return "\n".join([*self.commands, *self.env.values(), *texts])

    @property
    def state_patterns(self) -> list[str]:
        """List `state`, `portable`, and the hidden temporary folders that it names, as .gitignore lines."""
        named = re.findall(r"(?<![\w/}])(?:/var)?/tmp/\.\w[\w.-]*", "\n".join([self.start_text, *self.files]))
        paths = filter(None, [*self.state, self.portable, *named])
        return sorted({re.sub("^~", home, path) for path in paths for home in ("/root", "/home/*")})

    def find_conflicts(self) -> Iterator[tuple[str, str]]:
        """Yield each field that cannot work together with the others, and the cause."""
        if "prompt" not in PLACEHOLDER.findall(self.send):
            yield "send", "send must hold {{prompt}}."
        if self.input and self.input.bind({}).regex.groups != 1:
            yield "input", "input needs exactly one group, around the text in the box."
        for name in ("install", "mount"):
            if getattr(self, name) and (self.runs_in == "host" or not self.command):
                yield name, f"{name} needs a command that runs in the container."
        if self.portable and not self.install:
            yield "portable", "portable names the folder that install makes, and there is no install."
        if self.portable and self.adds_to_portable:
            yield "portable", f"{self.portable} is read-only, so files and mount can put nothing there."
        if self.approval and self.approval.command is not None and not self.approval.command.strip():
            yield "approval", "its command is empty. Write one, or remove it if the agent always asks."
        if self.build and not self.command:
            yield "build", "build needs a command, since an attached agent is never built."
        if self.build and not self.harness:
            yield "build", 'build needs "harness" to name its sources, or edits to them would go unseen.'
        if self.runs_in == "host" and any(path.startswith(("/", "~")) or ".." in path for path in self.files):
            yield "files", "on the host, files go into a folder of the trial's own, so give relative paths."
        if copied := copied_sources(self.files.items()):
            for path, source in copied:
                if ".." in path.split("/"):
                    yield "files", f'"{path}" in files leads out of its folder. Name the place without "..".'
                elif path in (".", "~", "/") and not source.is_folder:
                    yield "files", f'"{path}" in files is a folder. Add the name that the file is to have.'
            yield from (("files", f"in files, {clash}.") for clash in find_clashes(self.files))

    def rules(self, values: Mapping[str, str]) -> screen.ScreenRules:
        """Compile the rules for reading the agent's screen, with these values for the placeholders."""

        def bind(pattern: Pattern | None) -> screen.Pattern | None:
            return pattern.bind(values) if pattern else None

        asks = self.approval
        return screen.ScreenRules(
            idle=self.idle.bind(values),
            busy=bind(self.busy),
            input=bind(self.input),
            online=bind(self.online),
            done=bind(self.done),
            summary=bind(self.summary),
            errors=tuple(screen.Fault(e.bind(values), fill(e.hint, values), e.fatal) for e in self.errors),
            dialogs=tuple(screen.Dialog(dialog.bind(values), dialog.keys) for dialog in self.dialogs),
            approval=screen.Approval(asks.bind(values), asks.allow, asks.deny) if asks else None,
            submit=self.submit,
            resubmit=self.resubmit,
            clear=self.clear,
            interrupt=self.interrupt,
            multiline=self.multiline,
            startup=self.startup,
            engage=self.engage,
            settle=self.settle,
        )


_PATTERNS = ("process", "idle", "busy", "input", "online", "done", "summary", "errors", "dialogs", "labels")
KINDS = (
    dict.fromkeys((*_PATTERNS, "volatile"), TextKind.PATTERN)
    | dict.fromkeys(("send", "reset", "files", "env"), TextKind.PROSE)
    | {"install": TextKind.SNIPPET, "build": TextKind.SNIPPET, "command": TextKind.COMMAND}
    | {"approval": TextKind.PATTERN, "approval.command": TextKind.COMMAND}
)
