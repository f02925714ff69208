"""Small facts about a history's steps, which several capabilities need."""

import itertools
from collections.abc import Iterator

import tools
from agent import block_of, blocks_of
from tools import Json, PlanItem


def is_input(step: Json) -> bool:
    return step["type"] in ("user_input", "function_result")


def message(text: str) -> Json:
    return {"type": "user_input", "content": [block_of(text)]}


def unanswered(history: list[Json]) -> Iterator[Json]:
    """The inputs since the model's last reply, the newest first."""
    return itertools.takewhile(is_input, reversed(history))


def withhold_latest_input(history: list[Json]) -> None:
    """What made the API reject one request would make it reject every later one."""
    note = block_of("[Withheld: the API rejected this content.]")
    for step in unanswered(history):
        key = "content" if step["type"] == "user_input" else "result"
        step[key] = [note for _ in blocks_of(step)]


def checklist(plan: list[PlanItem]) -> str:
    """A plan as the model is shown it."""
    return tools.update_plan(plan, workspace=tools.Workspace()) if plan else ""
