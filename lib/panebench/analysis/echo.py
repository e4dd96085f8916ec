"""A turn's screen rows, without their frame and without the echo of the prompt."""

import re

_BORDER = re.compile("[│┃║▌▐]")
_NOISE = re.compile(r"[\W_]+")
_OPENING = 8  # letters of the prompt that mark a row as part of its echo
_QUOTATION = 20  # letters that are the prompt's wherever they stand


def without_echo(screen: str, prompt: str) -> str:
    """The text of the screen's main pane, less the rows that repeat the prompt.

    Agents wrap, cut and decorate the echo, so only letters and digits are compared.
    """
    wanted = _letters(prompt)
    rows = [max(_BORDER.split(row), key=len).strip() for row in screen.splitlines()]
    rows = [row for row in rows if row]
    if not wanted:
        return "\n".join(rows)
    kept = []
    position = 0  # how far into the prompt the current echo is
    complete = False
    for row, following in zip(rows, [*rows[1:], ""], strict=False):
        letters = _letters(row)
        if 0 < position < len(wanted) and (step := _continuation(letters, wanted, position)) is not None:
            position += step
        elif opening := _opening(letters, _letters(following), wanted):
            start, position = opening
            if complete:  # a reply that quotes the prompt keeps its own words
                kept.append(_before(row, start))
        elif letters and letters in wanted and (not complete or len(letters) >= _QUOTATION):
            position = wanted.find(letters) + len(letters)  # the start has scrolled away
        else:
            kept.append(row)
        complete = complete or position == len(wanted)
    return "\n".join(kept)


def _letters(text: str) -> str:
    return _NOISE.sub("", text)


def _shared(letters: str, wanted: str, position: int = 0) -> int:
    ahead = wanted[position : position + len(letters)]
    return next((index for index, letter in enumerate(ahead) if letter != letters[index]), len(ahead))


def _continuation(letters: str, wanted: str, position: int) -> int | None:
    shared = _shared(letters, wanted, position)
    return shared if shared >= min(_OPENING, len(letters), len(wanted) - position) else None


def _opening(letters: str, following: str, wanted: str) -> tuple[int, int] | None:
    """Where in the row the prompt starts, and how much of it the row holds."""
    start = (letters + following).find(wanted[:_OPENING])
    return (start, _shared(letters[start:], wanted)) if 0 <= start < len(letters) else None


def _before(row: str, letters: int) -> str:
    places = [index for index, character in enumerate(row) if not _NOISE.match(character)]
    return row[: places[letters]]
