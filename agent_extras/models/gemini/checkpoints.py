"""Late in a long reply, the stream has checkpoints: the usage so far, and a token from which the reply can go on."""

from collections.abc import Iterator

from agent import ModelError, TryAgain
from agent_extras.models.usage import USAGE_SO_FAR, PartUsage
from tools import Json


class Checkpoints:
    """Makes a stream that breaks off look like a part that ended at its last checkpoint.

    Once there is a token to go on from, events are held until the next checkpoint. So no text is ever shown twice.
    """

    def __init__(self, body: Json) -> None:
        self.holds_back = "continuation_token" in body
        self.tier: str = body.get("service_tier", "standard")
        self.token: str | None = None
        self.usage: Json | None = None
        self.error: ModelError | None = None  # with which the stream broke off

    def follow(self, events: Iterator[Json]) -> Iterator[Json]:
        try:
            yield from self.confirmed(events)
        except ModelError as error:
            if not self.token and not self.usage:
                raise
            self.error = error
            end = {"usage": self.usage, "continuation_token": self.token if isinstance(error, TryAgain) else None}
            yield {"event_type": "interaction.completed", "interaction": end}

    def confirmed(self, events: Iterator[Json]) -> Iterator[Json]:
        held: list[Json] = []
        in_call = False  # half of a call is of no use, so a checkpoint within one is passed over
        for event in events:
            held.append(event)
            kind = event.get("event_type")
            is_confirmed = kind == "interaction.completed" or not self.holds_back

            if kind in ("step.start", "step.stop"):
                in_call = event.get("step", {}).get("type") == "function_call" and kind == "step.start"
            elif kind == "interaction.status_update":
                if event.get("usage"):
                    self.usage = event["usage"]
                    USAGE_SO_FAR.set(PartUsage(event["usage"], self.tier, is_last=True))
                if event.get("continuation_token") and not in_call:
                    self.token = event["continuation_token"]
                    self.holds_back = is_confirmed = True

            if is_confirmed:
                yield from held
                held.clear()
        raise TryAgain("The reply was cut off.")
