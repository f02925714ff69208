"""What a Session must know of a request's tokens, beyond the counts that it reports."""

from contextvars import ContextVar

from agent import Usage
from tools import Json


class PartUsage(Usage):
    """The usage of one request, where a long reply takes several. `--json` shows it as a plain `usage`."""

    type = "usage"

    def __init__(self, counts: Json, tier: str, is_last: bool) -> None:
        def total(kind: str) -> int:
            return counts.get(f"total_{kind}_tokens") or 0

        super().__init__(total("input"), total("cached"), total("output") + total("thought"))
        self.tier = tier  # that served it
        self.is_last = is_last


# What the stream's latest checkpoint has reported. It is counted only if the reply is given up before its end.
USAGE_SO_FAR: ContextVar[Usage | None] = ContextVar("usage_so_far", default=None)
