"""How a tool call and its result look."""

import json

from agent import ToolCall, ToolResult
from agent_extras.commands import last_state
from agent_extras.terminal.diffs import diff_rows
from agent_extras.terminal.layout import TextLayout

LOOKUPS = ("read_file", "search")  # their outcome is a few words, which share the call's line
SHELLS = ("run_command", "run_outside_sandbox", "start_job")
NAMING_ARGUMENTS = ("pattern", "path", "glob", "url", "query")

COMMAND_LINES = 8
OUTPUT_LINES, FAILURE_LINES = 5, 12
DIFF_ROWS = 40
LONGEST_LINE = 300


class CallView:
    """One call on the screen. Each part of it is shown once, and all of a command is shown before a question."""

    def __init__(self, layout: TextLayout, call: ToolCall) -> None:
        self.layout = layout
        self.call = call
        self.has_heading = False
        self.shown_diff = ""

        self.command = str(call.arguments.get("command", "")) if call.name in SHELLS else ""
        self.unshown_lines = self.command.split("\n")[COMMAND_LINES:]

    def start(self) -> list[str]:
        return [] if self.call.name in LOOKUPS else self.heading()

    def heading(self, outcome: str = "") -> list[str]:
        if self.has_heading:
            return []
        self.has_heading = True

        if self.command:
            start = "\n".join(self.command.split("\n")[:COMMAND_LINES])
            note = (
                self.layout.prose("● outside the sandbox", "yellow") if self.call.name == "run_outside_sandbox" else []
            )
            return note + self.layout.code(start, "bold", "$ ", "bold cyan")

        title = f"{self.call.name} {self.subject()}".rstrip()
        rows = self.layout.code(title, "bold", "● ", "cyan")
        if outcome and len(f"● {title} · {outcome}") > self.layout.size.columns:
            return rows + self.layout.prose(outcome, "dim", "  ")
        if outcome:
            rows[-1] += self.layout.paint(f" · {outcome}", "dim")
        return rows

    def subject(self) -> str:
        arguments = self.call.arguments
        if named := [str(arguments[name]) for name in NAMING_ARGUMENTS if name in arguments]:
            return shorten(" ".join(named))
        if self.call.name == "job" and "action" in arguments:
            return shorten(" ".join(str(arguments[name]) for name in ("id", "action", "text") if name in arguments))
        if not arguments or self.call.name == "update_plan":
            return ""
        return shorten(json.dumps(arguments, ensure_ascii=False))

    def before_question(self) -> list[str]:
        rest, self.unshown_lines = self.unshown_lines, []
        return self.heading() + (self.layout.code("\n".join(rest), "bold", "  ") if rest else [])

    def finish(self, result: ToolResult, diff: str, refused: bool) -> list[str]:
        if self.call.name in LOOKUPS and not result.is_error and "\n" in result.text:
            outcome = self.extent(result.text)
            return self.heading(outcome) or self.layout.prose(outcome, "dim", "  ✓ ", "green")

        rows = self.heading()
        if self.unshown_lines:
            rows += self.layout.prose(f"  … {len(self.unshown_lines):,} more lines of the command", "dim")
        if refused:  # the later lines are for the model
            return rows + self.layout.prose(shorten(result.text.partition("\n")[0]), "yellow", "  ✗ ")
        if self.call.name == "update_plan" and not result.is_error:
            return rows + self.layout.prose(result.text, "", "  ")
        if diff and diff != self.shown_diff and not result.is_error:
            rows += diff_rows(self.layout, diff, DIFF_ROWS)
        return rows + self.report(result)

    def extent(self, text: str) -> str:
        *lines, unended = text.split("\n")
        is_note = unended.startswith("[") and unended.endswith("]")  # a tool's remark follows its lines, in brackets
        count = len(lines) + bool(unended and not is_note)
        if self.call.name == "search":
            return f"{count:,} line" if count == 1 else f"{count:,} lines"

        offset = self.call.arguments.get("offset")
        first = max(1, offset) if isinstance(offset, int) else 1
        return f"lines {first}–{first + count - 1}"

    def report(self, result: ToolResult) -> list[str]:
        """The first line, which says how it went, and the last few."""
        headline, *lines = last_state(result.text).rstrip().split("\n")
        if result.is_error:
            rows = self.layout.prose(shorten(headline), "red", "  ✗ ")
        else:
            rows = self.layout.prose(shorten(headline), "dim", "  ✓ ", "green")

        most = FAILURE_LINES if result.is_error else OUTPUT_LINES
        # Of a command that went well a glance will do, and /output has the rest.
        is_glance = self.command and not result.is_error and self.layout.on_terminal
        longest = self.layout.room_beside("    ") if is_glance else LONGEST_LINE
        if len(lines) > most + 1:
            where = " (/output)" if self.command else ""
            lines = [f"… {len(lines) - most:,} more lines{where}", *lines[-most:]]
        for line in lines:
            rows += self.layout.lines(shorten(line.expandtabs(4), longest), "dim", "    ")
        return rows


def shorten(text: str, longest: int = LONGEST_LINE) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
