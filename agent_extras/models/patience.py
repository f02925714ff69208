"""A reply is waited for as long as it takes, visibly, and yet a Session's task can be cancelled at any moment.

Only `Model.stream`, which blocks, runs on a helper thread. `Model.reply`, which extras wrap, stays on the task's own.
"""

import contextvars
import threading
import time
from collections.abc import Generator
from contextlib import closing
from queue import Empty

from agent import Event, Notice, Reply, Usage
from agent_extras.cancelling import Helper
from agent_extras.models import runaway
from agent_extras.models.usage import USAGE_SO_FAR
from tools import Json

SILENCE_NOTICE_SECONDS = 60

# Model.reply takes no cancel flag, so `cancellable` passes it to `guard_reply` in this.
CANCELLED: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("cancelled", default=None)


def cancellable(reply: Reply, cancelled: threading.Event) -> Reply:
    """Wraps all the tries of a request, and the waits between them."""
    with closing(reply):
        while True:
            token = CANCELLED.set(cancelled)
            try:
                event = next(reply)
            except StopIteration as end:
                return list(end.value)
            finally:
                CANCELLED.reset(token)

            yield event
            if isinstance(event, Notice) and cancelled.wait(event.wait):
                raise KeyboardInterrupt


def guard_reply(attempt: Reply) -> Reply:
    """Wraps one try."""
    guarded, cancelled = runaway.guard_reply(attempt), CANCELLED.get()
    return patiently(guarded, cancelled) if cancelled else guarded


def patiently(attempt: Reply, cancelled: threading.Event) -> Reply:
    """A helper thread fetches each event when it is wanted, so that this thread is never blocked."""
    helper = Helper(cancelled)
    context = contextvars.copy_context()
    context.run(CANCELLED.set, None)
    context.run(USAGE_SO_FAR.set, None)
    try:
        while True:
            helper.start(lambda: context.run(fetch_next, attempt))
            piece = yield from wait_visibly(helper)
            if isinstance(piece, list):
                return piece
            if isinstance(piece, Usage):
                context.run(USAGE_SO_FAR.set, None)
            yield piece
    except (KeyboardInterrupt, runaway.Runaway):
        if usage := context[USAGE_SO_FAR]:
            yield usage
        raise
    finally:
        helper.start(lambda: context.run(attempt.close))
        helper.dismiss()


Piece = Event | list[Json]  # an event, or at the end the reply's steps


def fetch_next(attempt: Reply) -> Piece:
    try:
        return next(attempt)
    except StopIteration as end:
        return list(end.value)


def wait_visibly(helper: Helper) -> Generator[Event, None, Piece]:
    began = time.monotonic()
    while True:
        try:
            piece: Piece = helper.wait(SILENCE_NOTICE_SECONDS)
        except Empty:
            minutes = (time.monotonic() - began) / 60
            yield Notice(f"The model has been silent for {minutes:.0f} min. That can be normal, so it is waited for.")
        else:
            return piece
