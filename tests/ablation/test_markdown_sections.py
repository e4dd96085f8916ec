import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panebench.ablation.markdown_sections import split_markdown

CASES = {
    "a lone title stays": ("# T\nintro\n## A\n### a\n## B\n", "# T\nintro\n", ["A", "B"]),
    "several of the top level": ("# A\n## a\n## b\n# B\n", "", ["A", "B"]),
    "two lone titles": ("# T\n## U\n### A\n### B\n", "# T\n## U\n", ["A", "B"]),
    "a late higher heading": ("## A\n## B\n# C\n", "", ["A", "B", "C"]),
    "front matter": ("---\n# no\nname: x\n---\n# A\n# B", "---\n# no\nname: x\n---\n", ["A", "B"]),
    "code": ("# A\n````\n```\n# no\n````\n~~~\n# no\n~~~\n\n    # no\n# B\n", "", ["A", "B"]),
    "comments": ("# A\n<!--\n# no\n\n# no\n-->\ntext <!--\n# no\n-->\n# B <!-- x -->\n", "", ["A", "B"]),
    "a comment's opening in code": ("# A\nWrite `<!--`.\n# B\nOr `-->`.\n", "", ["A", "B"]),
    "a comment above a rule": ("# A\n\n<!-- x -->\n===\n# B\n", "", ["A", "B"]),
    "quotations and lists": ("# A\n> # no\n- # no\n# B\n#no\n", "", ["A", "B"]),
    "a prompt's tags": ("<rules>\n# A\n# B\n</rules>\n", "<rules>\n", ["A", "B"]),
    "setext": ("T\n===\n\nA\n---\nx\n\n---\n\nB\n---\n", "T\n===\n\n", ["A", "B"]),
    "Windows": ("\ufeff---\r\na: b\r\n---\r\n# A #\r\n# B\r\n", "\ufeff---\r\na: b\r\n---\r\n", ["A", "B"]),
    "a BOM before a heading": ("\ufeff# A\r# B\r", "\ufeff", ["A", "B"]),
    "repeated titles": ("# A\n# A (2)\n# A\n# A\n#\n", "", ["A", "A (2)", "A (3)", "A (4)", "(no title)"]),
    "other line breaks": ("# A\nx\u2028y\x0cz\n# B \x1b[31m\n", "", ["A", "B ␛[31m"]),
    "no heading": ("text\n", "text\n", []),
}
LINES = [
    b"# A",
    b"## B",
    b"C",
    b"---",
    b"===",
    b"```",
    b"<!--",
    b"-->",
    b"",
    b"\xff",
    b"\xef\xbb\xbf",
    b"> x",
]


@pytest.mark.parametrize(("text", "head", "titles"), CASES.values(), ids=CASES)
def test_sections_are_those_that_a_reader_sees(text, head, titles):
    found, sections = split_markdown(text.encode())
    assert (found.decode(), [section.title for section in sections]) == (head, titles)
    assert all(section.data.lstrip(b"# ")[:1] in (b"A", b"B", b"C", b"\n") for section in sections)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from([b"\n", b"\r\n", b"\r", b""]))))
def test_the_parts_join_to_the_file_and_no_title_repeats(lines):
    data = b"".join(line + end for line, end in lines)
    head, sections = split_markdown(data)
    assert head + b"".join(section.data for section in sections) == data
    assert len({section.title for section in sections}) == len(sections)
