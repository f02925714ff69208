"""One call under watch. Its starting state lies in a file while it runs, so that a kill cannot lose it.

The process holds a lock on that file. A file that nobody has locked is therefore a call that was cut short, and
whoever next uses the store finishes its record.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.states import Change, LeftOut, State, States, blob_id, differences, state_from_json
from agent_extras.undo.store import Store, lock, open_private
from agent_extras.undo.tasks import Task

EMPTY = blob_id(b"")


@dataclass
class Call:
    task: Task
    paths: list[str] | None  # what an edit can change; None for a call that can change anything
    before: States = field(default_factory=dict)
    began: int = 0  # by the disk's clock, with which files are stamped
    stream: BinaryIO | None = None

    def announce(self, store: Store) -> None:
        """Put the call on record. On a full disk an empty file may be all that remains, and that still tells of it."""
        self.stream = open_private(store.folder / "running" / f"{self.task.id}-{os.urandom(4).hex()}")
        lock(self.stream, wait=False)
        self.began = os.fstat(self.stream.fileno()).st_mtime_ns

        record = {"title": self.task.title, "head": self.task.head, "paths": self.paths, "before": self.before}
        try:
            # Unbuffered, or closing the file would try to write the rest.
            data = memoryview(json.dumps(record).encode())
            while data:
                data = data[os.write(self.stream.fileno(), data) :]
        except OSError:
            self.stream.truncate(0)
            raise

    def close(self) -> None:
        """The call did not run, or its task's record now has all that it did."""
        if self.stream:
            self.stream.close()
            with suppress(OSError):
                os.unlink(self.stream.name)

    def join(self, earlier: "Call") -> None:
        """Calls that overlap start from the same state, so that half of one's work never passes for an original."""
        self.began = min(self.began, earlier.began)
        for path, change in differences(earlier.before, self.before).items():
            if earlier.paths is None or path in earlier.paths:
                self.start_from(path, change.before)

    def start_from(self, path: str, state: State | None) -> None:
        if not state:
            self.before.pop(path, None)
        elif self.paths is None or path in self.paths:
            self.before[path] = state

    def changes(self, after: Snapshot) -> dict[str, Change]:
        """What differs from the start, but for new caches, which are nobody's work."""
        changes = differences(self.before, after.states)
        moved = {before.content for before, _ in changes.values() if before}

        def is_new_cache(state: State | None) -> bool:
            return state is not None and state.left_out is LeftOut.CACHE and state.content not in moved

        return {path: change for path, change in changes.items() if change.before or not is_new_cache(change.after)}

    def arrivals(self, changes: dict[str, Change], after: Snapshot) -> set[str]:
        """New contents that are older than the call. They were moved or unpacked here, and may be the only copy."""
        old_contents = {
            state.content
            for path, (_, state) in changes.items()
            if state and state.is_blob and after.survey.found[path].st_mtime_ns < self.began
        }
        if not old_contents:
            return set()
        return old_contents - {state.content for state in self.before.values()} - {EMPTY}


def running_files(store: Store) -> list[Path]:
    try:
        return sorted((store.folder / "running").iterdir())
    except OSError:
        return []


def abandoned_calls(store: Store) -> Iterator[tuple[Call, bool]]:
    """Each call that was cut short, and whether its starting state is known."""
    for file in running_files(store):
        task = Task(file.name.partition("-")[0], "a task that could not be recorded")
        if not task.id.isdecimal():
            continue

        call = Call(task, [], stream=open_private(file))
        assert call.stream
        with call.stream:
            if lock(call.stream, wait=False):
                yield call, read_announcement(call, call.stream)


def read_announcement(call: Call, stream: BinaryIO) -> bool:
    stream.seek(0)
    try:
        record = json.load(stream)
        before = {path: state for path, fields in record["before"].items() if (state := state_from_json(fields))}
        call.task.title, call.task.head = record["title"], record["head"]
        call.paths, call.before = record["paths"], before
    except (ValueError, KeyError, TypeError, AttributeError):
        return False
    return True
