"""Reads shell snippets without running them: those that cannot work as meant, and where a value stands."""

import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from shlex import quote

from panebench.errors import UsageError
from panebench.specs.fields import PLACEHOLDER

_TOKEN = re.compile(
    r"""(?P<skip>[ \t]+|\\\n|\#[^\n]*)
      | (?P<heredoc><<(?P<dash>-?)[ \t]*(?P<word>(?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+))
      | (?P<operator>&&|\|\||;;|[;&|()\n])""",
    re.VERBOSE,
)
_MAX_CPU_SECONDS = 4
_WORD_END = set(" \t\n;&|()")
_CHECKS = {"test", "[", "!", "grep", "egrep", "cmp", "diff"}
_VERBATIM = "<<"  # in a here-document whose word is quoted
_OPENERS = {"then", "do", "else", "{"}
_ENDS_A_BODY = {"fi", "else", "elif", "esac", "}", ")", ";;"}
# A comment, unless the snippet before it left a quote open: then it is a syntax error.
_FENCE = "\n# ' ;; \" ;; ` ;;\n"


class _Unclosed(Exception):
    pass


def _word_end(text: str, at: int) -> int:
    """Where the word at `at` ends, with its quotes and substitutions."""
    closers: list[str] = []
    while at < len(text):
        char, inside = text[at], closers[-1] if closers else ""
        if char == inside:
            closers.pop()
        elif inside == "'":
            pass
        elif char == "\\":
            at += 1
        elif text.startswith(("$(", "${"), at):
            at += 1
            closers.append(")" if text[at] == "(" else "}")
        elif char in '"`' or (char == "'" and inside != '"'):
            closers.append(char)
        elif char == "(" and inside == ")":
            closers.append(")")
        elif not closers and text.startswith((">&", "<&"), at):
            at += 1
        elif not closers and (char in _WORD_END or text.startswith("<<", at)):
            break
        at += 1
    return at


def _tokens(text: str) -> Iterator[str]:
    at = 0
    heredocs: list[tuple[str, bool]] = []
    while at < len(text):
        match = _TOKEN.match(text, at)
        if not match:
            start, at = at, max(_word_end(text, at), at + 1)
            yield text[start:at]
            continue
        at = match.end()
        if match["heredoc"]:
            heredocs.append((re.sub(r"""['"\\]""", "", match["word"]), bool(match["dash"])))
        elif match["operator"]:
            yield match["operator"]
        while match[0] == "\n" and heredocs:
            word, dash = heredocs.pop(0)
            end = re.compile("^" + "\t*" * dash + re.escape(word) + "$", re.MULTILINE).search(text, at)
            if not end:
                raise _Unclosed(word)
            at = end.end()


def _statements(text: str) -> list[list[str]]:
    statements: list[list[str]] = [[]]
    for token in _tokens(text):
        current = statements[-1]
        if token == "\n" and current and current[-1] in ("&&", "||", "|"):
            continue
        if token in (";", "\n"):
            statements.append([])
        elif token in (")", ";;") or (token in _OPENERS and not current):
            statements += [[token], []]
        else:
            current.append(token)
    return [statement for statement in statements if statement]


def _is_ignored_by_errexit(words: list[str]) -> bool:
    if "||" in words or words[-1] == "&":
        return False
    if "&&" in words[:-1]:
        return words[len(words) - words[:-1][::-1].index("&&") - 1] in _CHECKS
    return words[0] == "!"


