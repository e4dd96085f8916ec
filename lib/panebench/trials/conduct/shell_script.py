"""Splits the shell code that an agent ran into pipelines, and says what each runs and writes. Pure.

This is no shell. It knows quotes, operators and here-documents, which is enough to tell a command from text
that is only printed or written. It does not know which branch of an `if` or an `&&` was taken.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile

_QUOTED_HEREDOC = r"""\$\(cat[ ]<<-?[ ]?['"]?(?P<end>\w+)['"]?\n.*?\n[ \t]*(?P=end)\s*\)"""
_TOKEN = re.compile(
    rf"""(?P<space>(?:[ \t\r]|\\\n)+|\#[^\n]*)
    | (?P<redirect>\d*(?:<<<|<<-?|[<>]&|>>|>\||[<>])|&>>?)
    | (?P<pipe>\|(?!\|)&?)
    | (?P<separator>&&|\|\||[;&\n()`])
    | (?P<word>(?:\$\(\([^()\n]*\)\)|\$'(?:[^'\\]|\\.)*+'|[^\s;&|<>()`'"\\]|\\[^\n]|'[^']*'
        |"(?:{_QUOTED_HEREDOC}|[^"\\]|\\.)*+")++|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*+)["]""", re.DOTALL)
_ESCAPED = re.compile(r'\\([\\"$`])')
_SUBSTITUTION = re.compile(r"(?<!\\)(?:\$\((.*)\)|`([^`]*)`)", re.DOTALL)
# What may stand before the program: the shell's keywords, variables, and programs that start another.
_LEAD = re.compile(
    r"if|then|elif|else|do|while|until|[!{]|\w+=.*"
    r"|time|exec|env|sudo|nohup|nice|timeout|command|setsid|stdbuf|xargs",
    re.DOTALL,
)
_LEAD_ARGUMENT = re.compile(r"-.*|[\d.]+[smh]?|[A-Z]+")  # an option, a number or a signal
_TAKES_A_VALUE = ("-u", "-g", "-C", "-d", "-I")  # options of those programs
_INTERPRETER = re.compile(r"(?:.*/)?(?:python[\d.]*|node|perl|ruby)")
_SHELL = re.compile(r"(?:ba|da|z|k)?sh")
_PRINTS = ("echo", "printf")
_COPIES_INPUT = ("cat", "tee", "apply_patch", "patch")
_WRITES_ITS_ARGUMENTS = ("rm", "unlink", "touch", "tee", "truncate", "chmod")
_WRITES_ITS_LAST = ("cp", "ln", "install")
_ONLY_READS = re.compile(
    r"""(?:cat|ls|pwd|cd|echo|printf|[ef]?grep|rg|head|tail|wc|diff|cmp|stat|file|which|type|test|\[\[?|true
    |false|:|sleep|nl|cut|tr|du|tree|date|export|set|exit|fi|done|esac|for|\}|jq|sha256sum|md5sum|readlink
    |mkdir|rmdir  # a folder counts only by its files
    |git\ (?:status|diff|log|show|add|commit|push|fetch|branch|tag|rev-parse|ls-files|grep|blame|remote)
    |sed\ -n(?!.*\ -i)|sort(?!.*\ -o)|find(?!.*\ -(?:delete|exec|ok|fprint)))(?:\ |$)|$""",
    re.VERBOSE | re.DOTALL,
)
_PATCHED = re.compile(r"^(?:\*\*\* (?:\w+ File|Move to): |\+\+\+ (?:b/)?)(\S+)", re.MULTILINE)
_MAX_DEPTH = 5  # of shells within shells
_CONTEXT = 3  # a pattern may reach into so many following pipelines, as `make && make test` does

Text = tuple[str, bool]  # what a pattern is searched in, and whether a match must begin at its start


@dataclass(frozen=True)
class Pipeline:
    source: str  # for messages
    texts: tuple[Text, ...]
    written: tuple[str, ...] = ()  # paths that it writes, as it names them
    may_write: bool = False  # others too
    line: str = ""  # with its operators and the next pipelines, for a pattern that spans commands
    is_code: bool = False  # it stands for a program in another language, which may only name a command


@dataclass
class _Command:
    """A simple command, with each of its parts as it was written."""

    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)  # each operator, with the word after it
    input: str = ""  # its here-documents
    ending: str = ""  # the operator that follows it

    @cached_property
    def start(self) -> int:
        """The number of words that stand before the program."""
        for at, word in enumerate(self.words):
            is_argument = at and (_LEAD_ARGUMENT.fullmatch(word) or self.words[at - 1] in _TAKES_A_VALUE)
            only_looks_up = word == "command" and self.words[at + 1 : at + 2] in (["-v"], ["-V"])
            if only_looks_up or not (_LEAD.fullmatch(word) or is_argument):
                return at
        return len(self.words)

    @cached_property
    def argv(self) -> list[str]:
        """The program, by its last name, and its arguments, without quotes and without git's own options."""
        words = list(map(_unquote, self.words[self.start :]))
        words[:1] = map(posixpath.basename, words[:1])
        while words[:1] == ["git"] and len(words) > 2 and words[1].startswith("-"):
            del words[1 : 3 if words[1] in ("-c", "-C") else 2]
        return words

    @property
    def program(self) -> str:
        return "".join(self.argv[:1])


def fill_variables(script: str, values: Mapping[str, str]) -> str:
    """Write the values of `vary` into a task's snippet, as an agent would have typed them."""
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: values.get(name[1] or name[2], name[0]), script)


