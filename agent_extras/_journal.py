"""The file that holds one conversation. docs/conversations.md describes it."""

import json
import operator
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from agent import UNSIGNED_THOUGHT, ToolCall, UsageError, block_of, blocks_of, is_input, result_step, text_of
from agent_extras._folders import make_private
from tools import Failure, Json, PlanItem, Tool, ToolError, conform, update_plan

VERSION = 1


def read_records(file: Path, warn: Callable[[str], object]) -> Iterator[Json]:
    """The records of a conversation or a --json trace. A damaged line costs only itself."""
    with file.open("rb") as stream:
        wide = stream.read(2) in (b"\xff\xfe", b"\xfe\xff")  # as PowerShell's > writes a trace
    with file.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                record: Json = json.loads(line) if line.strip() else {"type": "blank"}
                if not isinstance(record["type"], str):
                    raise ValueError
                if record["type"] == "conversation" and record["version"] > VERSION:
                    raise UsageError(f"{file} is of format {record['version']}, which needs a newer gemloop.")
            except (ValueError, KeyError, TypeError):
                warn(f"Line {number} of {file.name} is damaged, and is skipped.")
            else:
                yield record


class Journal:
    """Appends whatever has changed in a history. Each step has a number, and a later record of a number wins."""

    def __init__(self, file: Path, header: Json) -> None:
        self.file, self.header = file, {"type": "conversation", "version": VERSION, **header}
        self.stream: BinaryIO | None = None
        self.steps: list[Json] = []  # the history when it was last written
        self.copies: list[Json] = []  # each of those steps as it was then
        self.numbers: list[int] = []
        self.plan: list[PlanItem] = []
        self.next_number = 0
        self.source: tuple[Path, int] | None = None  # the file that was loaded, and its size then

    def load(self, file: Path, warn: Callable[[str], object]) -> list[Json]:
        self.source = (file, file.stat().st_size)
        steps: dict[int, Json] = {}
        for record in read_records(file, warn):
            try:
                if record["type"] == "step":
                    self.next_number = max(self.next_number, record["n"] + 1)
                    steps[record["n"]] = checked(record["step"])
                elif record["type"] == "keep":
                    steps = {n: steps[n] for n in record["steps"] if n in steps}
                elif record["type"] == "plan":
                    self.plan = conform(record["items"], Tool.of(update_plan).parameters["properties"]["items"], "plan")
            except (KeyError, TypeError, AttributeError, ToolError):
                warn(f"A {record['type']} record of {file.name} is damaged, and is skipped.")
        self.numbers, self.steps, self.copies = list(steps), list(steps.values()), list(map(dict, steps.values()))
        return mended(self.steps)

    def changes(self, history: list[Json], plan: list[PlanItem]) -> list[Json]:
        # This runs several times a step, so the long unchanged start is passed over without a Python loop.
        same = [*map(operator.eq, history, self.copies), False].index(False)
        known = {id(self.steps[at]): at for at in range(same, len(self.steps))}
        records, numbers, fresh = [], self.numbers[:same], []
        for step in history[same:]:
            at = known.get(id(step))
            if at is None:
                fresh.append(self.next_number)
                self.next_number += 1
            numbers.append(fresh[-1] if at is None else self.numbers[at])
            if at is None or self.copies[at] != step:
                records.append({"type": "step", "n": numbers[-1], "step": step})
        if numbers != self.numbers + fresh:
            records.append({"type": "keep", "steps": numbers})
        if plan != self.plan:
            records.append({"type": "plan", "items": plan})
        self.steps, self.numbers, self.plan = list(history), numbers, list(plan)
        self.copies[same:] = map(dict, history[same:])
        return records

    def append(self, records: list[Json], redact: Callable[[str], str]) -> None:
        self.stream = self.stream or self.open()
        self.stream.write(redact("".join(json.dumps(record) + "\n" for record in records)).encode())
        self.stream.flush()

    def open(self) -> BinaryIO:
        """Nothing is opened before there is something to write, so resuming and leaving changes nothing."""
        start = json.dumps(self.header).encode() + b"\n"
        if self.source:
            file, size = self.source
            start = file.read_bytes()[:size]
            ending = b"" if start.endswith(b"\n") else b"\n"  # half a record must not spoil the next one
            stream = open_locked(file)
            if stream and file.stat().st_size == size:
                stream.write(ending)
                return stream
            if stream:
                stream.close()
            start += ending  # another terminal has carried it on, so this one carries on in a copy
        make_private(self.file.parent)
        stream = open_locked(self.file) or self.file.open("ab")
        stream.write(start)
        return stream

    def close(self) -> None:
        if self.stream:
            self.stream.close()


def open_locked(file: Path) -> BinaryIO | None:
    if sys.platform == "win32":
        return None
    import fcntl

    stream = os.fdopen(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        stream.close()
        return None
    return stream


def checked(step: Json) -> Json:
    needs = {
        "user_input": ["content"],
        "model_output": ["content"],
        "thought": ["signature"],
        "function_call": ["id", "name", "arguments"],
        "function_result": ["call_id", "name", "result"],
    }
    if any(step[key] in ("", [], None) for key in needs.get(step["type"], [])):
        raise KeyError
    if not all(block.get("text") for block in blocks_of(step) if block["type"] == "text"):
        raise KeyError
    return step


def mended(steps: list[Json]) -> list[Json]:
    """Make a valid history of steps among which some are missing."""
    rounds: list[tuple[list[Json], list[Json]]] = [([], [])]  # what the model said, and the inputs that followed
    for step in steps:
        if not is_input(step) and (rounds[-1][1] or len(rounds) == 1):
            rounds.append(([], []))
        rounds[-1][is_input(step)].append(step)
    history = [] if rounds[0][1] or not steps else [note("[The start of the conversation was lost.]")]
    for said, inputs in rounds:
        calls = [ToolCall(s["id"], s["name"], {}) for s in said if s["type"] == "function_call"]
        history += [dict(UNSIGNED_THOUGHT), *said] if calls and said[0]["type"] != "thought" else said
        for call in calls:
            found = [n for n, s in enumerate(inputs) if (s.get("call_id"), s.get("name")) == (call.id, call.name)]
            lost = result_step(call, Failure("The record of this result was lost. The call may or may not have run."))
            history.append(inputs.pop(found[0]) if found else lost)
        history += [s if "content" in s else note(f"[An earlier {s['name']} gave:]\n{text_of([s])}") for s in inputs]
    return history


def note(text: str) -> Json:
    return {"type": "user_input", "content": [block_of(text)]}
