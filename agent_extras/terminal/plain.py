"""The terse look of --no-extras: a line for each call, a few for its result, and no receipt."""

from agent import Result, ToolCall, ToolResult
from agent_extras.events import abridge
from agent_extras.session.session_agent import CallRecord
from agent_extras.terminal.calls import LOOKUPS
from agent_extras.terminal.screen import Dialogue
from agent_extras.terminal.transcript import Transcript
from tools import Request

SHOWN_ARGUMENTS = ("command", "pattern", "path", "glob")


class PlainTranscript(Transcript):
    def begin_block(self, kind: str, always: bool = False) -> None:
        """Nothing is set apart."""

    def begin_call(self, call: ToolCall) -> None:
        shown = [str(value) for name, value in call.arguments.items() if name in SHOWN_ARGUMENTS]
        self.say(f"● {call.name} {abridge(' '.join(shown), 3)}".rstrip(), "bold")
        self.activity.begin("Running")

    def end_call(self, result: ToolResult, record: CallRecord | None) -> None:
        self.say(summarise(result), "red" if result.is_error else "" if result.name == "update_plan" else "dim")
        self.activity.begin("Thinking")

    def show_request(self, request: Request, dialogue: Dialogue) -> str:
        from agent_extras.files.diffs import diff_style

        rows = dialogue.layout.code(request.title, "bold")
        for line in request.detail.removesuffix("\n").split("\n"):
            rows += dialogue.layout.code(line, diff_style(line) if request.kind == "edit" else "")
        dialogue.print(rows)
        return ""

    def show_receipt(self, result: Result) -> None:
        self.activity.begin("")
        self.say(self.statistics(result), "dim" if result.stop == "done" else "yellow")


def summarise(result: ToolResult) -> str:
    if result.name == "update_plan" and not result.is_error:
        return "  " + abridge(result.text, 50)
    if result.name in LOOKUPS and not result.is_error and "\n" in result.text:
        return f"  ✓ lines: {len(result.text.splitlines())}"
    return f"  {'✗' if result.is_error else '✓'} {abridge(result.text, 7)}"