def find_flaw(snippet: str, *, is_check: bool) -> str | None:
    """What is wrong with a snippet that `sh -n` would accept."""
    if is_check and not any(
        line.strip() and not line.strip().startswith("#") for line in snippet.split("\n")
    ):
        return "it checks nothing. Write a command that fails when the work is wrong."
    if "<<" not in snippet and "\xa0" not in snippet and not (is_check and re.search(r"&&|!|\[\[", snippet)):
        return None
    try:
        statements = _statements(snippet + "\n")
    except _Unclosed as error:
        return f"its here-document never ends. Put {error} on a line of its own, indented like the command."
    if any("\xa0" in word and not re.search("['\"]", word) for words in statements for word in words):
        return "a no-break space (U+00A0) is no space to the shell. Type it again as a plain space."
    if not is_check:
        return None
    in_condition = False
    for words, following in zip(statements, [*statements[1:], ["}"]], strict=True):
        if "[[" in words[:2]:
            return "snippets run under POSIX sh, which has no [[. Use [ or test."
        if words[0] in ("if", "elif", "while", "until", "then", "do"):
            in_condition = words[0] not in ("then", "do")
        is_used = following[0] in _ENDS_A_BODY or any("$?" in word for word in following)
        if not in_condition and not is_used and _is_ignored_by_errexit(words):
            return (
                f"sh -e goes on when `{' '.join(words)[:60]}` fails, so this check is ignored. "
                "Make verify a list with one check in each item, or add || exit 1."
            )
    return None


def find_syntax_errors(snippets: Sequence[str], most: int = 1) -> dict[str, str]:
    """The shell's complaints about the first `most` that it cannot parse. A sound suite costs one process."""
    if not (snippets and most):
        return {}
    if len(snippets) == 1:
        complaint = _parse(snippets[0])
        return {snippets[0]: complaint} if complaint else {}
    if not _parse("".join(f"{{ :\n{snippet}\n{_FENCE}}}\n" for snippet in snippets)):
        return {}
    half = len(snippets) // 2
    first = find_syntax_errors(snippets[:half], most)
    return first | find_syntax_errors(snippets[half:], most - len(first))


def _parse(script: str) -> str | None:
    shell = shutil.which("dash") or "/bin/sh"
    command = [shell, "-c", f'ulimit -t {_MAX_CPU_SECONDS}; exec "$0" -n', shell]
    done = subprocess.run(command, input=script.encode(errors="replace"), capture_output=True, check=False)
    if -done.returncode in (signal.SIGKILL, signal.SIGXCPU):
        raise UsageError(
            f"the snippets take the shell over {_MAX_CPU_SECONDS} s of CPU time to parse. Shorten them."
        )
    if done.returncode == 0:
        return None
    first = done.stderr.decode(errors="replace").partition("\n")[0]
    return (
        re.sub(r"^\S+: (?:line )?(\d+):", r"its line \1:", first) or "a command too long or too deeply nested"
    )


def filled_snippet(snippet: str, values: Mapping[str, str]) -> str:
    """The snippet with each {{name}} giving its value as text. It runs with the values as its variables."""

    def value_at(match: re.Match[str]) -> str:
        name = match[1]
        if name not in values:
            return match[0]
        if quote(values[name]) == values[name]:
            return values[name]
        quoting = _quoting_after(snippet[: match.start()])
        if quoting == _VERBATIM:
            return values[name]
        return {'"': f"${{{name}}}", "'": f"""'"${{{name}}}"'"""}.get(quoting, f'"${{{name}}}"')

    return PLACEHOLDER.sub(value_at, snippet)


def _quoting_after(text: str) -> str:
    """The quote that is open at the end of the text. A here-document counts as one."""
    closers: list[str] = []
    heredocs: list[str] = []
    at = 0
    while at < len(text):
        char, inside = text[at], closers[-1] if closers else ""
        token = None if inside in ("'", '"') else _TOKEN.match(text, at)
        if char == inside:
            closers.pop()
        elif inside == "'":
            pass
        elif char == "\\":
            at += 1
        elif text.startswith("$(", at):
            at += 1
            closers.append(")")
        elif char in '"`' or (inside != '"' and char in "'("):
            closers.append(")" if char == "(" else char)
        elif token and (token["heredoc"] or (char == "#" and text[at - 1 : at] in ("", *_WORD_END))):
            heredocs += [token["word"]] if token["heredoc"] else []
            at = token.end() - 1
        while token and char == "\n" and heredocs:
            word = re.sub(r"""['"\\]""", "", typed := heredocs.pop(0))
            if not (end := re.compile(rf"^\t*{re.escape(word)}(?=\n)", re.MULTILINE).search(text, at)):
                return '"' if word == typed else _VERBATIM
            at = end.end()
        at += 1
    return closers[-1] if closers else ""
