"""Analyses shell snippets without running them: finds their mistakes, and fills their placeholders."""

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
_TEST_COMMANDS = {"test", "[", "!", "grep", "egrep", "cmp", "diff"}
_VERBATIM = "<<"  # in a here-document whose word is quoted
_OPENERS = {"then", "do", "else", "{"}
_ENDS_A_BODY = {"fi", "else", "elif", "esac", "}", ")", ";;"}
# Stands between the snippets of a batch. It is a comment, or a syntax error if one has left a quote open.
_FENCE = "\n# ' ;; \" ;; ` ;;\n"


class _UnclosedHeredoc(Exception):
    """A here-document lacks the line that ends it. The message is that line's word."""


def _find_word_end(text: str, at: int) -> int:
    """Return the offset at which the shell word at `at` ends, with its quotes and substitutions."""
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


def _tokenize(text: str) -> Iterator[str]:
    """Yield a script's words and operators, without its comments and here-documents."""
    at = 0
    heredocs: list[tuple[str, bool]] = []
    while at < len(text):
        match = _TOKEN.match(text, at)
        if not match:
            start = at
            at = max(_find_word_end(text, start), start + 1)
            yield text[start:at]
            continue
        at = match.end()
        if match["heredoc"]:
            heredocs.append((re.sub(r"""['"\\]""", "", match["word"]), bool(match["dash"])))
        elif match["operator"]:
            yield match["operator"]
        while match[0] == "\n" and heredocs:
            word, dash = heredocs.pop(0)
            indent = "\t*" if dash else ""
            end = re.compile(f"^{indent}{re.escape(word)}$", re.MULTILINE).search(text, at)
            if not end:
                raise _UnclosedHeredoc(word)
            at = end.end()


def _split_statements(text: str) -> list[list[str]]:
    """Return the tokens of each statement. Commands that are joined by &&, || or | are one."""
    statements: list[list[str]] = [[]]
    for token in _tokenize(text):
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
    """Return whether `sh -e` goes on after a failed test in this statement, as in `! a` or `test a && b`."""
    if "||" in words or words[-1] == "&":
        return False
    if "&&" in words[:-1]:
        return words[len(words) - words[:-1][::-1].index("&&") - 1] in _TEST_COMMANDS
    return words[0] == "!"


def find_flaw(snippet: str, *, is_check: bool) -> str | None:
    """Describe a mistake in a snippet that `sh -n` would accept, such as a check that can never fail."""
    if is_check and all(line.strip()[:1] in ("", "#") for line in snippet.split("\n")):
        return "it checks nothing. Write a command that fails when the work is wrong."
    if "<<" not in snippet and "\xa0" not in snippet and not (is_check and re.search(r"&&|!|\[\[", snippet)):
        return None
    try:
        statements = _split_statements(snippet + "\n")
    except _UnclosedHeredoc as error:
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
    """Return the shell's error for each of the first `most` snippets that it cannot parse.

    All are parsed by one process, and only a batch with an error is split.
    """
    if not (snippets and most):
        return {}
    if len(snippets) == 1:
        error = _ask_shell_for_error(snippets[0])
        return {snippets[0]: error} if error else {}
    if not _ask_shell_for_error("".join(f"{{ :\n{snippet}\n{_FENCE}}}\n" for snippet in snippets)):
        return {}
    half = len(snippets) // 2
    first = find_syntax_errors(snippets[:half], most)
    return first | find_syntax_errors(snippets[half:], most - len(first))


def _ask_shell_for_error(script: str) -> str | None:
    """Parse a script with `sh -n`, and return its first syntax error, if it has one."""
    shell = shutil.which("dash") or "/bin/sh"
    command = [shell, "-c", f'ulimit -t {_MAX_CPU_SECONDS}; exec "$0" -n', shell]
    done = subprocess.run(command, input=script.encode(errors="replace"), capture_output=True, check=False)
    if -done.returncode in (signal.SIGKILL, signal.SIGXCPU):
        cause = f"the snippets take the shell over {_MAX_CPU_SECONDS} s of CPU time to parse."
        raise UsageError(f"{cause} Shorten them.")
    if done.returncode == 0:
        return None
    first = done.stderr.decode(errors="replace").partition("\n")[0]
    error = re.sub(r"^\S+: (?:line )?(\d+):", r"its line \1:", first)
    return error or "a command too long or too deeply nested"


def fill_snippet(snippet: str, values: Mapping[str, str]) -> str:
    """Replace each {{name}} so that the shell takes its value as text, whatever quotes it stands in.

    The snippet must be run with the values as its variables.
    """

    def value_at(match: re.Match[str]) -> str:
        name = match[1]
        if name not in values:
            return match[0]
        if quote(values[name]) == values[name]:
            return values[name]
        quoting = _find_open_quote(snippet[: match.start()])
        if quoting == _VERBATIM:
            return values[name]
        return {'"': f"${{{name}}}", "'": f"""'"${{{name}}}"'"""}.get(quoting, f'"${{{name}}}"')

    return PLACEHOLDER.sub(value_at, snippet)


def _find_open_quote(text: str) -> str:
    """Return the quote that is open at the end of a script's beginning. A here-document counts as one."""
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
            typed = heredocs.pop(0)
            word = re.sub(r"""['"\\]""", "", typed)
            if not (end := re.compile(rf"^\t*{re.escape(word)}(?=\n)", re.MULTILINE).search(text, at)):
                return '"' if word == typed else _VERBATIM
            at = end.end()
        at += 1
    return closers[-1] if closers else ""
