import re

from panebench.reports.page_model import LABELS
from tests.project import CHECKOUT


def test_each_label_of_the_manual_has_a_meaning():
    page = (CHECKOUT / "docs/debug-a-trial.md").read_text()
    table = page.partition("| `false_claim`")[2].partition("\n\n")[0]
    assert set(LABELS) == {"false_claim", *re.findall(r"^\| `(\w+)`", table, re.MULTILINE)}
