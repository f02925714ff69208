"""One request to Gemini, and the steps, usage and continuation token that its stream gives."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from agent import Event, Gemini, ModelError, Notice, TryAgain, Usage, assemble
from agent_extras.events import LATER_PART
from agent_extras.models.faults import PAID_TRIES, Fault, classify_fault
from agent_extras.models.gemini.checkpoints import Checkpoints
from agent_extras.models.usage import PartUsage
from tools import Json

FINISHED = ("completed", "requires_action")
TEXT_KINDS = ("text", "text_annotation_delta")
DRAIN_SECONDS = 0.1
COSTLY_SECONDS = 120  # a try that lasted this long has probably been billed, however it ended


@dataclass
class ReplyPart:
    """What one request gave."""

    steps: list[Json]
    status: str
    token: str | None  # with which the reply goes on
    output_tokens: int


def fetch_part(model: Gemini, body: Json) -> Generator[Event, None, ReplyPart]:
    began = time.monotonic()
    try:
        return (yield from read_part(model.post(body), body))
    except (AttributeError, KeyError, TypeError) as error:
        raise TryAgain(f"The reply was garbled ({error!r}).", tries=3) from error
    except TryAgain as error:
        if time.monotonic() - began > COSTLY_SECONDS:
            error.tries = min(error.tries, PAID_TRIES)
        if "continuation_token" in body:
            error.args = (f"{LATER_PART} {error}",)
        raise


def read_part(events: Iterator[Json], body: Json) -> Generator[Event, None, ReplyPart]:
    checkpoints = Checkpoints(body)
    with closing(assemble(set_aside_other_output(checkpoints.follow(events)))) as assembly:
        while True:
            try:
                event = next(assembly)
            except StopIteration as stop:
                steps, end = stop.value
                break
            if not isinstance(event, Usage):  # it follows below, with its tier
                yield event
    drain(events)

    status, token = end.get("status"), end.get("continuation_token")
    tier = end.get("service_tier") or checkpoints.tier
    usage = PartUsage(end.get("usage") or {}, tier, is_last=status in FINISHED or not token)
    yield usage

    if checkpoints.error:
        if not token:
            raise checkpoints.error
        yield Notice(f"{checkpoints.error} It goes on from its last checkpoint.")
    elif status not in (*FINISHED, "incomplete") and not (status == "requires_continuation" and token):
        reason = end.get("errors") or end.get("error") or {"code": status, "message": f"The reply ended as {status}"}
        raise classify_fault(Fault.of(None, reason))

    for step in steps:
        if blocks := step.pop("other_output", None):
            step["content"] = [*step.get("content", []), *blocks]
    return ReplyPart(steps, status, token, usage.output_tokens)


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
    """Read the response to its end, so that the connection can be reused. It may never end, so wait only briefly."""

    def read_rest() -> None:
        with suppress(ModelError):
            list(events)

    reader = threading.Thread(target=read_rest, daemon=True)
    reader.start()
    reader.join(DRAIN_SECONDS)
