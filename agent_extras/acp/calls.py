"""How a call looks in an editor: its title and kind, the place that it works on, and its diff or output."""

import os
from contextlib import suppress
from itertools import zip_longest

from acp import schema

from agent import ToolCall, printable
from agent_extras.conversations.transcript import fenced
from tools import Change, Request, Workspace, scrub

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

LARGEST_WHOLE_DIFF = 1_000_000  # bytes; of a larger file, only the changed lines are sent

# For each tool: its kind, the verb of its title, and the argument that follows the verb.
LOOKS: dict[str, tuple[schema.ToolKind, str, str]] = {
    "read_file": ("read", "Read", "path"),
    "search": ("search", "Search", "pattern"),
    "write_file": ("edit", "Write", "path"),
    "edit_file": ("edit", "Edit", "path"),
    "run_command": ("execute", "", "command"),
    "run_outside_sandbox": ("execute", "", "command"),
    "start_job": ("execute", "", "command"),
    "job": ("execute", "Job", "id"),
    "update_plan": ("think", "Update the plan", ""),
    "fetch_url": ("fetch", "Fetch", "url"),
    "web_search": ("fetch", "Search the web for", "query"),
}
KINDS_OF_REQUESTS: dict[str, schema.ToolKind] = {"read": "read", "edit": "edit", "command": "execute"}


def describe_call(call: ToolCall, call_id: str, workspace: Workspace) -> schema.ToolCallStart:
    kind, verb, argument = LOOKS.get(call.name, ("other", call.name, ""))
    title = f"{verb} {call.arguments.get(argument, '')}".strip() or call.name
    return schema.ToolCallStart(
        tool_call_id=call_id,
        title=printable(title, exact=True),
        kind=kind,
        status="in_progress",
        locations=locations_of_call(call, workspace) if kind in ("read", "search", "edit") else None,
        raw_input=call.arguments,
    )


def locations_of_call(call: ToolCall, workspace: Workspace) -> list[schema.ToolCallLocation] | None:
    path, offset = call.arguments.get("path"), call.arguments.get("offset")
    line = offset if type(offset) is int and 0 < offset < 2**31 else None
    with suppress(ValueError, OSError):  # the arguments have not been checked yet
        if isinstance(path, str):
            return [schema.ToolCallLocation(path=scrub(str(workspace.resolve(path))), line=line)]
    return None


def describe_request(request: Request, call_id: str, workspace: Workspace) -> schema.ToolCallUpdate:
    """All that a person must see before a yes. Some clients go by the kind, so only an ordinary call keeps its own."""
    title = f"{request.title}: {request.command}" if request.command else request.title
    is_ordinary = request.kind == "command" or request.reach == "inside"
    return schema.ToolCallUpdate(
        tool_call_id=call_id,
        title=printable(title, exact=True),
        kind=KINDS_OF_REQUESTS.get(request.kind, "other") if is_ordinary else "other",
        status="pending",
        content=[diff_of(request, workspace) or as_content(printable(request.detail, exact=True))],
        locations=locations_of_request(request),
    )


def locations_of_request(request: Request) -> list[schema.ToolCallLocation] | None:
    if not request.path:
        return None
    line = first_changed_line(request.change) if request.change else None
    return [schema.ToolCallLocation(path=scrub(os.fspath(request.path)), line=line)]


def first_changed_line(change: Change) -> int:
    pairs = zip_longest((change.before or b"").split(b"\n"), change.after.split(b"\n"))
    return next((number for number, (old, new) in enumerate(pairs, 1) if old != new), 1)


def diff_of(request: Request, workspace: Workspace) -> Content | None:
    """The whole file before and after, from which the editor draws the diff."""
    change = request.change
    if not change:
        return None

    sides = (change.before or b"", change.after)
    is_small = max(map(len, sides)) <= LARGEST_WHOLE_DIFF
    old, new = map(workspace.parts.decode, sides) if is_small else (None, None)
    if not old or not new:
        return as_content(printable(request.detail, exact=True), "diff")

    return schema.FileEditToolCallContent(
        path=scrub(os.fspath(change.file)),
        old_text=None if change.before is None else scrub(old.plain),
        new_text=scrub(new.plain),
    )


def as_content(text: str, language: str = "text") -> Content:
    """Editors take text for Markdown, so it is fenced."""
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=fenced(text, language)))