def split_script(script: str, depth: int = 0) -> list[Pipeline]:
    """List a script's pipelines in order. Those of an inner shell come before the one that starts it."""
    groups: list[list[_Command]] = [[]]
    for command in _split_commands(script):
        groups[-1].append(command)
        if command.ending not in ("|", "|&"):
            groups.append([])
    groups = [group for group in groups if group]
    lines = [" ".join(f"{_searched(one, group)} {one.ending}" for one in group) for group in groups]
    pipelines = []
    for at, group in enumerate(groups):
        for inner in _inner_scripts(group) if depth < _MAX_DEPTH else ():
            pipelines += split_script(inner, depth + 1)
        line = " ".join(lines[at : at + 1 + _CONTEXT]).replace(" \n ", "\n").strip()
        texts = [text for command in group for text in _command_texts(command, group)]
        effects = [_find_writes(command, is_split=depth < _MAX_DEPTH) for command in group]
        source = " | ".join(_as_written(command) for command in group)
        written = tuple(path for paths, _ in effects for path in paths)
        for code in filter(None, map(_other_code, group)):
            pipelines.append(Pipeline(source, code_texts(code), is_code=True))
        pipelines.append(Pipeline(source, tuple(texts), written, any(more for _, more in effects), line))
    return pipelines


def code_texts(code: str) -> tuple[Text, ...]:
    """Return the texts of code that is no shell. `^` must also find a command that stands in its quotes."""
    quoted = [(part, True) for quote in "'\"`" for part in code.split(quote)[1:]]
    return ((code, False), *quoted) if code else ()


def _split_commands(script: str) -> list[_Command]:
    """List the simple commands of a script, without its comments."""
    commands, at, operator = [_Command()], 0, ""
    awaited: list[tuple[_Command, str]] = []  # here-documents, which begin on the next line
    while token := _TOKEN.match(script, at):
        at, command = token.end(), commands[-1]
        if token["word"] and operator:
            command.redirects.append((operator, token[0]))
            if operator.endswith(("<<", "<<-")) and not operator.endswith("<<<"):
                awaited.append((command, _unquote(token[0])))
            operator = ""
        elif token["word"]:
            command.words.append(token[0])
        elif token["redirect"]:
            operator = token[0]
        elif not token["space"]:
            command.ending, operator = token[0], ""
            commands.append(_Command())
        while token[0] == "\n" and awaited:
            reader, word = awaited.pop(0)
            end = re.compile(rf"^\t*{re.escape(word)}\r?$|\Z", re.MULTILINE).search(script, at)
            assert end
            reader.input, at = reader.input + script[at : end.start()], end.end()
    return [command for command in commands if command.words or command.redirects]


def _unquote(word: str) -> str:
    """Return a word without its quotes and backslashes. (`shlex` takes quadratic time on a long one.)"""
    return _QUOTED.sub(lambda part: part[1] or part[2] or _ESCAPED.sub(r"\1", part[3] or ""), word)


def _as_written(command: _Command) -> str:
    return " ".join([*command.words, *(_format_redirect(*one) for one in command.redirects)])


def _format_redirect(operator: str, word: str) -> str:
    return f"{operator}{word}" if operator.endswith("&") else f"{operator} {word}"


def _only_stores(command: _Command, group: Sequence[_Command]) -> bool:
    """Return whether the command's text is only printed or stored, and no program of its pipeline gets it."""
    later = group[next(at for at, one in enumerate(group) if one is command) + 1 :]
    is_message = command.argv[:2] == ["git", "commit"]
    is_text = is_message or command.program in _PRINTS or _copies_input(command)
    return is_text and all(map(_copies_input, later))


def _copies_input(command: _Command) -> bool:
    return command.program in _COPIES_INPUT or command.argv[:2] == ["git", "apply"]


def _searched(command: _Command, group: Sequence[_Command]) -> str:
    """Return the command without its data, on one line unless a shell gets it, since `^` matches at each."""
    text = _without_data(command, group)
    return text if any(_SHELL.fullmatch(one.program) for one in group[1:]) else text.replace("\n", " ")


