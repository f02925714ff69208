"""A reply of over 65,536 tokens comes in parts, one for each request, and only if the request allows that many."""

import time

from agent import Gemini, ModelError, Notice, Reply, TryAgain, replayable
from agent_extras.models.faults import OUTPUT_CAP, PAID_TRIES, Fault, judge
from agent_extras.models.gemini.wire import Body, fetch_part
from tools import Json

USUAL_CAP = 65_536
RAISED_CAP = 4 * USUAL_CAP
MOST_PARTS = 16
NEARLY = 0.95  # the count of a reply that was cut falls a little short of the cap
COSTLY_SECONDS = 120  # a try that lasted this long has probably been billed, however it ended


def fetch_reply(model: Gemini, fields: Json) -> Reply:
    body, began = Body(fields), time.monotonic()
    try:
        # Checked within the try, so that the reader is told if text that was shown does not count.
        return replayable((yield from fetch_parts(model, body)))
    except TryAgain as fault:
        if body.is_long or time.monotonic() - began > COSTLY_SECONDS:
            fault.tries = min(fault.tries, PAID_TRIES)
        raise


def fetch_parts(model: Gemini, body: Body) -> Reply:
    """A cap that was not raised beforehand is raised once a reply hits it. An older model may refuse a higher one."""
    steps: list[Json] = []
    for _ in range(MOST_PARTS):
        part, end = yield from fetch_part(model, body)
        steps += part
        status, token = end.get("status"), end.get("continuation_token")

        if status in ("completed", "requires_action"):
            return steps
        if status == "incomplete":
            if "max_output_tokens" in body["generation_config"] or not hit_usual_cap(end):
                break
            body["generation_config"]["max_output_tokens"] = RAISED_CAP
            if not token:
                steps = []
                yield Notice(f"The reply hit {USUAL_CAP:,} tokens. It starts over, with room for {RAISED_CAP:,}.")
        elif status != "requires_continuation" or not token:
            reason = (
                end.get("errors") or end.get("error") or {"code": status, "message": f"The reply ended as {status}"}
            )
            raise judge(Fault.of(None, reason, history=body.history))

        body.is_long = True
        if token:
            body["continuation_token"] = token
    raise ModelError(OUTPUT_CAP)


def hit_usual_cap(end: Json) -> bool:
    usage = end.get("usage") or {}
    tokens: int = (usage.get("total_output_tokens") or 0) + (usage.get("total_thought_tokens") or 0)
    return tokens >= NEARLY * USUAL_CAP
