"""Rows whose every text field tries to be more than text."""

from tests.analysis.records import rows_of

HOSTILE = (
    '</script><!--<img src=x onerror="window.hit=1">]]>&amp; [red]x[/red] `a` \\| b | [l](x) @ada '
    "\x1b[31m\x00\x07\ufffe\n# end"
)


def hostile_rows(agent=HOSTILE):
    texts = dict.fromkeys(("category", "tier", "summary", "verify_out", "reason", "prompt", "model"), HOSTILE)
    return rows_of({HOSTILE: "FES"}, **texts, agent=agent, labels=(HOSTILE,), evidence={HOSTILE: HOSTILE})
