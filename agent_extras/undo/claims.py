"""Tells apart the work of sessions whose calls overlap.

A call that ends adds its changes, as a claim, to the file of each other session's running call. That call then
reports only what nobody has claimed. Nothing shows which of two commands made a change while both ran, so the first
to end claims it, and both tasks are marked as overlapped.
"""

import json
import os
from contextlib import suppress
from typing import BinaryIO

from agent import UsageError
from agent_extras.undo import tasks
from agent_extras.undo.calls import Call
from agent_extras.undo.snapshots import COARSEST_TICK
from agent_extras.undo.states import State, Transition, state_from_json, status_of
from agent_extras.undo.store import Store, write_all


def claim(call: Call, changes: dict[str, Transition], others: list[str]) -> None:
    """`others` are the files of the other sessions' calls."""
    if not changes or not others:
        return

    is_command = call.paths is None
    line = b"\n" + json.dumps({"since": call.announced_at, "by_command": is_command, "paths": changes}).encode()
    for file in others:
        with suppress(OSError, ValueError), open(file, "r+b", buffering=0) as stream:
            stream.seek(0, os.SEEK_END)
            write_all(stream, line)
            call.task.overlapped |= is_command and not edited_paths(stream)


def edited_paths(announcement: BinaryIO) -> list[str]:
    """Empty if the call is a command."""
    announcement.seek(1)  # on Windows, the call's lock keeps us from reading the first byte
    return json.loads(b"{" + announcement.readline())["paths"] or []


def accept_claims(call: Call) -> list[tuple[str, Transition]]:
    """Let a command start from the states that others left. Returns what it had done to those paths before them."""
    if call.paths is not None or not call.stream or call.stream.closed:
        return []  # an edit knows what it changed

    own = []
    call.stream.seek(call.claims_offset)
    for line in call.stream.read().split(b"\n"):
        with suppress(ValueError):  # half a line, from a full disk
            record = json.loads(line)
            for path, change in tasks.changes_from_json(record["paths"]).items():
                start = call.before.get(path)
                call.task.overlapped |= record.get("by_command", False) and start != change.after
                if call.start_from(path, change.after) and record["since"] > call.announced_at and start not in change:
                    own.append((path, Transition(start, change.before)))

    call.claims_offset = call.stream.tell()
    return own


def without_running_edits(changes: dict[str, Transition], others: list[str]) -> dict[str, Transition]:
    """Another session's edit may have been written, and be waiting for the store's lock to claim it."""
    starts: dict[str, State | None] = {}
    for file in others:
        with suppress(OSError, ValueError), open(file, "rb") as stream:
            if paths := edited_paths(stream):
                before = json.loads(stream.readline())
                starts |= {path: state_from_json(before.get(path)) for path in paths}
    return {path: change for path, change in changes.items() if path not in starts or starts[path] != change.before}


def claimed_since(store: Store, time_ns: int, changes: dict[str, Transition]) -> set[str]:
    """Those of the changes that a task, or the undo of one, has made since that time."""
    claimed = set()
    for task_id in tasks.task_ids(store):
        status = status_of(tasks.file_of(store, task_id))
        if not status or status.st_mtime_ns < time_ns - COARSEST_TICK:
            continue  # which spares reading it

        with suppress(UsageError):
            task = tasks.load(store, task_id)
            if task and max(task.order, task.last_undone_at) >= time_ns:
                for path in changes.keys() & task.paths.keys():
                    before, after = task.paths[path]
                    if changes[path].after == (before if path in task.taken_back else after):
                        claimed.add(path)
    return claimed
