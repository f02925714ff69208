"""One line of the report."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from agent import explain

# //token@, me:password@ and ?key=...
IN_AN_ADDRESS = re.compile(r"(?:(?<=//)|[^\s'/:]+:(?!//))\S+(?=@)|(?<=\?)\w+=[^\s']*")


class Diagnosis(NamedTuple):
    status: Literal["ok", "note", "FAIL"]  # a note is about something that gemloop can do without
    subject: str
    text: str

    def without_secrets(self, redact: Callable[[str], str]) -> "Diagnosis":
        return self._replace(text=IN_AN_ADDRESS.sub("[removed]", redact(self.text)))


Diagnoses = Iterator[Diagnosis]


def attempt(subject: str, trial: Callable[[], str], is_needed: bool = True) -> Diagnosis:
    """Whatever goes wrong in one trial is its finding, so that the others still run."""
    try:
        return Diagnosis("ok", subject, trial())
    except Exception as error:
        return Diagnosis("FAIL" if is_needed else "note", subject, explain(error))
