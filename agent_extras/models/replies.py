"""All the tries of one request, to any model."""

from agent import Gemini, Model, ModelError, Reply, with_retries
from agent_extras.models.faults import ROOMY_MODEL
from agent_extras.models.patience import guard_reply
from agent_extras.models.repairs import InvalidRequest, Overloaded, Repairable, Retry
from agent_extras.models.steps import checked_stream
from tools import Json, Tool

OTHER_MODELS = ("gemini-3.8-flash", ROOMY_MODEL)  # neither costs more than the default
XHIGH_MODELS = ("gemini-4-hydrogen", "gemini-4-neon")  # known to have that level of thinking


def request_reply(model: Model, system: str, history: list[Json], declarations: list[Tool]) -> Reply:
    retry = Retry(list(history), [dict(step) for step in history])

    def attempt(request: list[Json]) -> Reply:
        try:
            return (yield from guard_reply(checked_stream(model, system, request, declarations)))
        except ModelError as error:
            outcome = error.repair(retry) if isinstance(error, Repairable) else error
            retry.errors.append(error)
            raise outcome from error.__cause__

    try:
        steps: list[Json] = yield from with_retries(model, attempt, retry.history)
    except InvalidRequest as refusal:
        if model.thinking == "xhigh" and not any(name in model.name for name in XHIGH_MODELS):
            refusal.args = (f"{refusal.reason} {model.name} may lack --thinking xhigh. Try high.",)
        raise
    except ModelError as error:
        if isinstance(model, Gemini) and isinstance(error.__cause__, Overloaded):
            other = next(name for name in OTHER_MODELS if name not in model.name)
            raise ModelError(f"{error} Another model may have room: try {other}, with /model or --model.") from error
        raise

    if retry.errors:
        for step, repaired in zip(retry.original, retry.history, strict=True):
            step.update(repaired)
    return steps
