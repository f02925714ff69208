"""Which files any process opens, by Linux's inotify. A program's output does not tell: `wc .env` shows no secret."""

import ctypes
import os
import struct
import sys
from contextlib import contextmanager, suppress

IN_OPEN = 0x20
EVENT = struct.Struct("iIII")  # the watch, its mask, a cookie, and the length of a name that follows


@contextmanager
def watch_opens(paths):
    """Gives a function that returns those opened since it was last called. On other systems that is always none."""
    if sys.platform != "linux":
        yield set
        return

    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    watched = {libc.inotify_add_watch(queue, os.fsencode(path), IN_OPEN): str(path) for path in paths}
    assert -1 not in watched

    def opened():
        found = set()
        with suppress(BlockingIOError):
            while events := os.read(queue, 65536):
                position = 0
                while position < len(events):
                    watch, _, _, name_length = EVENT.unpack_from(events, position)
                    found.add(watched[watch])
                    position += EVENT.size + name_length
        return found

    try:
        yield opened
    finally:
        os.close(queue)
