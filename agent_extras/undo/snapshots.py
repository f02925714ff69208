"""Turns a scan into states, storing each content that is new. A file is read only if it has changed."""

import bisect
import functools
import itertools
import json
import operator
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_extras.undo import databases
from agent_extras.undo.scan import Scan, is_draft
from agent_extras.undo.spelling import as_on_disk
from agent_extras.undo.states import (
    CTIME,
    INODE,
    MODE,
    MTIME,
    NO_STAMP,
    SIZE,
    LeftOut,
    Stamp,
    State,
    States,
    Transition,
    blob_id,
    content_and_status,
    differences,
    is_evicted,
    is_ordinary,
    left_out_state,
    stamp_of,
    state_from_json,
    status_of,
)
from agent_extras.undo.store import Store, write_whole

FILE_BYTES = 20_000_000
TOTAL_BYTES = 1_000_000_000
SECOND = 1_000_000_000
COARSEST_TICK = 2 * SECOND  # of a disk's clock


@dataclass
class Snapshot:
    states: States
    stamps: dict[str, Stamp]
    trouble: OSError | None = None  # why its new contents are not in the store
    left_out_folders: States = field(default_factory=dict)

    @functools.cached_property
    def left_out(self) -> States:
        return {path: state for path, state in self.states.items() if state.left_out}

    def changes_since(self, before: States) -> dict[str, Transition]:
        changes = differences(before, self.states)
        return {path: change for path, change in changes.items() if not self.was_only_downloaded(path, change.before)}

    def was_only_downloaded(self, path: str, before: State | None) -> bool:
        if not before or before.left_out is not LeftOut.EVICTED or not (stamp := self.stamps.get(path)):
            return False
        return before.mode == stamp[MODE] and before.content.endswith(f" {stamp[SIZE]} {stamp[MTIME]}")

    def written_at(self, path: str) -> int:
        """A database is also written in its logs."""
        return max(
            self.stamps[path + ending][MTIME] for ending in ("", *databases.LOGS) if path + ending in self.stamps
        )


