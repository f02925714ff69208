"""One line of the report."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from agent import explain


class Finding(NamedTuple):
    status: Literal["ok", "note", "FAIL"]  # a note is about something that gemloop can do without
    subject: str
    text: str


Findings = Iterator[Finding]


def attempt(subject: str, trial: Callable[[], str], is_needed: bool = True) -> Finding:
    """Whatever goes wrong in one trial is its finding, so that the others still run."""
    try:
        return Finding("ok", subject, trial())
    except Exception as error:
        return Finding("FAIL" if is_needed else "note", subject, explain(error))
