"""A task is done when --check passes and its answer fits --output-schema, and not when the model says so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from typing import TYPE_CHECKING

from agent import Event, Notice, Result
from agent_extras.events import STOPS, Events, abridge
from agent_extras.session.output_schema import OutputSchema
from agent_extras.session.session_agent import SessionAgent

if TYPE_CHECKING:  # slow to import
    from agent_extras.session.checking import Check

CHANCES = 3  # for each kind of objection

Objection = tuple[str, str]  # the stop that it leads to in the end, and what the model is told


def finish(agent: SessionAgent, check: Check | None, schema: OutputSchema | None) -> Events:
    """Send the model back to work for as long as there is an objection, and a chance left."""
    if agent.options.frozen_tests and not check and not agent.parent:
        yield Notice("--frozen-tests has no effect, since no check is set.")

    objections: Counter[str] = Counter()
    agent.result.extra.pop("output", None)  # a late message may have led to a further answer

    while agent.result.stop == "done":
        objection = (yield from run_check(check)) or (yield from validate_answer(agent.result, schema))
        if not objection:
            return

        stop, message = objection
        agent.tell(message)
        objections[stop] += 1
        if objections[stop] > CHANCES:
            agent.result.stop = stop
            return
        yield from agent.carry_on()

    if check:
        check.start_over("skipped")
        yield Notice(f"The check is skipped, as the task ended early ({STOPS[agent.result.stop][1]}): {check.command}")


def make_check(agent: SessionAgent) -> Check | None:
    if not agent.options.check:
        return None

    from agent_extras.session.checking import Check

    return Check(agent.options.check, agent)


def run_check(check: Check | None) -> Generator[Event, None, Objection | None]:
    message = (yield from check.run()) if check else None
    return ("check_failed", message) if message else None


def validate_answer(result: Result, schema: OutputSchema | None) -> Generator[Event, None, Objection | None]:
    if not schema:
        return None

    try:
        result.extra["output"] = schema.parse(result.answer)
    except ValueError as problem:
        yield Notice(f"The answer does not fit the schema: {abridge(str(problem), 7)}")
        return "invalid_output", f"Your answer does not fit the schema: {problem}\nAnswer again, with only the JSON."
    return None
