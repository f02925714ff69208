"""A task is done when --check passes and its answer fits --output-schema, and not when the model says so."""

import time
from collections import Counter
from collections.abc import Generator

import tools
from agent import Event, Notice, Result
from agent_extras.events import STOPS, Events, abridge
from agent_extras.session.output_schema import OutputSchema
from agent_extras.session.session_agent import SessionAgent

CHANCES = 3  # for each kind of objection
CHECK_SECONDS = 1800

Objection = tuple[str, str]  # the stop that it leads to in the end, and what the model is told


def finish(agent: SessionAgent, schema: OutputSchema | None) -> Events:
    """Send the model back to work for as long as there is an objection, and a chance left."""
    check = agent.options.check
    objections: Counter[str] = Counter()
    agent.result.extra.pop("output", None)  # a late message may have led to a further answer

    while agent.result.stop == "done":
        objection = (yield from run_check(agent)) or (yield from validate_answer(agent.result, schema))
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
        agent.result.extra["check"] = "skipped"
        yield Notice(f"The check is skipped, as the task ended early ({STOPS[agent.result.stop][1]}): {check}")


def run_check(agent: SessionAgent) -> Generator[Event, None, Objection | None]:
    check, result = agent.options.check, agent.result
    if not check:
        return None

    yield Notice(f"Checking: {check}")
    began = time.monotonic()
    report = agent.run_approved_command(check, CHECK_SECONDS)
    result.stats.seconds = round(result.stats.seconds + time.monotonic() - began, 3)

    if not isinstance(report, tools.Failure):
        result.extra["check"] = "passed"
        yield Notice("The check passed.")
        return None

    result.extra["check"] = "failed"
    yield Notice(f"The check failed. {abridge(report, 7)}")
    return (
        "check_failed",
        f"The task is not done: the check `{check}` fails. Fix the cause.\n{tools.limit_result(report)}",
    )


def validate_answer(result: Result, schema: OutputSchema | None) -> Generator[Event, None, Objection | None]:
    if not schema:
        return None

    try:
        result.extra["output"] = schema.parse(result.answer)
    except ValueError as problem:
        yield Notice(f"The answer does not fit the schema: {abridge(str(problem), 7)}")
        return "invalid_output", f"Your answer does not fit the schema: {problem}\nAnswer again, with only the JSON."
    return None
