"""Renders Markdown as it arrives, by only ever appending.

Redrawing is what makes streamed Markdown flicker and repeat in the scrollback. So text is held just until its look
is certain: prose until its markup is closed, code until its line ends, a table until its last row.
"""

import re
from contextlib import suppress
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent_extras.terminal.markup import is_open, styled

# The terminal's own colours, which its theme keeps legible on a dark or a light background.
COLOURS = {
    Token.Comment: "dim",
    Token.Keyword: "magenta",
    Token.String: "green",
    Token.Number: "cyan",
    Token.Name.Function: "bold",
    Token.Name.Class: "bold",
    Token.Name.Tag: "cyan",
    Token.Name.Builtin: "cyan",
    Token.Generic.Inserted: "green",
    Token.Generic.Deleted: "red",
}
SHOWN_MARKS = {"#": "", "*": "• ", "-": "• ", ">": "│ "}

WIDE = "\u2e80-\ud7af\uff00-\uffef"  # scripts that may break between any two characters
WORD = re.compile(rf"(\s*)([{WIDE}][，。、；：？！）]?|[^\s{WIDE}]+)")  # with the space before it
WHOLE_WORDS = re.compile(rf".*[\s{WIDE}]")  # "one two " of "one two thr"
FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})\s*(\S*).*")  # ```python
LINE_START = re.compile(r"(\s*)((?<!\s\s)#{1,6} +|[-*+] +|\d+[.)] +|>(?: |$))?")  # "## ", "  - ", "1. ", "> "
TABLE_CELL = re.compile(r"\|((?:`[^`]*`|\\\||[^|])*)")  # a | in code or after \ does not divide
TABLE_RULE = re.compile(r"[\s|:-]+")  # |---|:-:|

# These bounds, in characters, keep the work linear in the length of a line.
PIECE = 100  # taken in at a time
HOLD_AT_MOST = 400  # beyond that, an open * or ` is taken to be just a character
LONGEST_LINE = 2000  # a longer one is no fence or table row, and is not highlighted
LONGEST_STRING = 4000  # of a string or comment that is followed from line to line


def make_console() -> Console:
    """It follows sys.stdout, and so also writes above a footer."""
    return Console(markup=False, emoji=False, highlight=False)


class MarkdownStream:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.pending = ""  # of the current line
        self.prose: Prose | None = None  # the current line, once its start has been shown
        self.code: CodeBlock | None = None
        self.table_rows: list[str] = []

    def feed(self, text: str) -> None:
        for number, line in enumerate(text.split("\n")):
            if number:
                self.end_line()
            for start in range(0, len(line), PIECE):
                self.pending += line[start : start + PIECE]
                if self.is_prose():
                    self.show_settled()

    def finish(self) -> None:
        if self.pending or self.prose:
            self.end_line()
        self.end_table()
        self.code = None

    def is_prose(self) -> bool:
        """Whether the unfinished line can no longer turn out to be anything else."""
        if self.code:
            return False
        if self.prose or len(self.pending) > LONGEST_LINE:
            return True
        start = self.pending.lstrip()
        return len(start) > 10 and not start.startswith(("|", "```", "~~~"))

    def show_settled(self) -> None:
        prose = self.prose or self.begin_prose()
        whole_words = WHOLE_WORDS.match(self.pending)
        ready = whole_words[0] if whole_words else ""

        if len(self.pending) > HOLD_AT_MOST:
            ready = ready or self.pending
        elif not ready or is_open(ready):
            return
        self.pending = self.pending[len(ready) :]
        prose.add(styled(ready))

    def end_line(self) -> None:
        line = self.pending
        fence = None if self.prose or len(line) > LONGEST_LINE else FENCE.fullmatch(line)

        if fence and (not self.code or self.code.is_closed_by(*fence.groups())):
            self.end_table()
            self.code = None if self.code else CodeBlock(*fence.groups())
            self.console.print(Text(line, "dim"), soft_wrap=True)
        elif self.code:
            self.console.print(self.code.highlight(line), soft_wrap=True)
        elif not self.prose and line.lstrip().startswith("|"):
            self.table_rows.append(line)
        else:
            prose = self.prose or self.begin_prose()
            prose.add(styled(self.pending))
            self.console.print()

        self.pending = ""
        self.prose = None

    def begin_prose(self) -> "Prose":
        self.end_table()
        start = LINE_START.match(self.pending)
        assert start  # it matches even nothing
        self.pending = self.pending[start.end() :]

        mark = start[2] or ""
        margin = start[1].expandtabs(4) + SHOWN_MARKS.get(mark[:1], mark)
        self.console.print(Text(margin), end="", soft_wrap=True)
        self.prose = Prose(self.console, len(margin), "bold underline" if mark.startswith("#") else "")
        return self.prose

    def end_table(self) -> None:
        if lines := self.table_rows:
            self.table_rows = []
            table = as_table(lines, self.console.width)
            self.console.print(table or Text("\n".join(lines)), soft_wrap=not table)


