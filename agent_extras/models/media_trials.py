"""Finds out whether an image or a document is why a request is refused, by trying without it."""

from agent import TryAgain
from tools import Json

Originals = list[tuple[Json, Json]]  # each step, and a copy of it from before media were left out


class Trial(list[Json]):
    """A history that is sent without some of its media, to see whether they were at fault."""

    originals: Originals


class TryWithoutMedia(TryAgain):
    def __init__(self, message: str, originals: Originals) -> None:
        super().__init__(f"{message} The newest image or document is left out.", wait=0)
        self.originals = originals

    def revise(self, history: list[Json]) -> list[Json]:
        trial = Trial(history)
        trial.originals = self.originals
        return trial


def try_without_media(message: str, history: list[Json]) -> TryWithoutMedia | None:
    """The newest go first, and then all. None if there are none left."""
    from agent_extras.readers.media import drop_newest_media

    originals = history.originals if isinstance(history, Trial) else [(step, dict(step)) for step in history]
    return TryWithoutMedia(message, originals) if drop_newest_media(history) else None
