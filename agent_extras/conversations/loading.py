"""Reads a saved conversation back, and mends its history where records are lost."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from agent import UNSIGNED_THOUGHT, ToolCall, block_of, blocks_of, result_step, text_of
from agent_extras.conversations.journal import field, read_records
from agent_extras.conversations.provenance import Provenance, after_step, after_task
from agent_extras.conversations.timeline import Context, Timeline
from agent_extras.history import is_input
from tools import Failure, Json, PlanItem

REQUIRED_FIELDS: dict[str, dict[str, type]] = {
    "user_input": {"content": list},
    "model_output": {"content": list},
    "thought": {"signature": str},
    "function_call": {"id": str, "name": str, "arguments": dict},
    "function_result": {"call_id": str, "name": str, "result": list},
}
LOST_RESULT = Failure("The record of this result was lost. The call may or may not have run.")
CHARACTERS_PER_TOKEN = 4


class Saved:
    """What a file says, once every record of it has been applied."""

    def __init__(self, file: Path, warn: Callable[[str], object]) -> None:
        self.size = file.stat().st_size
        self.saved_ns = file.stat().st_mtime_ns
        self.changed_files: set[str] = set()
        self.workspace: str | None = None
        self.steps: dict[int, Json] = {}
        self.next_number = 0
        self.plan: list[PlanItem] = []
        self.timeline = Timeline()
        self.counted_tokens = 0  # by the API; 0 if the history was rearranged after that
        self.cost_usd: float | None = None
        self.provenance: Provenance | None = None  # None if no model has seen it

        for record in read_records(file, warn):
            try:
                self.apply(record)
            except (KeyError, TypeError):
                warn(f"A {record['type']} record of {file.name} is damaged, and is skipped.")

    def apply(self, record: Json) -> None:
        match record["type"]:
            case "conversation":
                self.move_to(field(record, "workspace", str))
            case "step":
                number = field(record, "n", int)
                self.next_number = max(self.next_number, number + 1)
                self.steps[number] = checked_step(record["step"])
                self.provenance = after_step(record["step"], self.provenance)
            case "keep":
                self.steps = {n: self.steps[n] for n in field(record, "steps", list) if n in self.steps}
                self.counted_tokens = 0
            case "plan":
                self.plan = [checked_plan_item(item) for item in field(record, "items", list)]
            case "task" | "rewind" | "unrewind":
                self.timeline.follow(record, Context(list(self.steps.values()), self.plan))
                if record["type"] == "task":
                    self.provenance = after_task(record, self.provenance)
            case "model":
                self.provenance = after_task(record, self.provenance)
            case "usage":
                self.counted_tokens = field(record, "input_tokens", int) + field(record, "output_tokens", int)
            case "text":  # all there is of the answer, if the task never came to its result
                self.set_answer(field(record, "text", str))
            case "result":
                self.set_answer(field(record, "answer", str))
                self.add_cost(field(record, "cost_usd", int | float | None))
                self.changed_files.update(map(str, field(record, "changed_files", list | None) or []))

    def move_to(self, workspace: str) -> None:
        """Undo's store belongs to a workspace, so it knows nothing of the tasks that were done in another."""
        if workspace != self.workspace:
            rewound = [checkpoint for rewind in self.timeline.rewinds for checkpoint in rewind.checkpoints]
            for checkpoint in [*self.timeline.standing, *rewound]:
                checkpoint.task = dataclasses.replace(checkpoint.task, undo_id=None)
        self.workspace = workspace

    def set_answer(self, text: str) -> None:
        if self.timeline.standing:
            self.timeline.standing[-1].answer = text

    def add_cost(self, usd: float | None) -> None:
        if usd is not None:
            self.cost_usd = (self.cost_usd or 0) + usd

    def context_tokens(self) -> int:
        return self.counted_tokens or len(text_of(list(self.steps.values()))) // CHARACTERS_PER_TOKEN


def checked_step(step: Json) -> Json:
    """Raise TypeError for a step that the API would reject."""
    for name, kind in REQUIRED_FIELDS.get(field(step, "type", str), {}).items():
        if field(step, name, kind) in ("", []):
            raise TypeError(f"{name} is empty")
    for block in blocks_of(step):
        if field(block, "type", str) == "text" and not field(block, "text", str):
            raise TypeError("a text is empty")
    return step


def checked_plan_item(item: Json) -> PlanItem:
    if field(item, "status", str) not in ("pending", "in_progress", "done"):
        raise TypeError("the status is unknown")
    return {"text": field(item, "text", str), "status": item["status"]}


def mended(steps: list[Json]) -> list[Json]:
    """Make a valid history of steps among which some are missing."""
    history = []
    if steps and not is_input(steps[0]):
        history.append(note("[The start of the conversation was lost.]"))

    reply: list[Json] = []
    inputs: list[Json] = []
    for step in steps:
        if inputs and not is_input(step):
            history += mended_round(reply, inputs)
            reply, inputs = [], []
        (inputs if is_input(step) else reply).append(step)
    return history + mended_round(reply, inputs)


def mended_round(reply: list[Json], inputs: list[Json]) -> list[Json]:
    """A reply, then a result for each of its calls, then whatever else the model was told."""
    calls = [ToolCall(step["id"], step["name"], {}) for step in reply if step["type"] == "function_call"]
    if calls:  # they must follow a thought, before which only the steps of Google's own tools may come
        first = next(at for at, step in enumerate(reply) if step["type"] in REQUIRED_FIELDS)
        if reply[first]["type"] != "thought":
            reply = [*reply[:first], dict(UNSIGNED_THOUGHT), *reply[first:]]

    waiting = {(call.id, call.name) for call in calls}
    results = {}
    messages = []
    for step in inputs:
        if step["type"] == "user_input":
            messages.append(step)
        elif (step["call_id"], step["name"]) in waiting:
            waiting.remove((step["call_id"], step["name"]))
            results[step["call_id"]] = step
        else:
            messages.append(note(f"[An earlier {step['name']} gave:]\n{text_of([step])}"))

    return [*reply, *(results.get(call.id) or result_step(call, LOST_RESULT) for call in calls), *messages]


def note(text: str) -> Json:
    return {"type": "user_input", "content": [block_of(text)]}
