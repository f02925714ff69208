"""--replay FILE: show a saved conversation or a --json trace again. No key, no request, no tool."""

import argparse
import dataclasses
import os
from pathlib import Path

from agent import App, Event, Notice, Result, Stats, Text, Thought, ToolCall, ToolResult, Usage, UsageError
from agent_extras._folders import workspace_folder
from agent_extras._journal import read_records
from agent_extras._seam import wrap
from tools import Json

KINDS = {"text": Text, "thought": Thought, "notice": Notice, "tool_call": ToolCall, "tool_result": ToolResult}
KINDS |= {"usage": Usage, "result": Result}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replay", metavar="FILE", help="show a saved conversation (file or ID) or a --json trace")


def attach(app: App) -> None:
    if app.args.replay is not None:
        wrap(app, "start")(lambda _: replay(app, app.args.replay))


def replay(app: App, name: str) -> int:
    by_id = workspace_folder("conversations", app.agent.workspace.root) / f"{name}.jsonl"
    if not (file := next(filter(os.path.isfile, [Path(name), by_id]), None)):
        raise UsageError(f"There is no file or saved conversation {name!r}.")
    warnings: list[str] = []
    records = [record for record in read_records(file, warnings.append) if record["type"] in (*KINDS, "task")]
    if not records:
        raise UsageError(f"{file} is neither a saved conversation nor a --json trace.")
    for record in records:
        try:
            if record["type"] == "task":
                app.terminal.say(f"> {record['text']}", "bold")
            else:
                app.render(as_event(record))
        except (KeyError, TypeError, ValueError, AttributeError):
            warnings.append(f"A {record['type']} record is damaged, and is skipped.")
    for warning in warnings:
        app.terminal.say(warning, "yellow")
    app.terminal.settle()
    return 0


def as_event(record: Json) -> Event:
    kind = KINDS[record["type"]]
    known = fields_for(kind, record)
    if kind is Result:
        extra = {name: value for name, value in record.items() if name not in known and name != "type"}
        known |= {"stats": Stats(**fields_for(Stats, record["stats"])), "extra": extra}
    event: Event = kind(**known)
    return event


def fields_for(kind: type, record: Json) -> Json:
    return {field.name: record[field.name] for field in dataclasses.fields(kind) if field.name in record}
