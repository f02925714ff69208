"""The record of one task: what it changed, what undo must be careful with, and how far it has been undone."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent import UsageError
from agent_extras.undo.states import LeftOut, State, Transition, state_from_json
from agent_extras.undo.store import Store, write_all, write_whole
from tools import Json

VERSION = 3


@dataclass
class TaskRecord:
    id: str  # when it began, in nanoseconds
    title: str
    head: str = ""  # the commit that the user's repository was on
    changed_at: int = 0  # when it last changed something, in nanoseconds

    paths: dict[str, Transition] = field(default_factory=dict)  # from before the task to after it
    outside: set[str] = field(default_factory=set)  # what it changed where undo does not reach
    unknown: set[str] = field(default_factory=set)  # reasons why it may have changed more than is recorded

    by_commands: set[str] = field(default_factory=set)  # paths that were not changed by edits alone
    unsure: set[str] = field(default_factory=set)  # paths whose last state may be someone else's work
    overlapped: bool = False  # files changed while both its command and another session's ran
    arrived: set[str] = field(default_factory=set)  # contents that came from where undo does not watch
    took_from_outside: bool = False  # it removed something outside the workspace that did not arrive as it was
    overwritten: dict[str, list[State]] = field(default_factory=dict)  # the last that others saved between calls
    saves: dict[str, list[Transition]] = field(default_factory=dict)  # all that they did to a small file, for /commit

    undone: int = 0  # when the whole of it was undone, or 0
    rewound: int = 0  # when a rewind undid it, or 0
    taken_back: dict[str, int] = field(default_factory=dict)  # each path that has been undone, and when
    untouched: set[str] = field(default_factory=set)  # those of them that undo had to leave as they were
    kept: dict[str, str] = field(default_factory=dict)  # where undo put what was in a path's way
    rescued: dict[str, list[str]] = field(default_factory=dict)  # where it put the overwritten versions
    unfinished: set[str] = field(default_factory=set)  # the paths of an undo or redo that was cut short or failed
    failed: bool = False  # its last undo ran to the end, but the system refused some of it
    given_up: set[str] = field(default_factory=set)  # paths that failed twice, and are tried again only by name

    @property
    def order(self) -> int:
        """Tasks are ordered by their last change. While one waits at a question, another session's may run."""
        return max(int(self.id), self.changed_at)

    @property
    def may_have_changed_anything(self) -> bool:
        return bool(self.paths or self.overwritten or self.outside or self.unknown)

    @property
    def last_undone_at(self) -> int:
        return max([self.undone, *self.taken_back.values()])

    def add(self, path: str, change: Transition) -> bool:
        """Take in what one call did to a path. Returns False if that was on record already."""
        earlier = self.paths.get(path)
        if earlier and earlier.after == change.after:
            return False

        if earlier and change.before and change.before.is_blob:
            own_states = [earlier.before] if path in self.unsure else list(earlier)
            if change.before not in own_states:
                self.overwritten[path] = [change.before]

        first = earlier.before if earlier else change.before
        if first == change.after:
            self.paths.pop(path, None)
        else:
            self.paths[path] = Transition(first, change.after)
        return True

    def knows_all_saves(self, path: str) -> bool:
        """Whether `saves` tells the task's changes to a file from everyone else's."""
        return set(self.overwritten.get(path, ())) <= {save.after for save in self.saves.get(path, ())}

    def lost_something(self) -> bool:
        """Whether it destroyed data that undo cannot put back."""
        remaining = {after.identity for _, after in self.paths.values() if after}
        if self.took_from_outside or self.arrived - remaining:
            return True

        if any(change.replaces_a_repository for change in self.paths.values()):
            return True

        for before, after in self.paths.values():
            if before and before.is_irreplaceable and before.identity not in remaining:
                # Commits, and writes to a large database, happen all the time and destroy nothing.
                in_use = after and after.left_out and (before.left_out is LeftOut.REPOSITORY or not before.is_folder)
                if not in_use:
                    return True
        return False

    def only_copies(self) -> set[str]:
        """The paths whose state after the task undo must not throw away."""
        arrivals = {path for path, (_, after) in self.paths.items() if after and after.content in self.arrived}
        # After `gzip huge.csv`, the new file is all that is left of the old.
        traces = self.by_commands if self.lost_something() else set()
        return self.unsure | arrivals | traces

    def blobs(self) -> set[str]:
        saves = [save for saves in self.saves.values() for save in saves]
        states = [state for states in (*self.paths.values(), *self.overwritten.values(), *saves) for state in states]
        return {state.content for state in states if state and state.is_blob} | self.arrived


