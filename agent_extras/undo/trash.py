"""The list of versions that undo or a task has taken away. Their contents stay in the store while it names them."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from agent_extras.undo.reports import DAYS_IN_TRASH, Cause
from agent_extras.undo.states import State
from agent_extras.undo.store import Store, open_private, write_all, write_whole

BYTES_FROM_UNDO = 1_000_000_000
BYTES_FROM_TASKS = 50_000_000  # a budget of their own, so that a busy log cannot push out what undo took


class Discarded(NamedTuple):
    time: float  # in seconds since 1970
    cause: Cause
    path: str
    mode: int
    content: str

    @property
    def state(self) -> State:
        return State(self.mode, self.content)


class Trash:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.file = store.folder / "trash.jsonl"
        self.unsaved: list[Discarded] = []

    def add(self, path: str, state: State | None, cause: Cause) -> None:
        """Call it before the file goes, so that a kill cannot come between."""
        if state and state.is_blob:
            self.unsaved.append(Discarded(time.time(), cause, path, state.mode, state.content))
            self.flush()

    def flush(self) -> None:
        """On a full disk the entries wait in memory. The undo goes ahead, since it may be what frees the disk."""
        if self.unsaved:
            with suppress(OSError), open_private(self.file) as stream:
                write_all(stream, as_lines(self.unsaved))
                self.unsaved.clear()
                os.utime(self.store.folder)  # a store that seems unused is deleted

    def entries(self) -> list[Discarded]:
        """Newest first, and each version of a path once."""
        saved = []
        with suppress(FileNotFoundError):
            for line in self.file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line that was cut short
                    saved.append(entry_from_json(json.loads(line)))

        oldest = time.time() - DAYS_IN_TRASH * 86_400
        latest: dict[tuple[str, str, bool], Discarded] = {}
        for entry in reversed(saved + self.unsaved):
            if entry.time >= oldest:
                latest.setdefault((entry.path, entry.content, entry.cause == "task"), entry)
        return list(latest.values())

    def prune(self) -> set[str]:
        """Drop what is too old or over budget. Returns the contents that are still needed."""
        entries = self.entries()
        sizes = {entry.content: self.store.size_of(entry.content) or 0 for entry in entries}
        from_undo = [entry.content for entry in entries if entry.cause != "task"]
        from_tasks = sorted((entry.content for entry in entries if entry.cause == "task"), key=sizes.__getitem__)

        needed = those_that_fit(from_undo, sizes, BYTES_FROM_UNDO) | those_that_fit(from_tasks, sizes, BYTES_FROM_TASKS)
        write_whole(self.file, as_lines(entry for entry in reversed(entries) if entry.content in needed))
        self.unsaved.clear()
        return needed


def those_that_fit(contents: list[str], sizes: dict[str, int], budget: int) -> set[str]:
    fitting = set()
    for content in dict.fromkeys(contents):
        if sizes[content] <= budget:
            budget -= sizes[content]
            fitting.add(content)
    return fitting


def as_lines(entries: Iterable[Discarded]) -> bytes:
    """The line break comes first, so that half a line cannot spoil the next."""
    return "".join("\n" + json.dumps(entry) for entry in entries).encode()


def entry_from_json(fields: object) -> Discarded:
    match fields:
        case [float(when) | int(when), "undo" | "redo" | "task" as cause, str(path), int(mode), str(content)]:
            if not os.path.isabs(path) and ".." not in path.split("/"):
                return Discarded(when, cause, path, mode, content)
    raise ValueError(f"not an entry of the trash: {fields}")
