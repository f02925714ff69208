"""On Windows, Ctrl-C does not end a read from a silent pipe. So there a helper thread reads it."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agent_extras.cancelling import interruptibly

ENOUGH_BYTES = 2**22  # more than a task may hold, so that too much is still refused


@contextmanager
def interruptible_stdin() -> Iterator[None]:
    usual = sys.stdin
    if os.name == "nt" and usual and not usual.isatty():
        sys.stdin = io.TextIOWrapper(io.BytesIO(read_pipe(usual.fileno())))
    try:
        yield
    finally:
        sys.stdin = usual


def read_pipe(descriptor: int) -> bytes:
    def read() -> bytes:
        data = bytearray()
        # Not through sys.stdin, whose lock the thread would still hold when Python exits.
        while len(data) < ENOUGH_BYTES and (chunk := os.read(descriptor, 65536)):
            data += chunk
        return bytes(data)

    return interruptibly(read, threading.Event())
