"""Which provider and model a saved conversation was last held with."""

from dataclasses import dataclass, replace

from agent import UNSIGNED_THOUGHT
from agent_extras.conversations.journal import field
from agent_extras.history import is_input
from tools import Json

GEMINI, VERTEX = "gemini", "vertex"  # any other provider is its base URL, or the name of a Model class
# Earlier releases did not record the provider.
SOME_GEMINI, SOME_ENDPOINT = "Gemini", "an endpoint whose address was not recorded"


@dataclass(frozen=True)
class Provenance:
    provider: str
    model: str | None
    is_settled: bool = True  # otherwise the task's first reply may still correct the provider


def after_task(record: Json, before: Provenance | None) -> Provenance:
    model = field(record, "model", str | None)
    if provider := field(record, "provider", str | None):
        return Provenance(provider, model)
    if before and before.model == model:
        return replace(before, is_settled=False)
    return Provenance(SOME_GEMINI if is_gemini_name(model or "") else SOME_ENDPOINT, model, is_settled=False)


def after_step(step: Json, before: Provenance | None) -> Provenance | None:
    """A name proves nothing, since any server may use it. But only Gemini's replies begin with a real signature."""
    if is_input(step) or (before and before.is_settled):
        return before
    is_signed = step.get("signature") not in (None, UNSIGNED_THOUGHT["signature"])
    return Provenance(SOME_GEMINI if is_signed else SOME_ENDPOINT, before.model if before else None)


def is_gemini_name(model: str) -> bool:
    return model.removeprefix("models/").startswith("gemini")