class Index:
    """Each file's stamp and state when it was last read. Whatever it names is in the store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.file = store.folder / "files.json"
        self.stamps: dict[str, Stamp] = {}
        self.states: States = {}  # a pipe, a draft and a database's side file have none
        self.snapshot: Snapshot | None = None  # from which these two came, unless they came from the file
        self.version = NO_STAMP
        self.unsaved = False

    def saved_version(self) -> Stamp:
        status = status_of(self.file)
        return stamp_of(status) if status else NO_STAMP

    def refresh(self) -> None:
        """Start afresh if another session has saved its own, since it may have pruned contents that ours names."""
        if self.version and self.version == self.saved_version():
            return

        self.stamps, self.states, self.snapshot = {}, {}, None
        with suppress(OSError, ValueError, TypeError, AttributeError, KeyError):  # it is only a cache
            saved = json.loads(self.file.read_bytes())
            self.states = {
                path: state for path, fields in saved["states"].items() if (state := state_from_json(fields))
            }
            self.stamps = {path: tuple(stamp) for path, stamp in saved["stamps"].items()}
        if not self.version:
            self.forget_damaged_copies()

        self.version = self.saved_version()
        if not self.version:
            self.save()

    def forget_damaged_copies(self) -> None:
        """A power cut can leave a copy too short. Its file is then read and stored again."""
        for path, state in self.states.items():
            if state.is_blob and (stamp := self.stamps.get(path)) and self.store.size_of(state.content) != stamp[SIZE]:
                self.stamps[path] = NO_STAMP

    def save(self) -> None:
        with suppress(OSError):
            write_whole(self.file, json.dumps({"stamps": self.stamps, "states": self.states}).encode())
            self.version = self.saved_version()
            self.unsaved = False


class Capture:
    """The making of one snapshot."""

    def __init__(self, store: Store, index: Index, scan: Scan) -> None:
        self.store = store
        self.index = index
        self.scan = scan
        self.began = time.time_ns()
        self.added: list[str] = []
        self.trouble: OSError | None = None

    def of_paths(self) -> Snapshot:
        """For the file of an edit, which is stored whatever its size."""
        states = {path: state for path in self.scan.stamps if (state := self.state_of(path, is_edited=True))}
        return Snapshot(states, self.scan.stamps, self.trouble)

    def of_workspace(self) -> Snapshot:
        """Only what has changed is handled file by file. The rest is compared and copied in bulk, which is quick."""
        self.index.refresh()
        changed = with_whole_databases(self.store.root, changed_paths(self.index.stamps, self.scan.stamps))
        if not changed and self.index.snapshot and self.index.snapshot.left_out_folders == self.scan.left_out:
            return self.index.snapshot

        stamps, states = self.scan.stamps.copy(), self.index.states.copy()
        for path in changed:
            states.pop(path, None)
        for path in changed & stamps.keys():
            if not is_draft(path) and not self.is_side_file(path) and (state := self.state_of(path)):
                states[path] = state
            if not self.has_settled(stamps[path]):
                stamps[path] = NO_STAMP

        snapshot = Snapshot(states | self.scan.left_out, self.scan.stamps, self.trouble, self.scan.left_out)
        if not self.trouble:
            self.index.unsaved |= bool(changed)
            self.index.stamps, self.index.states, self.index.snapshot = stamps, states, snapshot
        return snapshot

    def has_settled(self, stamp: Stamp) -> bool:
        """A file that was changed within this tick of its disk's clock could change again and keep its stamp."""
        changed_at = max(stamp[MTIME], stamp[CTIME])
        tick = SECOND // 20 if changed_at % SECOND else COARSEST_TICK
        return abs(self.began - changed_at) > tick

    def is_side_file(self, path: str) -> bool:
        is_plain = stat.S_ISREG(self.scan.stamps[path][MODE])
        return is_plain and databases.is_side_file(os.path.join(self.store.root, path))

    def state_of(self, path: str, is_edited: bool = False) -> State | None:
        """None if it is a pipe or the like, or if a running process has removed it since the scan."""
        file = os.path.join(self.store.root, path)
        status = status_of(file)
        if not status or not is_ordinary(status):
            return None
        if stat.S_ISDIR(status.st_mode):
            return State(status.st_mode)
        if not is_edited and (unread := self.state_without_reading(path, file, status)):
            return unread

        try:
            data, after_reading = content_and_status(file, status)
        except FileNotFoundError:
            return None
        except OSError:
            return left_out_state(file, status, LeftOut.UNREADABLE)

        self.scan.stamps[path] = stamp_of(after_reading)
        return State(status.st_mode, self.store_content(data))

    def state_without_reading(self, path: str, file: str, status: os.stat_result) -> State | None:
        if is_evicted(status):
            was_read = self.index.stamps.get(path, NO_STAMP)[:CTIME] == stamp_of(status)[:CTIME]
            return (was_read and self.index.states.get(path)) or left_out_state(file, status, LeftOut.EVICTED)
        if status.st_size > FILE_BYTES or path in self.over_budget:
            return left_out_state(file, status, LeftOut.LARGE)

        # A file that was left out stays so when it is moved, or the move would look like a deletion.
        if self.marks and (state := left_out_state(file, status, LeftOut.LARGE)).content in self.marks:
            return state
        return None

    @functools.cached_property
    def marks(self) -> set[str]:
        return {state.content for state in self.index.states.values() if state.left_out is LeftOut.LARGE}

    @functools.cached_property
    def over_budget(self) -> set[str]:
        """The largest files, as many as must go for the rest to fit. One that is stored already stays so."""
        stamps = self.scan.stamps
        if sum(stamp[SIZE] for stamp in stamps.values() if stamp[SIZE] <= FILE_BYTES) <= TOTAL_BYTES:
            return set()

        files = sorted((stamp[SIZE], path) for path, stamp in stamps.items() if not stat.S_ISDIR(stamp[MODE]))
        fitting = bisect.bisect(list(itertools.accumulate(size for size, _ in files)), TOTAL_BYTES)
        stored = {path for path, state in self.index.states.items() if state.is_blob}
        inodes = {stamp[INODE] for path, stamp in self.index.stamps.items() if stamp and path in stored}
        return {path for _, path in files[fitting:] if path not in stored and stamps[path][INODE] not in inodes}

    def store_content(self, data: bytes) -> str:
        blob = blob_id(data)
        try:
            if not self.trouble and self.store.add(blob, data):
                self.added.append(blob)
        except OSError as error:
            self.trouble = error
            self.store.remove(self.added)  # half a snapshot would only keep the disk full
        return blob


def changed_paths(old: dict[str, Stamp], new: dict[str, Stamp]) -> set[str]:
    if list(old) == list(new):  # the usual case, in which comparing by position takes half the time
        return set(itertools.compress(new, map(operator.ne, old.values(), new.values())))
    return {path for path, _ in old.items() ^ new.items()}


def with_whole_databases(root: Path, paths: set[str]) -> set[str]:
    """If one file of a database has changed, all are looked at again. Names that do not exist do no harm."""
    # A side file is spelled as the process that made it spelled the database's name.
    mains = {as_on_disk(root, main) if (main := databases.main_of(path)) else path for path in paths}
    return paths | {main + ending for main in mains for ending in ("", *databases.SIDES)}
