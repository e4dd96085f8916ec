"""An agent's profile: how to start it, what it reads, and how to read its screen."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from panebench.agents.profile_fields import (
    WITH_CONTEXT,
    Approval,
    Dialog,
    Error,
    Keys,
    Pattern,
    Regex,
    Shell,
    StatePath,
    Template,
    check_build,
    check_name,
    check_placeholders,
    check_portable,
    check_read,
    check_regex,
    check_variable,
    check_volatile,
    lowercase,
)
from panebench.specs.fields import PLACEHOLDER, OneOrMany, Seconds, Strict, Text, Texts, as_list, fill
from panebench.specs.files import Content, copied_sources, find_clashes
from panebench.specs.yaml_validation import TextKind
from panebench.terminal import screen


def _require_idle_or_extends(schema: dict[str, Any]) -> None:
    schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]


class Profile(Strict):
    model_config = ConfigDict(json_schema_extra=_require_idle_or_extends)

    extends: Text = Field("", description="A shipped profile's name, or a file, whose fields these replace.")
    name: Annotated[Text, AfterValidator(check_name)] = Field(
        "", description="The agent's name in results. Default: the file's stem."
    )
    command: Template | None = Field(None, description="Starts the agent. Without it, the profile attaches.")
    runs_in: Annotated[Literal["container", "host"], BeforeValidator(lowercase)] = "container"
    env: dict[Annotated[str, AfterValidator(check_variable)], Annotated[Text, WITH_CONTEXT]] = Field({})
    files: dict[Template, Annotated[Content, WITH_CONTEXT] | None] = Field(
        {}, description="Files to place over the task's: by path, text, {from: PATH}, or null to remove one."
    )
    install: Text = Field("", description="A snippet that derives the agent's image, once.")
    portable: Annotated[Text, AfterValidator(check_portable)] = Field(
        "", description="A folder under /opt with all that install makes, to mount into any task's image."
    )
    build: Annotated[Text, AfterValidator(check_build)] = Field(
        "", description="A snippet that builds the agent, on the host in this file's folder."
    )
    mount: Texts = Field((), description="Host folders to mount read-only, each as SOURCE or SOURCE:/TARGET.")
    harness: Texts = Field(
        (), description="Globs for the agent's files, relative to this file. A !pattern leaves some out."
    )
    # The shipped profiles leave out what an agent reads but is part of the project's code, so that a task
    # keeps its own: .gitignore, the .env at the top, the README and manifests.
    reads: OneOrMany[Annotated[Text, AfterValidator(check_read)]] = Field(
        (), description="Globs for what the agent reads in a project, from its top. --config supplies those."
    )
    skills_dir: Text = Field("", description="Where it takes a Harbor task's skills, in the container.")
    mcp_file: Text = Field("", description="Its settings there, which get a Harbor task's MCP servers.")
    version: Text = Field("", description="The version of the agent that install gives.")
    api: Annotated[
        Literal["chat", "responses", "messages", "gemini", "ollama"] | None, BeforeValidator(lowercase)
    ] = Field(None, description="The model API that the agent speaks, to check params before any trial.")
    one_model: bool = Field(
        False,
        description="Send its calls for any model that the profile does not name to the one under test.",
    )
    min_context: int = Field(0, ge=0, description="The shortest context that it can work in, in tokens.")
    shell: Shell = Field(Shell(), description="How the oracle has it run a command, if that is unusual.")
    process: Regex | None = Field(None, description="Matches the live agent's command line.")
    send: Annotated[Text, check_placeholders("prompt")] = "{{prompt}}"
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
    labels: dict[str, Annotated[str, AfterValidator(check_regex)]] = Field(
        {}, description="More failure labels."
    )
    volatile: OneOrMany[Annotated[str, AfterValidator(check_volatile)]] = Field(
        (), description="Patterns for text in a request that differs between equal runs."
    )
    state: OneOrMany[StatePath] = Field(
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