SETS = ("outside", "unknown", "by_commands", "unsure", "arrived", "untouched", "unfinished", "given_up")


def file_of(store: Store, task_id: str) -> Path:
    return store.folder / "tasks" / f"{task_id}.json"


def task_ids(store: Store) -> list[str]:
    """Oldest first."""
    return sorted((file.stem for file in store.folder.glob("tasks/*.json") if file.stem.isdecimal()), key=int)


def save(store: Store, task: TaskRecord) -> None:
    if task.may_have_changed_anything:
        record = {"version": VERSION, **vars(task)}
        write_whole(file_of(store, task.id), json.dumps(record, default=sorted).encode())
    else:
        file_of(store, task.id).unlink(missing_ok=True)


def append(store: Store, task: TaskRecord, changes: dict[str, Transition]) -> None:
    """Add a line to a saved record. To write all of it after each of a thousand edits would take quadratic time."""
    with open(file_of(store, task.id), "r+b", buffering=0) as stream:
        stream.seek(0, os.SEEK_END)
        write_all(stream, b"\n" + json.dumps(changes).encode())


def load(store: Store, task_id: str) -> TaskRecord | None:
    file = file_of(store, task_id)
    try:
        record, *additions = file.read_bytes().split(b"\n")
        fields = json.loads(record)
        version = fields.pop("version")
        if version > VERSION:
            raise UsageError(f"{file} was written by a newer gemloop.")

        task = from_json((upgrade(fields) if version == 1 else fields) | {"id": task_id})
        for line in additions:
            with suppress(json.JSONDecodeError):  # a kill cut the line short; the call's own file still has it
                for path, change in changes_from_json(json.loads(line)).items():
                    task.add(path, change)
        return task
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Cannot read the undo record {file}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"The undo record {file} is damaged. Remove it to use the others.") from None


def from_json(fields: Json) -> TaskRecord:
    for name in SETS:
        fields[name] = set(fields.get(name, ()))

    fields["paths"] = changes_from_json(fields["paths"])
    fields["saves"] = {
        path: [Transition(*map(state_from_json, save)) for save in saves]
        for path, saves in fields.get("saves", {}).items()
    }
    overwritten = fields.pop("overwritten", {})
    task = TaskRecord(**fields)
    for path, versions in overwritten.items():
        task.overwritten[path] = [state for state in map(state_from_json, versions) if state]
    return task


def changes_from_json(paths: Json) -> dict[str, Transition]:
    changes = {}
    for path, (before, after) in paths.items():
        if os.path.isabs(path) or ".." in path.split("/"):
            raise ValueError(f"not in the workspace: {path}")
        changes[path] = Transition(state_from_json(before), state_from_json(after))
    return changes


def upgrade(old: Json) -> Json:
    """A record of format 1, in the terms of format 2. Format 3 only adds fields, which have defaults."""
    return {
        "title": old["task"],
        "head": old["head"],
        "paths": old["paths"],
        "by_commands": list(old["paths"]),
        "unsure": old["mixed"],
        "arrived": old["arrived"],
        "undone": old["undone"],
        "taken_back": dict.fromkeys(old["paths"], old["undone"]) if old["undone"] else {},
    }
