"""A task's rules: named checks that are counted, and do not grade."""

from typing import Annotated

from pydantic import AfterValidator

from panebench.specs import fields
from panebench.specs.steps import Check, Item

MEASURES = ("pass", "score", "cost", "tokens", "time")  # what `--on` takes besides a rule's name

_is_no_measure = fields.require(
    lambda name: name.lower() not in MEASURES,
    f'"{{}}" is the name of a measure, as are all of {", ".join(MEASURES)}. Give the rule another name',
)


def _check_rule(item: str | Check) -> str | Check:
    if isinstance(item, Check):
        if item.points is not None:
            raise ValueError(
                "a rule does not grade, so it has no points. Leave them out, or move it to verify"
            )
        return item
    if not item.strip():
        raise ValueError("it is empty. Give it a check, such as {ran: pytest}, or a snippet")
    return item


Rules = dict[Annotated[fields.Name, _is_no_measure], Annotated[Item, AfterValidator(_check_rule)]]
