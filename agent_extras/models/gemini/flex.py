"""--flex: a request costs half, may wait in a queue for minutes, and is shed when Google is busy."""

import time
from collections.abc import Generator

from agent import Event, Gemini, Notice
from agent_extras.models.faults import RateLimited
from agent_extras.models.gemini.wire import ReplyPart, fetch_part
from agent_extras.models.repairs import BlamesMedia, Overloaded
from tools import Json

WAITS = (5, 10)  # as in Google's guide to flex inference; multiples of the model's first wait, which is 1 s


def fetch_at_flex(model: Gemini, body: Json) -> Generator[Event, None, ReplyPart | None]:
    """None if it was shed too often. Google never moves a request to another tier by itself."""
    waits = [model.first_wait * factor for factor in WAITS]
    while True:
        try:
            return (yield from fetch_part(model, body))
        except BlamesMedia:
            raise
        except (Overloaded, RateLimited) as shed:
            if not waits:
                yield Notice(f"{shed} The flex tier has no room, so this reply uses the standard tier, at full price.")
                return None

            usual_wait = waits.pop(0)
            wait = shed.wait or usual_wait
            resume_at = time.monotonic() + wait
            yield Notice(f"{shed} Trying the flex tier again in {wait:.0f} s.", wait)
            time.sleep(max(0, resume_at - time.monotonic()))
