"""From the bytes that a command wrote to the text that a person would have seen."""

import re

from agent import CONTROL_CODE
from agent_extras.files.text import decode
from tools import Failure

LONGEST_TITLE = 80
CURSOR_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")  # such as ESC [2A, for two rows
EMPTY_LINES = re.compile(r"\n{6,}")
TO_LINE_START = re.compile(r"\r|\x1b\[[01]?G")
TEXT_THEN_BACKSPACES = re.compile(r"([^\x08]*+)(\x08*)")  # such as "12%\b\b\b"


def as_text(data: bytes) -> str:
    document = decode(data)
    text = document.text if document else data.decode(errors="replace")
    return last_state(text).rstrip()


def tidy(output: str) -> str:
    """A job's output. Dev servers clear their terminal with a screenful of empty lines, of which one is enough."""
    return EMPTY_LINES.sub("\n\n", last_state(output)).rstrip()


def last_state(output: str) -> str:
    """Output as a terminal would leave it: without codes, and with only the last drawing of each progress bar."""
    if not CONTROL_CODE.search(output):
        return output

    lines: list[str] = []
    for line in output.split("\n"):
        rows_up = sum(int(count or 1) for count in CURSOR_UP.findall(line))
        del lines[max(0, len(lines) - rows_up) :]
        lines.append(last_drawing(line))
    return "\n".join(lines)


def last_drawing(line: str) -> str:
    if "\b" in line:
        line = TEXT_THEN_BACKSPACES.sub(apply_backspaces, line)

    for drawing in reversed(TO_LINE_START.split(line)):
        if visible := CONTROL_CODE.sub("", drawing):
            return visible
    return ""


def apply_backspaces(match: re.Match[str]) -> str:
    text, backspaces = match.groups()
    return text[: max(0, len(text) - len(backspaces))]


def title_of(command: str) -> str:
    line = command.strip().partition("\n")[0][:LONGEST_TITLE]
    return line if line == command.strip() else line + "…"


def with_note(output: str, note: str) -> str:
    """A failure stays one, with its exit code."""
    if not isinstance(output, Failure):
        return f"{output}\n{note}"
    noted = Failure(f"{output}\n{note}")
    vars(noted).update(vars(output))
    return noted
