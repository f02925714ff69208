"""Turns text into rows for the screen: without control codes of its own, fitted to the width, and styled."""

import os
import sys
import textwrap
from typing import TextIO

from agent import printable

WEIGHTS = {"bold": 1, "dim": 2, "italic": 3, "underline": 4}
# The terminal's own colours, which its theme keeps legible on a dark or a light background.
COLOURS = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
VIRTUAL_TERMINAL_PROCESSING = 4
BAR = "│ "  # the one mark that stands beside every row


def can_draw_on(stream: TextIO | None) -> bool:
    """Whether it is a terminal that understands escape codes."""
    if stream is None or not stream.isatty() or os.getenv("TERM") in ("dumb", "unknown"):
        return False
    return enable_escape_codes(stream)


def enable_escape_codes(stream: TextIO) -> bool:
    """A Windows console prints them as text until it is told otherwise."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        console = ctypes.windll.kernel32
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
        mode = ctypes.c_ulong()
        has_mode = console.GetConsoleMode(handle, ctypes.byref(mode))
        return bool(has_mode and console.SetConsoleMode(handle, mode.value | VIRTUAL_TERMINAL_PROCESSING))
    return True


class TextLayout:
    """In a pipe it neither styles nor wraps."""

    def __init__(self, stream: TextIO, styled: bool = True) -> None:
        self.stream = stream
        self.on_terminal = stream.isatty()
        self.draws = styled and can_draw_on(stream)
        self.codes = WEIGHTS if os.getenv("NO_COLOR") else WEIGHTS | COLOURS

    @property
    def size(self) -> os.terminal_size:
        try:
            columns, lines = os.get_terminal_size(self.stream.fileno())
        except (OSError, ValueError):
            columns, lines = 0, 0
        return os.terminal_size((columns or 80, lines or 24))

    def paint(self, text: str, style: str) -> str:
        """`style` is words such as "bold red". The text must already be printable."""
        codes = [str(self.codes[word]) for word in style.split() if word in self.codes]
        return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if self.draws and codes and text else text

    def prose(self, text: str, style: str = "", mark: str = "", mark_style: str = "") -> list[str]:
        """Text that is broken between words. Each line keeps its indentation, and all hang beside the mark."""
        width = self.room_beside(mark)
        rows: list[str] = []
        for line in printable(text).split("\n"):
            if not self.on_terminal or len(line) <= width:
                rows.append(line)
                continue
            indent = line[: len(line) - len(line.lstrip())][: width // 2]
            indent += "  " if mark == BAR else ""  # there, each line is a fact of its own
            # A path or an address stays in one piece, so that it can be copied.
            rows += textwrap.wrap(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        return self.hang(rows, style, mark, mark_style)

    def code(self, text: str, style: str = "", mark: str = "", mark_style: str = "") -> list[str]:
        """Text in which every character counts: none is dropped, and control codes are spelled out."""
        return self.lines(printable(text, exact=True), style, mark, mark_style)

    def lines(self, text: str, style: str = "", mark: str = "", mark_style: str = "") -> list[str]:
        """Text whose spacing counts, such as a command's output."""
        width = self.room_beside(mark)
        rows: list[str] = []
        for line in printable(text).split("\n"):
            rows += fold(line.expandtabs(4), width) if self.on_terminal else [line]
        return self.hang(rows, style, mark, mark_style)

    def pack(self, items: list[str], separator: str, margin: int = 0) -> list[str]:
        """As few lines as hold the items, none of which is broken."""
        lines = items[:1]
        for item in items[1:]:
            joined = lines[-1] + separator + item
            if self.on_terminal and len(joined) + margin > self.size.columns:
                lines.append(item)
            else:
                lines[-1] = joined
        return lines

    def room_beside(self, mark: str) -> int:
        return max(10, self.size.columns - len(mark))

    def hang(self, rows: list[str], style: str, mark: str, mark_style: str) -> list[str]:
        first = self.paint(mark, mark_style or style) if mark.strip() else mark
        below = first if mark == BAR else " " * len(mark)
        marks = [first, *[below] * len(rows)]
        return [mark + self.paint(row, style) for mark, row in zip(marks, rows, strict=False)]


def fold(line: str, width: int) -> list[str]:
    """Cut a line into rows, after a space where there is one in the second half of the row."""
    rows = []
    start = 0
    while len(line) - start > width:
        end = line.rfind(" ", start + width // 2, start + width) + 1 or start + width
        rows.append(line[start:end])
        start = end
    return [*rows, line[start:]]