class Prose:
    """One line of the source, which is broken between words as it grows."""

    def __init__(self, console: Console, margin: int, style: str) -> None:
        self.console = console
        self.style = style
        self.column = margin
        self.indent = min(margin, 12)
        self.space = Text()  # held until the next word shows whether the line breaks here

    def add(self, more: Text) -> None:
        text = self.space + more
        text.expand_tabs(4)
        width = self.console.width
        shown = Text(style=self.style)
        row_start = end = 0

        for match in WORD.finditer(text.plain.rstrip()):
            space, word = match.groups()
            may_break = self.column > self.indent and (space or not word.isascii())
            if may_break and self.column + len(space) + cell_len(word) > width:
                shown.append(text[row_start:end])
                shown.append("\n" + " " * self.indent)
                row_start = match.start(2)
                self.column = self.indent + cell_len(word)
            else:
                self.column += len(space) + cell_len(word)
            end = match.end()

        shown.append(text[row_start:end])
        self.space = text[end : end + width]
        self.console.print(shown, end="", soft_wrap=True)


class CodeBlock:
    def __init__(self, fence: str, language: str) -> None:
        self.fence = fence
        self.unclosed = ""  # the lines since a string or comment opened
        self.lexer: Lexer | None = None
        with suppress(ValueError):
            self.lexer = get_lexer_by_name(language, stripnl=False)

    def is_closed_by(self, fence: str, language: str) -> bool:
        return fence.startswith(self.fence) and not language

    def highlight(self, line: str) -> Text:
        if not self.lexer or len(line) > LONGEST_LINE:
            return Text(line)

        source = self.unclosed + line + "\n"
        code = Text()
        kind: Any = Token.Text
        for kind, value in self.lexer.get_tokens(source):
            code.append(value, next((colour for family, colour in COLOURS.items() if kind in family), ""))
        shown = code[len(self.unclosed) : len(code) - 1]

        still_open = kind in Token.String or kind in Token.Comment.Multiline
        self.unclosed = source if still_open and len(source) < LONGEST_STRING else ""
        return shown if shown.plain == line else Text(line)


def as_table(lines: list[str], width: int) -> Table | None:
    """None if the lines are no table, or one with too many columns for the screen."""
    rows = [cells_of(line) for line in lines]
    columns = max(map(len, rows))
    if len(lines) < 2 or not TABLE_RULE.fullmatch(lines[1]) or not 0 < 8 * columns <= width:
        return None

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in rows[0] + [Text()] * (columns - len(rows[0])):
        table.add_column(heading, overflow="fold")
    for row in rows[2:]:
        table.add_row(*row)
    return table


def cells_of(line: str) -> list[Text]:
    cells = TABLE_CELL.findall(line.strip().removesuffix("|"))
    return [styled(cell.strip().replace("\\|", "|")) for cell in cells]
