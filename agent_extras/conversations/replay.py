"""Reads a saved conversation or a --json trace as the tasks and events that happened, to show or export them."""

import dataclasses
import os
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent import Event, Notice, Result, Stats, Text, Thought, ToolCall, ToolResult, Usage, UsageError
from agent_extras.conversations.journal import field, read_records
from agent_extras.conversations.listing import find_saved
from agent_extras.conversations.timeline import Task
from tools import Json

EVENT_CLASSES: dict[str, type[Event]] = {
    "text": Text,
    "thought": Thought,
    "notice": Notice,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "usage": Usage,
}
# What a stored value must be, by the annotation of its field.
STORED_TYPES = {"str": str, "int": int, "float": int | float, "bool": bool, "Json": dict}


@dataclass(frozen=True)
class Steering:
    """A message that the user sent during a task."""

    text: str


Entry = Task | Steering | Event


@dataclass(frozen=True)
class SavedRun:
    id: str
    entries: list[Entry]  # in the order in which they happened. A trace has no Task.


def read_run(name: str, root: Path, warn: Callable[[str], object]) -> SavedRun:
    """`name` is a file, or the ID of a conversation as seen from the workspace `root`."""
    file = find_file(name, root)
    entries = []
    warnings: list[str] = []  # held back, since every line of a file of another kind would get one
    try:
        for record in read_records(file, warnings.append):
            try:
                if entry := as_entry(record):
                    entries.append(entry)
            except TypeError:
                warnings.append(f"A {record['type']} record of {file.name} is damaged, and is skipped.")
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None

    if not entries:
        raise UsageError(f"{file} is neither a saved conversation nor a --json trace with one event a line.")
    for warning in warnings:
        warn(warning)
    return SavedRun(file.stem, entries)


def find_file(name: str, root: Path) -> Path:
    if os.path.isfile(root / name):
        return root / name
    if not name:
        raise UsageError("Name a file or a saved conversation.")
    try:
        return find_saved(root, name)
    except UsageError as error:
        raise UsageError(f"There is no file {name!r}. {error}") from None


def as_entry(record: Json) -> Entry | None:
    """None for a record that shows nothing. Raises TypeError for one that is damaged."""
    match record["type"]:
        case "task":
            return Task.from_record(record)
        case "steer":
            return Steering(field(record, "text", str))
        case "rewind":
            count = field(record, "tasks", int)
            tasks = "the last task" if count == 1 else f"the last {count} tasks"
            files = "and the files too" if field(record, "files", bool) else "but not the files"
            return Notice(f"The user took back {tasks}, {files}.")
        case "unrewind":
            return Notice("The user brought back what was last taken back.")
        case "result":
            return as_result(record)
        case kind if kind in EVENT_CLASSES:
            return typing.cast(Event, build(EVENT_CLASSES[kind], record))
    return None


def as_result(record: Json) -> Result:
    result: Result = build(Result, record)
    result.stats = build(Stats, field(record, "stats", dict))
    own_fields = {"type", *(one.name for one in dataclasses.fields(Result))}
    result.extra = {name: value for name, value in record.items() if name not in own_fields}
    return result


def build(kind: Any, record: Json) -> Any:
    """An instance of a dataclass, from those fields of a record that the class has."""
    present = [one for one in dataclasses.fields(kind) if one.name in record]
    return kind(**{one.name: field(record, one.name, STORED_TYPES.get(str(one.type), object)) for one in present})
