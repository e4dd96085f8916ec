"""Works out from a commit's files what a prompt must give, and what it must not.

It goes by patterns that most languages share, and parses none.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from panebench.history.commits import Commit, History, is_code
from panebench.specs.repo import is_test_file
from panebench.text import one_line

_MAX_CHARACTERS = 500_000  # a larger file is generated
_NO_SOURCE = re.compile(r"(.*/)?(\..*|[^/]*[.-]lock(\.\w+)?|go\.sum)")  # settings of tools, and lock files
_HAS_HASH_COMMENTS = re.compile(r".*\.(pyi?|rb|sh|bash|pl|r|exs?|toml|ya?ml|cfg|ini|po)", re.IGNORECASE)
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`"""
_LONG_STRING = r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\''''
_HASH_COMMENT = re.compile(rf"(?:\A|(?<=:\n))\s*r?(?:{_LONG_STRING})|({_LONG_STRING}|{_STRING})|(?<!\S)#.*")
_SLASH_COMMENT = re.compile(rf"({_STRING})|(?<![\\:])//.*|(?<!\S)/\*(?s:.*?)\*/")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[-+#\d.]*[a-z]|\\[nt]|\$\w+")
_TOKEN = re.compile(r"\w+|[^\w\s`]")
_QUOTED_TOKENS = 4  # so many tokens of a line in a row are a quotation
_MODIFIERS = r"(?:(?:export|default|pub|public|static|async|readonly|abstract|get|set) )*"
_DEFINITIONS = [
    re.compile(rf"(?m)^{pattern}")
    for pattern in (
        rf"[ \t]*{_MODIFIERS}(?:def|class|function\*?|fn|func(?: \([^()]*\))?|interface|enum|struct) (\w+)",
        rf"{_MODIFIERS}(?:(?:const|let|var|type) |(?:\w+\.)+)?(\w+)(?=(?:: [^=\n]+)? ?=[^=])",  # at top level
        r"[ \t]+(?:self|this)\.(\w+)(?=(?:: [^=\n]+)? = )",
        rf"[ \t]+{_MODIFIERS}(?!(?:if|for|while|switch|catch|function)\b)(\w+)(?=\([^()\n]*\)[^()\n=]*\{{$)",
    )
]
_PARAMETERS = re.compile(
    r"(?:(?: = (?:async )?(function ?\w*)?)?(?:<[^()\n]*>|\[[^()\n]*\])?"
    r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    r"(?: -> [^:{\n]+|: [^{=\n]+(?= \{| =>))?(?= ?(?:[:{;]|=>|\w))|(?= =))?"
)


def without_comments(path: str, text: str) -> str:
    """Return a file's code with no comment or docstring. Each line keeps its number."""
    pattern = _HASH_COMMENT if _HAS_HASH_COMMENTS.fullmatch(path) else _SLASH_COMMENT
    return pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


@dataclass(frozen=True)
class Versions:
    """Some files before and after a commit, by path, without their comments."""

    before: Mapping[str, str]
    after: Mapping[str, str]

    @cached_property
    def old_text(self) -> str:
        return "\n".join(self.before.values())

    @cached_property
    def added_lines(self) -> list[str]:
        """The lines that none of the files had before, stripped."""
        old = {"", *map(str.strip, self.old_text.split("\n"))}
        lines = (line.strip() for text in self.after.values() for line in text.split("\n"))
        return [line for line in lines if line not in old]

    @cached_property
    def added_text(self) -> str:
        return "\n".join(self.added_lines)


@dataclass(frozen=True)
class Change:
    """What a commit did to the code, which is the fix, and to the tests, which are hidden."""

    code: Versions
    tests: Versions

    @staticmethod
    def of(history: History, commit: Commit) -> "Change":
        files = (history.read_files(one, commit.paths) for one in (commit.parents[0], commit.hash))
        return Change.between(*files)

    @staticmethod
    def between(before: Mapping[str, str], after: Mapping[str, str]) -> "Change":
        """Return the change between two versions of the files that differ."""
        sides = [
            {
                path: without_comments(path, text)
                for path, text in files.items()
                if len(text) <= _MAX_CHARACTERS and not _NO_SOURCE.fullmatch(path)
            }
            for files in (before, after)
        ]
        code, tests = (
            Versions(*({path: text for path, text in side.items() if fits(path)} for side in sides))
            for fits in (is_code, is_test_file)
        )
        return Change(code, tests)

    @cached_property
    def signatures(self) -> dict[str, str]:
        """Map each definition that the tests need, and that is new or has a new parameter, to its file."""
        old: dict[str, set[str]] = {}
        for name, signature in _find_definitions(self.code.old_text):
            old.setdefault(name, set()).update(_words(signature))
        used = _words(self.tests.added_text)
        found = {}
        for path, text in self.code.after.items():
            known = {signature for _, signature in _find_definitions(self.code.before.get(path, ""))}
            for name, signature in _find_definitions(text):
                is_new = name not in old and name in used
                parameters = set(re.findall(r"[(,] ?\*{0,2}(\w+)", re.sub(r"\[.*?\]", "", signature)))
                has_grown = name in old and parameters - old[name] and {name, *parameters - old[name]} & used
                if signature not in known and (is_new or has_grown):
                    found[signature] = path
        return found

    @cached_property
    def option_names(self) -> list[str]:
        """The new names that both the fix and the tests have, as a keyword argument or a key in the tests."""
        keys = re.findall(r"(?m)(?:^|[(,{] ?)(\w+)(?:=[^=]|: )", re.sub(_STRING, "''", self.tests.added_text))
        fresh = _words(self.code.added_text) - _words(self.code.old_text)
        return [name for name in dict.fromkeys(keys) if name in fresh]

    @cached_property
    def texts(self) -> list[str]:
        """The new messages and other texts that the fix spells out, and that the tests expect."""
        expected = self.tests.added_text
        fragments = [re.sub(r"\\(\W)|^\^|\$$", r"\1", text) for text in _list_strings(expected, regexes=True)]
        found = []
        for string in _list_strings(self.code.added_text):
            for piece in map(str.strip, _PLACEHOLDER.split(string)):
                is_whole = has_phrase(expected, piece)
                found += [piece] if is_whole else [one for one in fragments if " " in one and one in piece]
        worded = (text for text in dict.fromkeys(found) if re.search(r"[^\W\d]", text))
        return [text for text in worded if not has_phrase(self.code.old_text, text)]

    def quotes_fix(self, text: str) -> bool:
        """Return whether the text has a piece of the fix's code, or a name that only the fix has."""
        tokens = _TOKEN.findall(text)
        pieces = {piece for size in range(1, _QUOTED_TOKENS + 1) for piece in _runs(tokens, size)}
        return not pieces.isdisjoint(self._secret_pieces)

    def has_line_of_fix(self, text: str) -> bool:
        """Return whether code of a test has a whole, long line of the fix, as a reference solution would."""
        lines = {line for line in self.code.added_lines if len(_TOKEN.findall(re.sub(_STRING, "", line))) > 7}
        return any(line.strip() in lines for line in text.split("\n"))

    @cached_property
    def _secret_pieces(self) -> set[tuple[str, ...]]:
        """The runs of tokens that only the fix has, other than plain words."""
        public = [self.code.old_text, *self.tests.after.values(), *self.signatures, *self.texts]
        known = _TOKEN.findall("\n".join(public))
        pieces: set[tuple[str, ...]] = set()
        for line in self.code.added_lines:
            tokens = _TOKEN.findall(line)
            if len(tokens) > 2:
                runs = _runs(tokens, min(len(tokens), _QUOTED_TOKENS))
                pieces |= {run for run in runs if re.search(r"[^\w.,'\"]", "".join(run))}
            names = _words(re.sub(_STRING, "", line))
            pieces |= {(name,) for name in names if re.search(r"[a-z][A-Z]|_[^\W\d]", name)}
            pieces |= {(name, "(") for name in names if f"{name}(" in line}
        return pieces - {run for size in range(1, _QUOTED_TOKENS + 1) for run in _runs(known, size)}


def has_phrase(text: str, phrase: str) -> bool:
    """Return whether the text has that phrase, and not only as a part of longer words."""
    return phrase in text and bool(re.search(rf"(?<![^\W\d]){re.escape(phrase)}(?![^\W\d])", text))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _runs(tokens: list[str], size: int) -> Iterator[tuple[str, ...]]:
    """Yield each run of so many tokens."""
    return zip(*(tokens[start:] for start in range(size)), strict=False)


def _list_strings(code: str, *, regexes: bool = False) -> list[str]:
    """List the contents of the string literals, and if asked, those of /regular expressions/."""
    pattern = rf"{_STRING}|(?<=[( ])/(?:\\.|[^/\\\n])+/" if regexes else _STRING
    return [literal[1:-1] for literal in re.findall(pattern, code)]


def _find_definitions(code: str) -> Iterator[tuple[str, str]]:
    """Yield each name that the code defines, with its signature. That ends before any body or value."""
    for pattern in _DEFINITIONS:
        for found in pattern.finditer(code):
            parameters = _PARAMETERS.match(code, found.end())
            assert parameters  # the pattern can be empty
            is_function = parameters[1] or code.startswith(("=>", " =>"), parameters.end())
            is_value = parameters[0].startswith(" = ") and not is_function
            signature = one_line(found[0] + ("" if is_value else parameters[0]))
            yield found[1], re.sub(r"(?<=\() |,? (?=\))", "", signature)
