"""A message or a result that Gemini refuses would spoil every later request. But one refusal may mean nothing.

So the first only marks the inputs that have had no reply. If the next message is refused too, it is tried without
the marked ones, and only if that helps are they left out for good.
"""

from collections.abc import Callable

from agent import Agent, Notice, Reply
from agent_extras.history import withhold_latest_input
from agent_extras.models.faults import InvalidRequest, unanswered
from tools import Json

MARK = {"name": "gemini", "refused": True}  # under "provider", which is saved but never sent
SEND_AGAIN = "If a message or a tool's result caused this, send another message: it is left out if need be."
GO_BACK = "Leaving out the refused input did not help. Check the settings, or go back with /rewind or /clear."


class MarkingRefusal(InvalidRequest):
    def mend(self, agent: Agent) -> None:
        super().mend(agent)
        for step in unanswered(agent.history):
            step["provider"] = dict(MARK)
        agent.workspace.seen.clear()  # a file that was just read may never reach the model


def reply_despite_refusal(ask: Callable[[list[Json]], Reply], history: list[Json]) -> Reply:
    try:
        return (yield from ask(history))
    except InvalidRequest as refusal:
        marked = [step for step in unanswered(history) if step.get("provider") == MARK]
        if not marked:
            raise MarkingRefusal(refusal.reason, refusal.originals, SEND_AGAIN) from None
        refusal.restore_media()
        reason = refusal.reason

    yield Notice(f"{reason} Trying without the input that was refused before.")
    copies = {id(step): dict(step) for step in marked}
    withhold_latest_input(list(copies.values()))
    try:
        steps = yield from ask([copies.get(id(step), step) for step in history])
    except InvalidRequest as refusal:
        raise MarkingRefusal(refusal.reason, refusal.originals, GO_BACK) from None

    withhold_latest_input(marked)
    return steps
