"""Waiting that another thread can end.

Python cannot interrupt a thread that is blocked, say on a silent socket. So what may block is done by a helper
thread, and the task's own thread only waits for it. To cancel is to stop waiting; the helper ends when it wakes.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Value = TypeVar("Value")

POLL_SECONDS = 0.05


class Helper:
    """A thread that does one thing at a time, in the order given."""

    def __init__(self, cancelled: threading.Event) -> None:
        self.cancelled = cancelled
        self.jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        threading.Thread(target=self.work, daemon=True).start()

    def work(self) -> None:
        while job := self.jobs.get():
            try:
                self.outcomes.put((job(), None))
            except BaseException as error:
                self.outcomes.put((None, error))

    def start(self, job: Callable[[], object]) -> None:
        self.jobs.put(job)

    def wait(self, seconds: float = float("inf")) -> Any:
        """The job's value, or its exception. Raises KeyboardInterrupt if cancelled, and Empty after `seconds`."""
        while seconds > 0:
            if self.cancelled.is_set():
                raise KeyboardInterrupt
            try:
                value, error = self.outcomes.get(timeout=POLL_SECONDS)
            except Empty:
                seconds -= POLL_SECONDS
                continue

            if error:
                raise error
            return value
        raise Empty

    def dismiss(self) -> None:
        self.jobs.put(None)


def interruptibly(function: Callable[[], Value], cancelled: threading.Event) -> Value:
    """Call a function that may block. As soon as `cancelled` is set, this raises KeyboardInterrupt."""
    helper = Helper(cancelled)
    helper.start(function)
    helper.dismiss()
    value: Value = helper.wait()
    return value
