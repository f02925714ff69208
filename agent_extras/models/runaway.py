"""A reply that repeats one passage endlessly is cut off, long before the output cap would end it."""

from agent import Event, ModelError, Reply, Text, Thought, TryAgain, observe

# In characters.
CHECK_EVERY = 1000
WINDOW = 40_000
PROBE = 500
SHORTEST_RUNAWAY = 4000

REPEATS = 8


class Runaway(ModelError):
    stop = "loop"


class RunawayGuard:
    def __init__(self) -> None:
        self.backwards = ""  # the newest text first, so that `find` gives the period
        self.unchecked = ""
        self.has_text = False

    def add(self, event: Event) -> None:
        if not isinstance(event, Text | Thought):
            return
        self.has_text = self.has_text or isinstance(event, Text)
        self.unchecked += event.text
        if len(self.unchecked) < CHECK_EVERY:
            return

        text = self.backwards = (self.unchecked[::-1] + self.backwards)[:WINDOW]
        self.unchecked = ""
        period = text.find(text[:PROBE], 1)
        span = max(SHORTEST_RUNAWAY, REPEATS * period)
        if period > 0 and text[:span] == text[period : period + span]:
            raise Runaway("The reply repeated one passage endlessly, and was cut off.")


def guard_reply(reply: Reply) -> Reply:
    """Wraps one try. If it fails after showing text, the notice says that the reply starts over."""
    guard = RunawayGuard()
    try:
        return (yield from observe(reply, guard.add))
    except TryAgain as fault:
        if guard.has_text:
            fault.args = (f"{fault} The reply starts over.",)
        raise
