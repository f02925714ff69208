"""A reply of over 65,536 tokens comes in parts, one for each request, and only if the request allows that many.

A part that has arrived is paid for, so only the one that fails is tried again.
"""

from collections.abc import Generator

from agent import Event, Gemini, ModelError, Notice, Reply, TryAgain, with_retries
from agent_extras.models.faults import OUTPUT_CAP, PAID_TRIES
from agent_extras.models.gemini.flex import fetch_at_flex
from agent_extras.models.gemini.wire import FINISHED, ReplyPart, fetch_part
from agent_extras.models.repairs import InvalidRequest
from agent_extras.models.steps import usable
from tools import Json

USUAL_CAP = 65_536
RAISED_CAP = 4 * USUAL_CAP
MOST_PARTS = 16
NEARLY = 0.95  # the count of a reply that was cut falls a little short of the cap


def fetch_reply(model: Gemini, fields: Json) -> Reply:
    """A cap that was not raised beforehand is raised once a reply hits it. An older model may refuse a higher one."""
    body = make_body(model, fields)
    steps: list[Json] = []

    for number in range(MOST_PARTS):
        try:
            part = yield from fetch_next_part(model, body)
            steps += part.steps
            if part.status in FINISHED:
                return usable(steps)
        except TryAgain as error:
            if number:  # all the parts would be paid for again
                error.tries = min(error.tries, PAID_TRIES)
            raise

        if part.status == "incomplete":
            if "max_output_tokens" in body["generation_config"] or part.output_tokens < NEARLY * USUAL_CAP:
                break
            body["generation_config"]["max_output_tokens"] = RAISED_CAP
        if part.token:
            body["continuation_token"] = part.token
        else:
            steps = []
            body.pop("continuation_token", None)
            yield Notice(f"The reply hit {USUAL_CAP:,} tokens. It starts over, with room for {RAISED_CAP:,}.")
    raise ModelError(OUTPUT_CAP)


def make_body(model: Gemini, fields: Json) -> Json:
    """Only a Session's model has optional fields."""
    optional = model.optional_fields("tools" in fields) if hasattr(model, "optional_fields") else {}
    body = fields | {"input": [for_gemini(step) if "provider" in step else step for step in fields["input"]]}
    if "service_tier" in optional:
        body["service_tier"] = optional.pop("service_tier")
    body["generation_config"] = fields["generation_config"] | optional
    return body


def for_gemini(step: Json) -> Json:
    """What another provider wants back, such as its reasoning, is for that provider alone."""
    return {key: value for key, value in step.items() if key != "provider"}


def fetch_next_part(model: Gemini, body: Json) -> Generator[Event, None, ReplyPart]:
    """Model.reply tries again from the very start. That would lose the earlier parts, or go back to the flex tier."""

    def attempt(_: list[Json]) -> Generator[Event, None, ReplyPart]:
        if "service_tier" not in body:
            return (yield from fetch_part(model, body))
        if part := (yield from fetch_at_flex(model, body)):
            return part

        del body["service_tier"]
        standard: ReplyPart = yield from with_retries(model, attempt, body["input"])
        return standard

    if "continuation_token" not in body:
        return (yield from attempt(body["input"]))
    try:
        part: ReplyPart = yield from with_retries(model, attempt, body["input"])
    except InvalidRequest as refusal:  # the input was accepted before, so the token is at fault
        raise TryAgain(f"The reply cannot be continued. {refusal}") from refusal
    return part