def _without_data(command: _Command, group: Sequence[_Command]) -> str:
    """Return the command as it was written, less what it only prints or stores, and a commit's message."""
    if not _only_stores(command, group):
        if code := _given_code(command):
            words = [word for word in command.words if _unquote(word) != code]
            return _as_written(_Command(words, command.redirects))
        return f"{_as_written(command)}\n{command.input}".strip()
    words = command.words
    if command.program in _PRINTS:
        words = words[: command.start + 1]
    elif command.program == "git":
        is_flag = [bool(re.fullmatch(r"-\w*m|--message", word)) for word in ("", *words)]
        words = [word for word, follows_flag in zip(words, is_flag, strict=False) if not follows_flag]
        words = [re.sub(r"""^(-\w*m|--message=)['"].*""", r"\1", word, flags=re.DOTALL) for word in words]
    elif command.program == "apply_patch":
        words = words[:1]
    return _as_written(_Command(words, command.redirects))


def _command_texts(command: _Command, group: Sequence[_Command]) -> Iterator[Text]:
    """Yield the command as it was written, and from its program on without quotes, so that `^` finds it."""
    plain = _as_written(_Command(command.argv, command.redirects))
    from_program = _as_written(_Command(command.words[command.start :]))
    yield _searched(command, group), False
    has_data = _only_stores(command, group) or bool(_given_code(command))
    for text in (plain, from_program, _as_written(command)):
        yield text.replace("\n", " "), has_data
    for at in range(1, command.start):
        if _LEAD.fullmatch(command.words[at]):  # such as the `sudo` of `if sudo make`
            yield " ".join(command.words[at:]), True


def _given_code(command: _Command) -> str:
    """Return the code that the command is given. A shell's or an interpreter's is listed apart."""
    if command.program == "sed":
        return next((word for word in command.argv[1:] if not word.startswith("-")), "")
    return _shell_code(command) or _other_code(command)


def _other_code(command: _Command) -> str:
    """Return the program that the command gives to Python or its like, as an argument or as input."""
    argv = command.argv
    at = next((at for at, word in enumerate(argv) if _INTERPRETER.fullmatch(word)), None)
    if at is None or command.program in (*_PRINTS, *_COPIES_INPUT):
        return ""
    for flag, value in pairwise(argv[at + 1 :]):
        if re.fullmatch(r"-\w*[ce]", flag):
            return value
        if not flag.startswith("-"):
            break
    return command.input


def _shell_code(command: _Command) -> str:
    """Return the code that the command gives to a shell of its own, if it does."""
    program, *arguments = command.argv or [""]
    if program == "eval":
        return " ".join(arguments)
    if not _SHELL.fullmatch(program):
        return ""
    flags = [at for at, word in enumerate(arguments[:-1]) if re.fullmatch(r"-\w*c\w*", word)]
    return arguments[flags[0] + 1] if flags else command.input


def _inner_scripts(group: Sequence[_Command]) -> Iterator[str]:
    """Yield the code that a pipeline has others run: by `sh -c`, `find -exec`, or `$(…)` in double quotes."""
    for command in group:
        if code := _shell_code(command):
            yield code
            continue
        for at, word in enumerate(command.words):
            if command.program == "find" and word in ("-exec", "-execdir"):
                yield " ".join(
                    takewhile(lambda one: _unquote(one) not in (";", "+"), command.words[at + 1 :])
                )
            if word.partition("=")[2].startswith('"') or word.startswith('"'):
                yield from (one or other for one, other in _SUBSTITUTION.findall(word))


def _find_writes(command: _Command, *, is_split: bool) -> tuple[list[str], bool]:
    """Return the paths that a command surely writes, and whether it may write others."""
    argv, program = command.argv, command.program
    operands = [word for word in argv[1:] if not word.startswith("-")]
    paths = [_unquote(word) for sign, word in command.redirects if ">" in sign and not sign.endswith("&")]
    is_known = bool(_ONLY_READS.match(" ".join(argv)) or (is_split and _shell_code(command)))
    if program in _WRITES_ITS_ARGUMENTS:
        paths, is_known = paths + operands, "xargs" not in command.words
    elif program in _WRITES_ITS_LAST:
        paths += operands[-1:]
    elif program == "mv" or argv[:2] in (["git", "mv"], ["git", "rm"]):
        paths += operands
    elif program in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in argv):
        paths += operands[1:]
    elif program in ("patch", "apply_patch") or argv[:2] == ["git", "apply"]:
        paths += _PATCHED.findall("\n".join([*argv, command.input]))
    return paths, not is_known or any(re.search(r"[$*?\[{~]|^\.*/?$", path) for path in paths)
