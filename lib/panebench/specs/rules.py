"""A task's rules: named checks that are counted, and do not grade."""

from typing import Annotated

from pydantic import AfterValidator

from panebench.specs import fields
from panebench.specs.steps import Check, Item

BUILT_IN_MEASURES = ("pass", "score", "cost", "tokens", "time")  # `--on` takes these, and rules

_is_no_measure = fields.require(
    lambda name: name.lower() not in BUILT_IN_MEASURES,
    f'"{{}}" is the name of a measure. Give the rule a name other than {", ".join(BUILT_IN_MEASURES)}',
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
