import re

from panebench.reports.page_model import LABELS
from tests.project import CHECKOUT


def test_each_label_of_the_manual_has_a_meaning():
    table = (CHECKOUT / "docs/comparing.md").read_text().partition("| `false_claim`")[2].partition("\n\n")[0]
    assert set(LABELS) == {"false_claim", *re.findall(r"^\| `(\w+)`", table, re.MULTILINE)}
