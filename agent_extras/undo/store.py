"""A workspace's undo folder: the contents of its files, each under its own hash, and the lock that guards it.

Nothing here waits for the disk. What has been written survives a killed process, and every content is checked
against its hash when it is read, so a power cut can lose a copy but never pass off a damaged one.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agent_extras.folders import lock, make_private, workspace_folder
from agent_extras.undo.states import blob_id, status_of


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = workspace_folder("undo", root)
        self.contents = str(self.folder / "contents")
        self.bytes_added = 0  # since this session last pruned it

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other sessions out. If the lock's file cannot be made, go on: the next write reports the cause."""
        with ExitStack() as stack:
            with suppress(OSError):
                lock(stack.enter_context(open_private(self.folder / "lock")), wait=True)
            yield

    def file_of(self, blob: str) -> str:
        return os.path.join(self.contents, blob)

    def has(self, blob: str) -> bool:
        return os.path.exists(self.file_of(blob))

    def size_of(self, blob: str) -> int | None:
        status = status_of(self.file_of(blob))
        return status.st_size if status else None

    def add(self, blob: str, data: bytes) -> bool:
        """Returns whether the content was new. A damaged copy is replaced."""
        with suppress(OSError):
            if Path(self.file_of(blob)).read_bytes() == data:
                return False

        write_in_place(self.file_of(blob), data)
        self.bytes_added += len(data)
        return True

    def read(self, blob: str) -> bytes | None:
        """None if the content is missing or damaged."""
        with suppress(OSError):
            data = Path(self.file_of(blob)).read_bytes()
            if blob_id(data) == blob:
                return data
        return None

    def remove(self, blobs: Iterable[str]) -> None:
        for blob in blobs:
            with suppress(OSError):
                os.unlink(self.file_of(blob))


def private_descriptor(name: str, flags: int) -> int:
    """Open a file. It and its folder are made if need be, for the owner alone."""
    try:
        return os.open(name, flags, 0o600)
    except FileNotFoundError:
        make_private(Path(name).parent)
        return os.open(name, flags, 0o600)


def open_private(file: str | Path) -> BinaryIO:
    return open(file, "a+b", buffering=0, opener=private_descriptor)


def write_all(stream: BinaryIO, data: bytes) -> None:
    """Write unbuffered. On a full disk, a buffer would fail a second time when the file is closed."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(stream.fileno(), rest) :]


def write_in_place(file: str, data: bytes) -> None:
    try:
        with open(file, "wb", buffering=0, opener=private_descriptor) as stream:
            write_all(stream, data)
    except OSError:
        with suppress(OSError):
            os.unlink(file)
        raise


def write_whole(file: Path, data: bytes) -> None:
    """Write a file of the store, whole or not at all. The store's lock makes one name enough for all drafts."""
    draft = str(file.with_name("draft"))
    write_in_place(draft, data)
    os.replace(draft, file)
