"""What the editor shows of one conversation: events become updates, as they happen or from a saved file."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from acp import schema

from agent import Notice, Result, Text, Thought, ToolCall, ToolResult, printable
from agent_extras.acp.calls import as_content, describe_call, diff_of, locations_of_request
from agent_extras.conversations.replay import Entry, Steering
from agent_extras.conversations.timeline import Task
from agent_extras.conversations.transcript import escaped, fenced
from agent_extras.events import STOPS
from agent_extras.receipt import receipt_lines
from tools import Request, Workspace

Chunk = schema.UserMessageChunk | schema.AgentMessageChunk | schema.AgentThoughtChunk


def new_id() -> str:
    """Calls get one too: the editor needs them unique, and some providers number theirs anew in each reply."""
    return str(uuid.uuid4())


class View:
    def __init__(self, send: Callable[[Any], None], workspace: Workspace) -> None:
        self.send = send
        self.workspace = workspace
        self.message_kind: type[Chunk] | None = None  # of the message that further text would continue
        self.message_id = ""
        self.call_id: str | None = None  # of the call under way

    def show(self, entry: Entry, request: Request | None = None) -> None:
        """`request` is what a result's call did, if that is known."""
        match entry:
            case Task() | Steering():
                self.end_call()
                self.message_kind = None
                self.write(schema.UserMessageChunk, entry.text)
            case Text():
                self.write(schema.AgentMessageChunk, entry.text)
            case Thought():
                self.write(schema.AgentThoughtChunk, entry.text)
            case Notice():
                self.say("  \n".join(f"> {escaped(line)}" for line in entry.text.splitlines()))
            case ToolCall():
                self.begin_call(entry)
            case ToolResult():
                self.end_call(entry, request)
            case Result():
                self.end_call()
                self.show_receipt(entry)

    # Messages

    def write(self, kind: type[Chunk], text: str) -> None:
        if kind is not self.message_kind:
            self.message_kind, self.message_id = kind, new_id()
        self.send(kind(content=schema.TextContentBlock(text=printable(text)), message_id=self.message_id))

    def say(self, markdown: str) -> None:
        """gemloop's own words. The blank lines are for editors that join them to the model's."""
        gap = "\n\n" if self.message_kind is schema.AgentMessageChunk else ""
        self.message_kind = None
        self.write(schema.AgentMessageChunk, f"{gap}{markdown}\n\n")
        self.message_kind = None

    def say_lines(self, lines: Sequence[str], language: str = "text") -> None:
        if lines:
            self.say(fenced("\n".join(lines), language))

    def show_receipt(self, result: Result) -> None:
        lines = receipt_lines(result.extra)
        if result.stop != "done":
            lines.append(STOPS[result.stop][1] if result.stop in STOPS else result.stop)
        self.say_lines(lines)

    # Calls

    def begin_call(self, call: ToolCall) -> None:
        self.end_call()
        self.call_id, self.message_kind = new_id(), None
        self.send(describe_call(call, self.call_id, self.workspace))

    def end_call(self, result: ToolResult | None = None, request: Request | None = None) -> None:
        """With no result, the task was stopped during the call."""
        if not self.call_id:
            return

        update = schema.ToolCallProgress(tool_call_id=self.call_id, status="failed")
        if result:
            update.content = [as_content(result.text)]
        if result and not result.is_error:
            update.status = "completed"
            if request and (diff := diff_of(request, self.workspace)):
                update.content, update.locations = [diff], locations_of_request(request)
        self.send(update)
        self.call_id = None
