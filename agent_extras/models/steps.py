"""Checks what a provider gives. A mistake in its code is named at once, since trying again would only repeat it."""

import json
from collections.abc import Iterator

from agent import Event, Gemini, Model, ModelError, Reply, Text, Thought, Usage, observe, replayable, text_of
from agent_extras.models.repairs import EmptyReply
from tools import Json, Tool

GO_ON = "[Your last reply was empty. Go on with the task, or say in words what you found or what blocks you.]"
TEXT_STEP = '{"type": "model_output", "content": [{"type": "text", "text": "..."}]}'
CALL_STEP = '{"type": "function_call", "id": "...", "name": "...", "arguments": {...}}'


def checked_stream(model: Model, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
    """One try, which returns steps that the history can take."""

    def mistake(verb: str, value: object, expected: str) -> ModelError:
        return ModelError(f"{type(model).__name__}.stream {verb} {value!r:.200}. Expected {expected}.")

    def check_event(event: object) -> None:
        match event:
            case Text(text=str()) | Thought(text=str()) | Usage(int() | float(), int() | float(), int() | float()):
                return
        if isinstance(event, Text | Thought | Usage) or not isinstance(event, Event):
            raise mistake("yielded", event, "an event, such as Text with a string or Usage with three numbers")

    def stream() -> Reply:
        reply: object = model.stream(system, history, declarations)
        if not isinstance(reply, Iterator):
            raise mistake("returned", reply, "a generator, which yields events and then returns the steps")

        steps: object = yield from reply  # type: ignore[func-returns-value]
        if not isinstance(steps, list | tuple):
            raise mistake("returned", steps, "a list of steps")
        for step in steps:
            # Gemini's are not checked: Google may add shapes, and a garbled step is worth another try.
            if not isinstance(model, Gemini) and (expected := expected_shape(step)):
                raise mistake("returned the step", step, expected)
        return list(steps)

    return usable((yield from observe(stream(), check_event)))


def usable(steps: list[Json]) -> list[Json]:
    if not any(step["type"] == "function_call" for step in steps) and not text_of(steps).strip():
        raise EmptyReply(GO_ON)
    return replayable(steps)


def expected_shape(step: object) -> str:
    """What the step should look like, or "" if it does. A bad name or bad JSON passes, as the model wrote it."""
    try:
        json.dumps(step)
    except (TypeError, ValueError):
        return "only values that JSON can hold"

    match step:
        case {"type": "model_output", "content": list(blocks)} if all(map(is_block, blocks)):
            return ""
        case {"type": "model_output"}:
            return TEXT_STEP
        case {"type": "function_call", "id": str(), "name": str() | None, "arguments": dict() | str() | None}:
            return ""
        case {"type": "function_call", "id": str(), "name": str(), **others} if not others:
            return ""
        case {"type": "function_call"}:
            return CALL_STEP
        case {"type": "thought"} | {"type": str(), "signature": str()}:  # Google's own tools give the second
            return ""
    return f"{TEXT_STEP} or {CALL_STEP}"


def is_block(block: object) -> bool:
    match block:
        case {"type": "text", "text": str()} | {"type": str(), "data": str()}:
            return True
    return False
