"""Ctrl-C that is held down, stopping work from another thread, and a terminal that is closed."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_extras.terminal.line_mode import keep_output_on_interrupt

GRACE_SECONDS = 1.0


class Interrupts:
    """Lets the first Ctrl-C through, and keeps its repeats from cutting short the tidying up that follows."""

    def __init__(self) -> None:
        self.last = -GRACE_SECONDS
        self.job: object = None  # stands for what the main thread is doing, while that may be stopped
        self.stopping: object = None

    @contextmanager
    def handled(self) -> Iterator[None]:
        usual = signal.getsignal(signal.SIGINT)
        if usual != signal.default_int_handler or threading.current_thread() is not threading.main_thread():
            yield  # it is ignored, as in a background job, or is someone else's business
            return

        signal.signal(signal.SIGINT, self.on_signal)
        try:
            yield
        finally:
            if not self.is_held():  # or else the next repeat would greet the exit with a traceback
                signal.signal(signal.SIGINT, usual)

    def is_held(self) -> bool:
        return time.monotonic() - self.last < GRACE_SECONDS

    def note(self) -> None:
        """Also for a Ctrl-C that came as a key, whose repeats may come as signals."""
        self.last = time.monotonic()

    def on_signal(self, number: int, frame: object) -> None:
        was_held = self.is_held()
        self.note()
        if not was_held:
            keep_output_on_interrupt()
            raise KeyboardInterrupt

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        outer, self.job = self.job, object()
        try:
            yield
        finally:
            self.job = outer

    def stop(self, cancel: Callable[[], None], patience: float) -> None:
        """From any thread. Ask nicely, and after some seconds interrupt what has not listened."""
        job = self.job
        if job is None or job is self.stopping:
            return
        self.stopping = job
        cancel()

        def insist() -> None:
            self.stopping = None
            if self.job is job:
                interrupt_main_thread()

        timer = threading.Timer(patience, insist)
        timer.daemon = True
        timer.start()


def interrupt_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)  # this also ends a blocking call


class Hangup:
    """Notices that the terminal has been closed, which a failed write may show before SIGHUP does."""

    SIGNAL = 1  # SIGHUP, which Windows has no name for

    def __init__(self) -> None:
        self.descriptors = [descriptor for descriptor in (0, 1, 2) if os.isatty(descriptor)]

    def has_happened(self) -> bool:
        """If so, further output goes nowhere. Failing to write it would spoil the tidying up and the exit code."""
        closed = [descriptor for descriptor in self.descriptors if not os.isatty(descriptor)]
        for descriptor in closed:
            if descriptor != 0:
                with open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), descriptor)
        return bool(closed)
