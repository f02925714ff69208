"""One call under watch. Its starting state lies in a file while it runs, so that a kill cannot lose it.

The process holds a lock on that file. A file that nobody has locked is therefore a call that was cut short, and
whoever next uses the store finishes its record.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import BinaryIO

from agent_extras.folders import lock
from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.states import EMPTY, LeftOut, State, States, Transition, differences, state_from_json
from agent_extras.undo.store import Store, open_private, write_all
from agent_extras.undo.tasks import TaskRecord


@dataclass(eq=False)
class Call:
    task: TaskRecord
    paths: list[str] | None  # what an edit can change; None for a call that can change anything
    before: States = field(default_factory=dict)
    began: int = 0  # by the disk's clock, with which files are stamped
    stream: BinaryIO | None = None

    announced_at: int = 0  # by the system's clock, which is fine enough to put calls in order
    claims_offset: int = 0  # where in its file the claims begin that it has not read
    not_its_own: set[str] = field(default_factory=set)  # left-out paths that another call's edit has changed

    def announce(self, store: Store, before_as_json: bytes) -> None:
        """Put the call on record. On a full disk the file stays empty, which still shows that a call ran."""
        self.stream = open_private(store.folder / "running" / f"{self.task.id}-{os.urandom(4).hex()}")
        lock(self.stream, wait=False)
        self.began = os.fstat(self.stream.fileno()).st_mtime_ns
        self.announced_at = time.time_ns()

        heading = {"title": self.task.title, "head": self.task.head, "paths": self.paths, "at": self.announced_at}
        try:
            write_all(self.stream, json.dumps(heading).encode() + b"\n")
            write_all(self.stream, before_as_json)
            self.claims_offset = self.stream.tell()
        except OSError:
            self.stream.truncate(0)
            raise

    def unlock(self) -> None:
        """Leave the file in place, so that any session can finish the record from it."""
        if self.stream:
            self.stream.close()

    def close(self) -> None:
        """Remove the file, once the task's record has the call's changes or the call did not run."""
        self.unlock()
        if self.stream:
            with suppress(OSError):
                os.unlink(self.stream.name)

    def join(self, earlier: "Call") -> None:
        """Take over a running call's starting state. Otherwise its half-done work would count as the original."""
        self.began = min(self.began, earlier.began)
        for path, change in differences(earlier.before, self.before).items():
            if earlier.paths is None or path in earlier.paths:
                self.start_from(path, change.before)

    def start_from(self, path: str, state: State | None) -> bool:
        """Take another call's result as this call's starting state. Returns False if this call does not watch it."""
        if self.paths is not None and path not in self.paths:
            return False

        # An edit stores its file even where a command's look leaves it out, and the two states cannot be compared.
        places = [str(parent) for parent in PurePosixPath(path).parents]
        if self.paths is None and state and state.is_blob:
            places.append(path)
        if left_out := {place for place in places if place in self.before and self.before[place].left_out}:
            self.not_its_own |= left_out
            return False

        if state:
            self.before[path] = state
        else:
            self.before.pop(path, None)
        return True

    def changes(self, after: Snapshot) -> dict[str, Transition]:
        """What differs from the start. A new cache is nobody's work, and does not count."""
        changes = after.changes_since(self.before)
        for path in self.not_its_own & changes.keys() & after.states.keys():
            if after.states[path].left_out:
                del changes[path]
        moved = {before.content for before, _ in changes.values() if before}

        def is_new_cache(state: State | None) -> bool:
            return state is not None and state.left_out is LeftOut.CACHE and state.content not in moved

        return {path: change for path, change in changes.items() if change.before or not is_new_cache(change.after)}

    def arrivals(self, changes: dict[str, Transition], after: Snapshot) -> set[str]:
        """New contents that are older than the call. They were moved or unpacked here, and may be the only copy."""
        old_contents = {
            state.content
            for path, (_, state) in changes.items()
            if state and state.is_blob and after.written_at(path) < self.began
        }
        if not old_contents:
            return set()
        return old_contents - {state.content for state in self.before.values()} - {EMPTY}


class Encoder:
    """Gives starting states as two lines of JSON: an earlier look, and what differs from it.

    Among many files, to encode all the states takes as long as to look at them.
    """

    def __init__(self) -> None:
        self.base: States = {}
        self.line = b"{}"
        self.last: tuple[States, bytes] | None = None

    def encode(self, states: States) -> bytes:
        if self.last and self.last[0] is states:
            return self.last[1]

        changes = differences(self.base, states)
        if len(changes) * 10 > len(states):
            self.base, self.line, changes = states, json.dumps(states, check_circular=False).encode(), {}
        second_line = json.dumps({path: after for path, (_, after) in changes.items()}).encode()
        self.last = (states, self.line + b"\n" + second_line)
        return self.last[1]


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
        heading, *lines = stream.read().split(b"\n")
        record, states = json.loads(heading), json.loads(lines[0])
        if "at" in record:  # format 2 has neither this field nor further lines
            states |= json.loads(lines[1])
            call.announced_at = record["at"]
        call.claims_offset = sum(len(line) + 1 for line in [heading, *lines[:2]])

        before = {path: state for path, fields in states.items() if (state := state_from_json(fields))}
        call.task.title, call.task.head = record["title"], record["head"]
        call.paths, call.before = record["paths"], before
    except (ValueError, KeyError, TypeError, AttributeError):
        return False
    return True
