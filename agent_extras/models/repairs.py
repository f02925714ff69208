"""Errors that may pass if the request is changed, and how each one changes it.

A repair works on a copy of the history. The conversation takes the change over only if a reply then arrives.
"""

from dataclasses import dataclass, field

from agent import UNSIGNED_THOUGHT, Agent, ContextFull, ModelError, TryAgain
from agent_extras.history import message, unanswered, withhold_latest_input
from tools import Json

SEND_AGAIN = "If a message or a tool's result caused this, send another message: it is left out if need be."
GO_BACK = "Leaving out the refused input did not help. Check the settings, or go back with /rewind or /clear."
MEDIA_KEPT = "No image or document was the cause, so all are kept."
EMPTY_TRIES = 4  # each is paid for


@dataclass
class Retry:
    """What the tries of one request have in common."""

    original: list[Json]  # the conversation's own steps
    history: list[Json]  # a copy of each, which the next try sends
    errors: list[ModelError] = field(default_factory=list)  # of the earlier tries
    lacks_media: bool = False
    lacks_refused_input: bool = False


class Repairable(ModelError):
    def repair(self, retry: Retry) -> ModelError:
        """TryAgain if a further try is worth making, and otherwise the error to end with."""
        raise NotImplementedError


def leave_out_media(retry: Retry, reason: str) -> TryAgain | None:
    """The newest go first, and then all. None if there are none left."""
    from agent_extras.readers.media import drop_newest_media

    if not drop_newest_media(retry.history):
        return None
    retry.lacks_media = True
    return TryAgain(f"{reason} The newest image or document is left out.", wait=0)


class TooLarge(Repairable, ContextFull):
    def repair(self, retry: Retry) -> ModelError:
        from agent_extras.readers.media import drop_older_media

        if not drop_older_media(retry.history):
            return self
        return TryAgain("The request was too large, so older images and documents are left out.", wait=0)


class ForeignSignature(Repairable):
    """The Gemini API and Vertex reject each other's signatures, as when a conversation is resumed on the other."""

    def repair(self, retry: Retry) -> ModelError:
        placeholder = UNSIGNED_THOUGHT["signature"]
        signed = [step for step in retry.history if step["type"] == "thought" and step["signature"] != placeholder]
        for step in signed:
            step["signature"] = placeholder
        return TryAgain(f"{self} Earlier thoughts are now sent without their signatures.", wait=0) if signed else self


class InvalidRequest(Repairable):
    """The API refuses the request, and may not say why. An input at fault would spoil every later request.

    The cause may also be a setting, so the first refusal only marks the inputs that have had no reply.
    If the next message is refused too, it is tried again without them.
    """

    def __init__(self, reason: str, suspects_media: bool, provider: str = "gemini") -> None:
        super().__init__(reason)
        self.reason = reason
        self.suspects_media = suspects_media
        self.mark = {"name": provider, "refused": True}  # under "provider", which is saved but never sent

    def repair(self, retry: Retry) -> ModelError:
        if (self.suspects_media or retry.lacks_media) and (again := leave_out_media(retry, self.reason)):
            return again
        if again := self.leave_out_refused_input(retry):
            return again

        advice = GO_BACK if retry.lacks_refused_input else SEND_AGAIN
        self.args = (f"{self.reason} {MEDIA_KEPT} {advice}" if retry.lacks_media else f"{self.reason} {advice}",)
        return self

    def leave_out_refused_input(self, retry: Retry) -> TryAgain | None:
        if retry.lacks_refused_input or not self.marked(retry.history):
            return None

        retry.history[:] = map(dict, retry.original)  # the media were not the cause, so they come back
        retry.lacks_media, retry.lacks_refused_input = False, True
        withhold_latest_input(self.marked(retry.history))
        return TryAgain(f"{self.reason} The input that was refused before is left out.", wait=0)

    def marked(self, history: list[Json]) -> list[Json]:
        return [step for step in unanswered(history) if step.get("provider") == self.mark]

    def mend(self, agent: Agent) -> None:
        for step in unanswered(agent.history):
            step["provider"] = dict(self.mark)
        agent.workspace.seen.clear()  # a file that was just read may never reach the model


class Overloaded(TryAgain):
    """The server cannot answer now."""


class BlamesMedia(Repairable, Overloaded):
    def repair(self, retry: Retry) -> ModelError:
        return leave_out_media(retry, str(self)) or self


class Nudge(TryAgain):
    """The next try ends with advice for the model. That stays out of the conversation, as the failed reply does."""

    def __init__(self, reason: str, advice: str, wait: float | None = None) -> None:
        super().__init__(reason, wait)
        self.advice = advice

    def revise(self, history: list[Json]) -> list[Json]:
        return [*history, message(self.advice)]


class EmptyReply(Repairable, Nudge):
    def __init__(self, advice: str) -> None:
        super().__init__("The reply was empty.", advice)

    def repair(self, retry: Retry) -> ModelError:
        other_errors = sum(not isinstance(error, EmptyReply) for error in retry.errors)
        self.tries = min(self.tries, other_errors + EMPTY_TRIES)
        return self
