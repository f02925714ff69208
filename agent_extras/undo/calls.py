"""One call under watch. Its starting state lies in a file while it runs, so that a kill cannot lose it.

The process holds a lock on that file. A file that nobody has locked is therefore a call that was cut short, and
whoever next uses the store finishes its record.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.states import EMPTY, LeftOut, State, States, Transition, differences, state_from_json
from agent_extras.undo.store import Store, lock, open_private, write_all
from agent_extras.undo.tasks import TaskRecord


@dataclass(eq=False)
class Call:
    task: TaskRecord
    paths: list[str] | None  # what an edit can change; None for a call that can change anything
    before: States = field(default_factory=dict)
    began: int = 0  # by the disk's clock, with which files are stamped
    stream: BinaryIO | None = None

    def announce(self, store: Store, before_as_json: bytes) -> None:
        """Put the call on record. On a full disk an empty file may be all that remains, and that still tells of it."""
        self.stream = open_private(store.folder / "running" / f"{self.task.id}-{os.urandom(4).hex()}")
        lock(self.stream, wait=False)
        self.began = os.fstat(self.stream.fileno()).st_mtime_ns

        heading = json.dumps({"title": self.task.title, "head": self.task.head, "paths": self.paths})
        try:
            write_all(self.stream, heading.encode() + b"\n" + before_as_json)
        except OSError:
            self.stream.truncate(0)
            raise

    def unlock(self) -> None:
        """Its file stays, for whoever can finish the record."""
        if self.stream:
            self.stream.close()

    def close(self) -> None:
        """The call did not run, or its task's record now has all that it did."""
        self.unlock()
        if self.stream:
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

    def changes(self, after: Snapshot) -> dict[str, Transition]:
        """What differs from the start, but for new caches, which are nobody's work."""
        changes = differences(self.before, after.states)
        moved = {before.content for before, _ in changes.values() if before}

        def is_new_cache(state: State | None) -> bool:
            return state is not None and state.left_out is LeftOut.CACHE and state.content not in moved

        return {path: change for path, change in changes.items() if change.before or not is_new_cache(change.after)}

    def arrivals(self, changes: dict[str, Transition], after: Snapshot) -> set[str]:
        """New contents that are older than the call. They were moved or unpacked here, and may be the only copy."""
        old_contents = {
            state.content
            for path, (_, state) in changes.items()
            if state and state.is_blob and after.scan.found[path].st_mtime_ns < self.began
        }
        if not old_contents:
            return set()
        return old_contents - {state.content for state in self.before.values()} - {EMPTY}


def others_calls(store: Store, own: list[Call]) -> list[str]:
    """The files of all calls but these."""
    folder = os.path.join(store.folder, "running")
    try:
        files = {os.path.join(folder, name) for name in os.listdir(folder)}
    except OSError:
        return []
    return sorted(files - {str(call.stream.name) for call in own if call.stream})


def abandoned_calls(store: Store, own: list[Call]) -> Iterator[tuple[Call, bool]]:
    """Each call that was cut short, and whether its starting state is known."""
    for file in others_calls(store, own):
        task = TaskRecord(os.path.basename(file).partition("-")[0], "a task that could not be recorded")
        if not task.id.isdecimal():
            continue

        with open_private(file) as stream:
            if lock(stream, wait=False):
                call = Call(task, [], began=os.fstat(stream.fileno()).st_mtime_ns, stream=stream)
                yield call, read_announcement(call, stream)


def read_announcement(call: Call, stream: BinaryIO) -> bool:
    stream.seek(0)
    try:
        record, states = map(json.loads, stream.read().split(b"\n"))
        before = {path: state for path, fields in states.items() if (state := state_from_json(fields))}
        call.task.title, call.task.head = record["title"], record["head"]
        call.paths, call.before = record["paths"], before
    except (ValueError, KeyError, TypeError, AttributeError):
        return False
    return True
