"""Pipes on Windows, where select takes none, Ctrl-C does not end a read, and a broken one has another error."""

import errno
import io
import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agent_extras.cancelling import POLL_SECONDS, interruptibly


def has_input(seconds: float = 3) -> bool:
    """Whether stdin gives something, or ends, within this time."""
    if sys.platform != "win32":
        return bool(select.select([sys.stdin], [], [], seconds)[0])

    import _winapi
    import msvcrt

    deadline = time.monotonic() + seconds
    with suppress(OSError):  # it has ended, or it is no pipe
        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(sys.stdin.fileno()))[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_SECONDS)
    return True


class InterruptibleFile(io.RawIOBase):
    """Not a FileIO, whose readall would bypass readinto."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def fileno(self) -> int:
        return self.descriptor

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # The helper thread reads the descriptor itself. A stream's lock, it would still hold when Python exits.
        data = interruptibly(lambda: os.read(self.fileno(), len(buffer)), threading.Event())
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def interruptible_stdin() -> Iterator[None]:
    usual = sys.stdin
    if os.name == "nt" and usual and not usual.isatty():
        sys.stdin = io.TextIOWrapper(io.BufferedReader(InterruptibleFile(usual.fileno())))
    try:
        yield
    finally:
        sys.stdin = usual


class OutputFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, "The reader has gone") from None
            raise


def notice_broken_stdout() -> None:
    """From now on, a reader that goes away raises BrokenPipeError, as it does on other systems."""
    original = sys.__stdout__
    if original and not original.isatty() and sys.stdout is original:
        file = OutputFile(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(file), encoding="utf-8", errors="replace")
