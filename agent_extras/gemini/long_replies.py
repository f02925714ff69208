"""A reply of over 65,536 tokens comes in parts, one for each request, and only if the request allows that many."""

from agent import Gemini, ModelError, Notice, Reply, assemble
from agent_extras.faults import OUTPUT_CAP, Fault, judge
from tools import Json

USUAL_CAP = 65_536
RAISED_CAP = 4 * USUAL_CAP
MOST_PARTS = 16
NEARLY = 0.95  # the count of a reply that was cut falls a little short of the cap


def fetch_reply(model: Gemini, body: Json) -> Reply:
    """The cap is raised only once a reply has hit it, since a model that cannot go further refuses a higher one."""
    steps: list[Json] = []
    for _ in range(MOST_PARTS):
        part, end = yield from assemble(model.post(body))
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
            raise judge(Fault.of(None, reason, history=body["input"]))

        if token:
            body["continuation_token"] = token
    raise ModelError(OUTPUT_CAP)


def hit_usual_cap(end: Json) -> bool:
    usage = end.get("usage") or {}
    return bool(usage.get("total_output_tokens", 0) + usage.get("total_thought_tokens", 0) >= NEARLY * USUAL_CAP)
