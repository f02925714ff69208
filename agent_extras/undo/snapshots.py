"""Turns a scan into states, storing each content that is new. A file is read only if it has changed."""

import json
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass

from agent_extras.undo.scan import Scan
from agent_extras.undo.states import (
    LeftOut,
    State,
    States,
    blob_id,
    content_and_status,
    left_out_state,
    state_from_json,
    status_of,
)
from agent_extras.undo.store import Store, write_whole

FILE_BYTES = 20_000_000
TOTAL_BYTES = 1_000_000_000
SECOND = 1_000_000_000

Stamp = tuple[int, ...]  # all that tells whether a file has changed, short of reading it
NO_STAMP: Stamp = ()


@dataclass
class Snapshot:
    states: States
    scan: Scan
    trouble: OSError | None = None  # why its new contents are not in the store


class Index:
    """Each file's stamp and state when it was last read. Whatever it names is in the store."""

    def __init__(self, store: Store) -> None:
        self.file = store.folder / "files.json"
        self.entries: dict[str, tuple[Stamp, State]] = {}
        self.version = NO_STAMP
        self.unsaved = False

    def saved_version(self) -> Stamp:
        status = status_of(self.file)
        return stamp_of(status) if status else NO_STAMP

    def refresh(self) -> None:
        """Start afresh if another session has saved its own, since it may have pruned contents that ours names."""
        if self.version and self.version == self.saved_version():
            return

        self.entries = {}
        with suppress(OSError, ValueError, TypeError, AttributeError):  # it is only a cache
            for path, (stamp, fields) in json.loads(self.file.read_bytes()).items():
                if state := state_from_json(fields):
                    self.entries[path] = (tuple(stamp), state)

        self.version = self.saved_version()
        if not self.version:
            self.save()

    def save(self) -> None:
        with suppress(OSError):
            write_whole(self.file, json.dumps(self.entries).encode())
            self.version = self.saved_version()
            self.unsaved = False


class Capture:
    """The making of one snapshot."""

    def __init__(self, store: Store, index: Index, scan: Scan) -> None:
        self.store = store
        self.index = index
        self.snapshot = Snapshot(dict(scan.left_out), scan)
        self.began = time.time_ns()
        self.added: list[str] = []
        self.entries: dict[str, tuple[Stamp, State]] = {}

    def of_paths(self) -> Snapshot:
        """For the file of an edit, which is stored whatever its size."""
        for path, status in self.snapshot.scan.found.items():
            if stat.S_ISDIR(status.st_mode):
                self.snapshot.states[path] = State(status.st_mode)
            elif state := self.store_file(path, status):
                self.snapshot.states[path] = state
        return self.snapshot

    def of_workspace(self) -> Snapshot:
        self.index.refresh()
        found = self.snapshot.scan.found
        states = self.snapshot.states
        budget = TOTAL_BYTES
        changed = []

        for path, status in found.items():
            entry = self.index.entries.get(path)
            if stat.S_ISDIR(status.st_mode):
                states[path] = State(status.st_mode)
            elif entry and entry[0] == stamp_of(status):
                self.entries[path] = entry
                states[path] = entry[1]
                budget -= 0 if entry[1].left_out else status.st_size
            else:
                changed.append(path)

        self.read_changed(sorted(changed, key=lambda path: found[path].st_size), budget)

        if not self.snapshot.trouble:
            self.index.unsaved |= bool(changed)
            self.index.entries = self.entries
        return self.snapshot

    def read_changed(self, paths: list[str], budget: int) -> None:
        if not paths:
            return

        # A file that was left out stays so when it is moved, and is thus known again.
        marks = {state.content for _, state in self.index.entries.values() if state.left_out is LeftOut.LARGE}

        for path in paths:
            status = self.snapshot.scan.found[path]
            state = left_out_state(path, status, LeftOut.LARGE)
            if status.st_size <= min(FILE_BYTES, budget) and state.content not in marks:
                stored = self.store_file(path, status)
                if not stored:
                    continue
                state = stored
                budget -= status.st_size

            self.snapshot.states[path] = state
            self.entries[path] = (stamp_of(status) if self.has_settled(status) else NO_STAMP, state)

    def has_settled(self, status: os.stat_result) -> bool:
        """A file that was changed within this tick of its disk's clock could change again and keep its stamp."""
        changed_at = max(status.st_ctime_ns, status.st_mtime_ns)
        tick = SECOND // 20 if changed_at % SECOND else 2 * SECOND
        return abs(self.began - changed_at) > tick

    def store_file(self, path: str, status: os.stat_result) -> State | None:
        """A running process may have written to the file since the scan. If it has removed it, this is None."""
        file = os.path.join(self.store.root, path)
        try:
            data, self.snapshot.scan.found[path] = content_and_status(file, status)
        except FileNotFoundError:
            return None
        except OSError:
            return left_out_state(path, status, LeftOut.UNREADABLE)

        blob = blob_id(data)
        try:
            if not self.snapshot.trouble and self.store.add(blob, data):
                self.added.append(blob)
        except OSError as error:
            self.snapshot.trouble = error
            self.store.remove(self.added)  # half a snapshot would only keep the disk full
        return State(status.st_mode, blob)


def stamp_of(status: os.stat_result) -> Stamp:
    return (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
