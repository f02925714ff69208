"""Shows a task's events, so that the eye finds the messages, the calls, the answer and the receipt."""

import re

from agent import Event, Notice, Result, Text, Thought, ToolCall, ToolResult, printable
from agent_extras.events import STOPS, Steer
from agent_extras.receipt import receipt_lines
from agent_extras.session.session_agent import CallRecord
from agent_extras.terminal.calls import LOOKUPS, CallView
from agent_extras.terminal.diffs import diff_rows
from agent_extras.terminal.layout import BAR
from agent_extras.terminal.screen import Dialogue, Screen
from tools import Request

THOUGHT_HEADING = re.compile(r"\*\*(.+?)\*\*")  # **Reading the parser**


class Transcript(Screen):
    def __init__(self, markdown: bool, bell: bool, receipt: bool) -> None:
        super().__init__(markdown, bell)
        self.has_receipt = receipt
        self.calls: list[CallRecord] = []  # of the current task; a replay has none
        self.shows_thoughts = False
        self.thoughts: list[str] = []
        self.call: CallView | None = None  # the one under way
        self.block = ""  # the kind of thing that was shown last

    def show(self, event: Event) -> None:
        if not isinstance(event, Thought):
            self.show_thoughts()

        match event:
            case Text():
                if self.block != "text" or not self.live:  # a spinner alone would stand in the text's way
                    self.activity.begin("Writing" if self.live else "")
                self.begin_block("text")
                self.write(printable(event.text))
            case Thought():
                self.think(event.text)
            case Notice():
                self.show_notice(event)
            case ToolCall():
                self.begin_call(event)
            case ToolResult():
                self.end_call(event, self.calls[-1] if self.calls else None)
            case Steer():
                self.show_message(event.text)
                self.activity.begin("Thinking")
            case Result():
                self.show_receipt(event)

    def show_message(self, text: str) -> None:
        """Something that the person has sent."""
        self.begin_block("message", always=True)
        self.print(self.layout.prose(text, "bold", "> ", "bold magenta"))

    def begin_block(self, kind: str, always: bool = False) -> None:
        """An empty line comes between things of different kinds."""
        if (always or kind != self.block) and self.block and self.layout.on_terminal:
            self.print([""])
        self.block = kind

    def think(self, text: str) -> None:
        if headings := THOUGHT_HEADING.findall(text):
            self.activity.label = headings[-1]
        if self.shows_thoughts:
            self.thoughts.append(text)  # some models think a word at a time

    def show_thoughts(self) -> None:
        if text := "".join(self.thoughts).strip():
            self.begin_block("thought")
            self.say(text, "dim italic")
        self.thoughts.clear()

    def show_notice(self, notice: Notice) -> None:
        if not self.call:
            self.begin_block("notice")
        self.print(self.layout.prose(notice.text, "yellow", "  " if self.call and self.layout.on_terminal else ""))
        if notice.wait:
            self.activity.begin("Waiting", notice.wait)
        elif not self.call:
            self.activity.begin("Working")

    def begin_call(self, call: ToolCall) -> None:
        is_lookup = call.name in LOOKUPS
        self.settle()
        self.begin_block("lookup" if is_lookup else "call", always=not is_lookup)
        self.call = CallView(self.layout, call)
        self.print(self.call.start())
        self.activity.begin("Running" if self.call.has_heading else f"{call.name} {self.call.subject()}")

    def end_call(self, result: ToolResult, record: CallRecord | None) -> None:
        view = self.call or CallView(self.layout, ToolCall(result.id, result.name, {}))
        self.call = None
        self.activity.begin("Thinking")
        self.print(view.finish(result, diff_of(record), refused=bool(record and record.refused)))

    def show_request(self, request: Request, dialogue: Dialogue) -> str:
        """Show whatever of it is not yet on the screen. Returns a title for the question, if one is still due."""
        layout = dialogue.layout
        view = self.call if dialogue.shares_the_screen else None
        if view:
            self.print(view.before_question())

        if request.kind == "edit":
            dialogue.print(diff_rows(layout, request.detail))
            if view:
                view.shown_diff = request.detail
            return request.title

        if view and view.command and request.detail == view.command:
            return "" if request.kind == "command" else request.title

        dialogue.print(layout.code(request.title, "bold") + layout.code(request.detail.removesuffix("\n")))
        return ""

    def show_receipt(self, result: Result) -> None:
        self.activity.begin("")
        if self.call:  # it was stopped
            self.print(self.call.heading() + self.layout.prose("stopped", "yellow", "  ✗ "))
            self.call = None

        self.settle()
        self.begin_block("receipt", always=True)
        bar = BAR if self.layout.on_terminal else ""
        for line in receipt_lines(result.extra) if self.has_receipt else []:
            self.print(self.layout.prose(line, "", bar, "cyan"))
        self.print(
            self.layout.prose(self.statistics(result), "dim" if result.stop == "done" else "yellow", bar, "cyan")
        )

    def statistics(self, result: Result) -> str:
        stats = result.stats
        share = stats.cached_tokens / max(1, stats.input_tokens)
        cached = f" ({stats.cached_tokens:,} cached, {share:.0%})" if stats.cached_tokens else ""
        facts = [
            STOPS[result.stop][1] if result.stop in STOPS else result.stop,
            f"steps {stats.model_calls}",
            f"calls {stats.tool_calls}",
            f"tokens {stats.input_tokens:,} in{cached}, {stats.output_tokens:,} out",
            f"{stats.seconds:.1f} s",
        ]
        if self.has_receipt and isinstance(cost := result.extra.get("cost_usd"), int | float):
            facts.append(f"${cost:.4f}")
        return "\n".join(self.layout.pack(facts, " · ", margin=2))


def diff_of(record: CallRecord | None) -> str:
    request = record.request if record and record.ran else None
    return request.detail if request and request.kind == "edit" else ""
