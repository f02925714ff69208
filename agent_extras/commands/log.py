"""A command's log, of bounded size.

Run as a script, this logs its stdin for a job that outlives gemloop. So it imports only the standard library.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

LOG_BYTES = 50_000_000


class Log:
    """When it is full it stops, or if it rotates, it becomes NAME.old and begins again."""

    def __init__(self, file: Path, rotates: bool = False) -> None:
        self.file = file
        self.rotates = rotates

    def write(self, chunk: bytes) -> None:
        with suppress(OSError):  # a full disk must not stop the command
            if self.rotates and self.file.exists() and self.file.stat().st_size + len(chunk) > LOG_BYTES:
                self.file.replace(self.file.with_suffix(".old"))
            with self.file.open("ab") as stream:
                stream.write(chunk[: max(0, LOG_BYTES - stream.tell())])


def chunks_of(descriptor: int) -> Iterator[bytes]:
    with suppress(OSError):  # which is how a terminal ends on Linux
        while chunk := os.read(descriptor, 65536):
            yield chunk


if __name__ == "__main__":
    log = Log(Path(sys.argv[1]), rotates=True)
    for chunk in chunks_of(0):
        log.write(chunk)
