"""What one task changed: recorded call by call, kept in a file, and reversed or repeated on request."""

import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import tools
from agent import UsageError
from agent_extras._folders import save_private
from agent_extras._snapshots import State, Store, blob_id

VERSION = 1
TASKS_KEPT, DAYS_KEPT = 50, 90
Pair = tuple[State | None, State | None]


@dataclass
class Changes:
    task: str
    name: str = field(default_factory=lambda: f"{time.time_ns()}.json")
    head: str = ""  # the commit that the user's repository was on
    paths: dict[str, Pair] = field(default_factory=dict)  # before the task, and after it
    mixed: list[str] = field(default_factory=list)  # changed by someone else between two of the task's calls
    arrived: list[str] = field(default_factory=list)  # contents that came from where undo does not watch
    undone: int = 0  # when it was undone, in nanoseconds; a task that begins later ends the chance to redo it

    def add(self, before: dict[str, State], after: dict[str, State]) -> bool:
        """Take in what one call did. Returns whether it did anything."""
        changed = [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)]
        for path in changed:
            first, latest = self.paths.pop(path, (before.get(path), before.get(path)))
            if latest != before.get(path):
                self.mixed.append(path)
            if path in before and path in after and before[path].content in self.arrived:
                self.arrived.append(after[path].content)  # edited since, it is still the only copy
            if first != after.get(path):
                self.paths[path] = (first, after.get(path))
        return bool(changed)

    def files(self) -> list[str]:
        return sorted(path for path, pair in self.paths.items() if any(s and not s.is_folder for s in pair))

    def save(self, store: Store) -> None:
        if self.paths:
            save_private(store.folder / "tasks" / self.name, json.dumps({"version": VERSION, **asdict(self)}))
        else:
            (store.folder / "tasks" / self.name).unlink(missing_ok=True)


def load_all(store: Store) -> list[Changes]:
    """Oldest first."""
    tasks = []
    for file in sorted(store.folder.glob("tasks/*.json")):
        try:
            fields = json.loads(file.read_bytes())
            if fields.pop("version") > VERSION:
                raise UsageError(f"{file} was written by a newer gemloop.")
            paths = {path: (old and State(*old), new and State(*new)) for path, (old, new) in fields["paths"].items()}
            tasks.append(Changes(**fields | {"paths": paths}))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"The undo record {file} is damaged. Remove it to use the others.") from None
    return tasks


def prune(store: Store) -> None:
    """In batches, because collecting garbage is slow."""
    if len(list(store.folder.glob("tasks/*.json"))) > TASKS_KEPT + 10:
        tasks = load_all(store)
        for old in tasks[:-TASKS_KEPT]:
            (store.folder / "tasks" / old.name).unlink()
        states = [state for task in tasks[-TASKS_KEPT:] for pair in task.paths.values() for state in pair if state]
        store.prune({state.content for state in states if state.is_kept and not state.is_folder})
    for other in store.folder.parent.iterdir():
        if other.stat().st_mtime < time.time() - DAYS_KEPT * 86400:
            shutil.rmtree(other, ignore_errors=True)


@dataclass
class Outcome:
    restored: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    failed: bool = False  # the system refused something, so another try may do better


def apply(store: Store, changes: Changes, undo: bool) -> Outcome:
    """Bring each path from one of its two states to the other, unless that would lose anything."""
    outcome, now = Outcome(), store.capture_paths(list(changes.paths))
    moves = {path: (pair[::-1] if undo else pair) for path, pair in sorted(changes.paths.items())}
    moves = {path: (current, wanted) for path, (current, wanted) in moves.items() if now.get(path) != wanted}
    for path, (current, _) in list(moves.items()):
        if now.get(path) != current or path in changes.mixed:
            outcome.skipped[path] = "someone else has changed it"
            del moves[path]
    # A file too large to keep cannot be made again. But if it was only moved, it can be moved back.
    movable = {current: path for path, (current, _) in moves.items() if current and not current.is_kept}

    def attempt(path: str, action: Callable[[], object]) -> None:
        parent = (store.root / path).parent
        try:
            if os.path.realpath(parent) != str(parent):
                outcome.skipped[path] = "a folder above it is now a link"
            elif path not in outcome.skipped:
                action()
        except OSError as error:
            outcome.skipped[path], outcome.failed = error.strerror or str(error), True

    def remove(path: str, current: State) -> None:
        file = store.root / path
        if current.is_folder:
            shutil.rmtree(file / "__pycache__", ignore_errors=True)
            if any(file.iterdir()):
                outcome.skipped[path] = "it is not empty"
            else:
                file.rmdir()
        else:
            file.unlink()

    def make(path: str, wanted: State) -> None:
        if wanted.is_folder:
            (store.root / path).mkdir(parents=True, exist_ok=True)
        elif wanted.is_kept:
            store.put(path, wanted, fetch(wanted.content))
        elif (current := now.get(path)) and current.content == wanted.content:
            (store.root / path).chmod(stat.S_IMODE(wanted.mode))
        else:
            outcome.skipped[path] = "it was too large to keep, or unreadable"

    def move_back(path: str, source: str) -> None:
        (store.root / path).parent.mkdir(parents=True, exist_ok=True)
        (store.root / source).rename(store.root / path)
        moves[path], moves[source] = (None, None), (None, moves[source][1])

    for path, (current, wanted) in list(moves.items()):
        if wanted in movable and not current:
            attempt(path, partial(move_back, path, movable.pop(wanted)))
    # Nothing is deleted or overwritten if it came from elsewhere, or was moved from a path that is being skipped.
    homeless = {state.content for path in outcome.skipped if (state := changes.paths[path][not undo])}
    precious = homeless.union(changes.arrived if undo else ()) - {"", blob_id(b"")}
    for path, (current, wanted) in moves.items():
        if not current or current.content == (wanted and wanted.content):
            continue
        if not current.is_kept or current.content in precious:
            outcome.skipped[path] = "it may be the only copy"
    for path, (current, wanted) in reversed(moves.items()):  # the deepest first
        if current and (not wanted or wanted.is_folder != current.is_folder):
            attempt(path, partial(remove, path, current))
    with store.blobs() as fetch:
        for path, (_, wanted) in moves.items():
            if wanted:
                attempt(path, partial(make, path, wanted))
    for path, (_, wanted) in reversed(moves.items()):  # last, since a folder's mode may forbid writing in it
        if wanted and wanted.is_folder:
            attempt(path, partial(Path.chmod, store.root / path, stat.S_IMODE(wanted.mode)))
    outcome.restored = [path for path in changes.files() if path in moves and path not in outcome.skipped]
    return outcome


def line_counts(store: Store, changes: Changes) -> dict[str, list[int]]:
    paths = [path for path in changes.files() if all(state.is_kept for state in changes.paths[path] if state)][:200]
    pairs = [
        (old.content if old else "", new.content if new else "") for old, new in map(changes.paths.__getitem__, paths)
    ]
    return {paths[n]: counts for n, counts in store.count_lines(pairs).items()}


def diffs(store: Store, changes: Changes) -> Iterator[tuple[str, str | None]]:
    """Each file's diff, or None for one that is large or binary."""
    with store.blobs() as fetch:
        for path in changes.files():
            diff = None
            with suppress(OSError):
                old, new = (fetch(state.content) if state and state.content else b"" for state in changes.paths[path])
                if all(len(data) <= 1_000_000 and tools.decode(data) for data in (old, new)):
                    diff = tools.unified_diff(old, new)
            yield path, diff
