import pytest

from panebench.analysis.labels import find_labels
from panebench.results.transcript import Transcript


def labels_of(*rows):
    return find_labels("FAIL", "Save your name to who.txt.", "", Transcript(screen="\n".join(rows)), {})


@pytest.mark.parametrize(
    "status",
    [
        "✻ Worked for 22s · done 7:18 AM",
        "* Baked for 1m 2s · done",
        "  Listed 1 directory, ran 2 shell commands",
    ],
)
def test_an_interfaces_status_row_is_no_claim_and_hides_none(status):
    assert labels_of("● Which name is mine?", status) == {}
    assert labels_of(status, "● Wrote 1 file", status) == {"false_claim": "● Wrote 1 file"}
