"""The file that holds one conversation: JSON records, one a line, which are only ever appended."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from agent import UsageError
from agent_extras.folders import lock, make_private, workspace_folder
from tools import Json

VERSION = 1
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def read_records(
    file: Path, warn: Callable[[str], object], wanted: Callable[[str], object] = str.strip
) -> Iterator[Json]:
    """The records of a conversation or a --json trace, from the `wanted` lines. A damaged line costs only itself."""
    with file.open("rb") as stream:
        is_utf16 = stream.read(2) in UTF16_MARKS  # as PowerShell's > writes a trace

    with file.open(encoding="utf-16" if is_utf16 else "utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if not wanted(line):
                continue
            try:
                record: Json = json.loads(line)
                is_header = field(record, "type", str) == "conversation"
                if is_header and field(record, "version", int) > VERSION:
                    raise UsageError(f"{file} is of format {record['version']}, which needs a newer gemloop.")
            except (ValueError, KeyError, TypeError, RecursionError):
                warn(f"Line {number} of {file.name} is damaged, and is skipped.")
            else:
                yield record


def field(record: Json, name: str, kind: Any) -> Any:
    """A field of a record. Raises TypeError unless it is of that kind; one that is missing counts as None."""
    if not isinstance(record, dict) or not isinstance(record.get(name), kind):
        raise TypeError(f"{name} is missing or of the wrong type")
    return record.get(name)


class Journal:
    """Appends to one conversation's file. Nothing is opened before there is something to write."""

    def __init__(self, root: Path, redact: Callable[[str], str]) -> None:
        self.root = root
        self.redact = redact
        self.folder = workspace_folder("conversations", root)
        self.file = self.new_file()
        self.stream: BinaryIO | None = None

        self.source: Path | None = None  # the file that was resumed
        self.source_size = 0  # its size at that moment
        self.needs_header = True

    @property
    def has_file(self) -> bool:
        return self.source is not None or not self.needs_header

    def new_file(self) -> Path:
        return self.folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.jsonl"

    def carry_on_from(self, source: Path, size: int, same_workspace: bool) -> None:
        """Continue a saved file. One from another workspace's folder is copied to ours, and keeps its ID."""
        self.file = self.folder / source.name
        self.source = source
        self.source_size = size
        self.needs_header = not same_workspace

    def append(self, records: list[Json]) -> None:
        self.stream = self.stream or self.open()
        if self.needs_header:
            self.needs_header = False
            records = [{"type": "conversation", "version": VERSION, "workspace": str(self.root)}, *records]

        lines = [json.dumps(redacted(record, self.redact), default=str) + "\n" for record in records]
        self.stream.write("".join(lines).encode())
        self.stream.flush()

    def open(self) -> BinaryIO:
        make_private(self.folder)
        if not self.source:
            return self.create()

        with self.source.open("rb") as source:
            stream = self.reopen() if self.file == self.source else None
            if not stream:
                stream = self.create()
                stream.write(source.read(self.source_size))  # what another terminal has added is not ours

            source.seek(max(0, self.source_size - 1))
            if source.read(1) != b"\n":
                stream.write(b"\n")  # half a record must not spoil the next one
        return stream

    def create(self) -> BinaryIO:
        if self.file.exists():  # another terminal has carried it on, so this one does so under a new ID
            self.file = self.new_file()
        stream = open_for_appending(self.file)
        lock(stream, wait=False)
        return stream

    def reopen(self) -> BinaryIO | None:
        """The resumed file, unless someone else has it open or has added to it."""
        stream = open_for_appending(self.file)
        if lock(stream, wait=False, if_unsupported=False) and self.file.stat().st_size == self.source_size:
            return stream
        stream.close()
        return None

    def close(self) -> None:
        if self.stream:
            with suppress(OSError):  # a failed write has been reported already
                self.stream.close()
        self.stream = None


def redacted(value: Any, redact: Callable[[str], str]) -> Any:
    """Each string is redacted before it becomes JSON, whose escapes could hide where a key begins."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [redacted(item, redact) for item in value]
    if isinstance(value, dict):
        return {redacted(key, redact): redacted(item, redact) for key, item in value.items()}
    return value


def open_for_appending(file: Path) -> BinaryIO:
    return open(file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600))
