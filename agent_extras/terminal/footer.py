"""What stands below the output and is redrawn. The output itself is only ever appended to.

Whoever draws a footer takes over sys.stdout and sys.stderr, so that any print(), ours or an extra's, lands above it.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from agent import printable
from agent_extras.commands import last_state

FRAME_SECONDS = 0.1
SPINNER = "⠋⠙⠸⠴⠦⠇"
OUTPUT_LINES = 5

ERASE_DOWN = "\r\x1b[J"
NO_WRAP, WRAP = "\x1b[?7l", "\x1b[?7h"


class Activity:
    """What the agent is doing now, for how long, and the end of a running command's output."""

    def __init__(self) -> None:
        self.begin("")

    def begin(self, label: str, countdown: float = 0) -> None:
        """With no label there is nothing to show."""
        self.label = label
        self.since = time.monotonic() + countdown
        self.counts_down = countdown > 0
        self.output = ""

    def add_output(self, text: str) -> None:
        self.output = (self.output + text)[-4000:]

    def lines(self) -> list[str]:
        if not self.label:
            return []
        elapsed = time.monotonic() - self.since
        label = "Thinking" if self.counts_down and elapsed > 0 else self.label
        frame = SPINNER[int(elapsed * 6) % len(SPINNER)]

        output = last_state(self.output).splitlines()[-OUTPUT_LINES:]
        lines = [*(f"  {line}" for line in output), f"{frame} {abs(elapsed):.0f} s · {label}"]
        return [printable(line).expandtabs(4) for line in lines]


class Diverted:
    """A stream whose text goes to a function."""

    def __init__(self, stream: TextIO, receive: Callable[[str], None]) -> None:
        self.stream = stream
        self.receive = receive

    def write(self, text: str) -> int:
        self.receive(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def diverting_output(receive: Callable[[str], None]) -> Iterator[None]:
    """Send `receive` whatever is printed to the terminal. A stream that goes to a file or a pipe is left alone."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stderr(cast(TextIO, Diverted(sys.stderr, receive))))
        if sys.stdout.isatty():
            stack.enter_context(redirect_stdout(cast(TextIO, Diverted(sys.stdout, receive))))
        yield


class Spinner:
    """The footer when there is no input line. It never hides the cursor, so Ctrl-Z needs no care."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.stream = sys.stderr
        self.lock = threading.RLock()
        self.drawn = False
        self.mid_line = False
        self.running = False

    @contextmanager
    def shown(self) -> Iterator[None]:
        if self.running:
            yield
            return

        self.running = True
        done = threading.Event()
        thread = threading.Thread(target=self.spin, args=[done], daemon=True)
        try:
            with diverting_output(self.write):
                thread.start()
                yield
        finally:
            done.set()
            self.running = False
            self.activity.begin("")
            self.erase()

    def spin(self, done: threading.Event) -> None:
        with suppress(OSError):  # the terminal has been closed
            while not done.wait(FRAME_SECONDS):
                self.draw()

    def draw(self) -> None:
        with self.lock:
            lines = self.activity.lines()
            if self.mid_line or not lines:
                return
            # The cursor goes back to the first row. From there a resize cannot move it, so erasing stays exact.
            back = "\r" + "\x1b[A" * (len(lines) - 1)
            self.drawn = True
            self.send(ERASE_DOWN + NO_WRAP + "\x1b[2m" + "\n".join(lines) + "\x1b[0m" + WRAP + back)

    def erase(self) -> None:
        with self.lock:
            if self.drawn:
                self.drawn = False
                self.send(ERASE_DOWN)

    def write(self, text: str) -> None:
        if text:
            with self.lock:
                self.erase()
                self.mid_line = not text.endswith("\n")
                self.send(text)

    def send(self, text: str) -> None:
        self.stream.write(text)
        self.stream.flush()
