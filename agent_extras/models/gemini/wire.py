"""One request: what is kept out of it, and what is kept of its stream."""

import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress

from agent import Event, Gemini, ModelError, TryAgain, assemble
from tools import Json

TEXT_KINDS = ("text", "text_annotation_delta")
DRAIN_SECONDS = 0.1


class Body(Json):
    """A request's fields. What another provider wants back, such as its reasoning, is for that provider alone."""

    is_long = False  # the reply has needed a further request

    def __init__(self, fields: Json) -> None:
        self.history: list[Json] = fields["input"]  # the conversation's own steps, which a remedy may change
        super().__init__(fields, input=[for_gemini(step) if "provider" in step else step for step in self.history])


def for_gemini(step: Json) -> Json:
    return {key: value for key, value in step.items() if key != "provider"}


def fetch_part(model: Gemini, body: Body) -> Generator[Event, None, tuple[list[Json], Json]]:
    """The steps, and the closing event."""
    events = model.post(body)
    try:
        steps, end = yield from assemble(set_aside_other_output(events))
    except (AttributeError, KeyError, TypeError) as error:
        raise TryAgain(f"The reply was garbled ({error!r}).", tries=3) from error
    drain(events)

    for step in steps:
        if blocks := step.pop("other_output", None):
            step["content"] = [*step.get("content", []), *blocks]
    return steps, end


def set_aside_other_output(events: Iterable[Json]) -> Iterator[Json]:
    """Output that is not text, such as an image, must stay a block of its own and not be joined with the text."""
    kinds: dict[object, object] = {}  # of the steps, by index
    for event in events:
        match event:
            case {"event_type": "step.start", "index": index, "step": dict(step)}:
                kinds[index] = step.get("type")
                if kinds[index] == "model_output" and (blocks := step.pop("content", None)):
                    yield event
                    yield from (as_delta(index, block) for block in blocks)
                    continue
            case {"event_type": "step.delta", "index": index, "delta": dict(delta)}:
                if kinds.get(index) == "model_output":
                    event = as_delta(index, delta)
        yield event


def as_delta(index: object, piece: Json) -> Json:
    delta = piece if piece.get("type") in TEXT_KINDS else {"other_output": [piece]}
    return {"event_type": "step.delta", "index": index, "delta": delta}


def drain(events: Iterator[Json]) -> None:
    """Only a response that is read to its end leaves the connection for the next request. But it may never end."""

    def read_rest() -> None:
        with suppress(ModelError):
            list(events)

    reader = threading.Thread(target=read_rest, daemon=True)
    reader.start()
    reader.join(DRAIN_SECONDS)
