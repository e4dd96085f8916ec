"""What each check of a trial found."""

from panebench.values import Value


class Finding(Value):
    step: int  # counted from 1
    check: str  # as a spec has it, with its placeholders filled
    holds: bool | None  # None: it did not run
    found: str = ""


class Findings(Value):
    findings: tuple[Finding, ...]
