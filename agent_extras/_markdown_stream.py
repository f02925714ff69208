"""Renders Markdown as it arrives, by only ever appending.

Redrawing is what makes streamed Markdown flicker and repeat in the scrollback. So text is held just until its look
is certain: prose until its markup is closed, code until its line ends, a table until its last row.
"""

import re
from contextlib import suppress
from typing import Any

from markdown_it import MarkdownIt
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# HTML, entities and escapes are left as typed: in replies about code they are nearly always meant literally.
INLINE = MarkdownIt("zero").enable(["backticks", "emphasis", "strikethrough", "link"])
INLINE.normalizeLink = str  # type: ignore[method-assign, assignment]  # as written, not percent-encoded
MARKS = {"**": "bold", "*": "italic", "~~": "strike"}
# The terminal's own colours, which its theme keeps legible on a dark or a light background.
COLOURS = {Token.Comment: "dim", Token.Keyword: "magenta", Token.String: "green", Token.Number: "cyan"}
COLOURS |= {Token.Name.Function: "bold", Token.Name.Class: "bold", Token.Name.Tag: "cyan", Token.Name.Builtin: "cyan"}
COLOURS |= {Token.Generic.Inserted: "green", Token.Generic.Deleted: "red"}
WIDE = "\u2e80-\ud7af\uff00-\uffef"  # scripts that may break between any two characters
FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})\s*(\S*).*")
PREFIX = re.compile(r"(\s*)((?<!\s\s)#{1,6} +|[-*+] +|\d+[.)] +|>(?: |$))?")
HOLD_AT_MOST = 400  # characters; beyond that, an open * or ` is taken to be just a character


class MarkdownStream:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.pending = ""  # of the current line
        self.style: str | None = None  # of the current line of prose, once its start has been shown
        self.column = self.indent = 0
        self.space = ""  # held until the next word shows whether the line breaks here
        self.fence, self.open_code = "", ""  # the fence we are in, and its lines since a string or comment opened
        self.lexer: Any = None
        self.rows: list[str] = []

    def feed(self, text: str) -> None:
        first, *others = text.split("\n")
        self.pending += first
        for piece in others:
            self.end_line()
            self.pending = piece
        start = self.pending[:80].lstrip()
        is_prose = not self.fence and len(start) > 10 and not start.startswith(("|", "```", "~~~"))
        if self.style is not None or is_prose:
            self.begin_prose()
            self.show_settled()

    def finish(self) -> None:
        if self.pending or self.style is not None:
            self.end_line()
        self.end_table()
        self.fence = ""

    def end_line(self) -> None:
        line, fence = self.pending, FENCE.fullmatch(self.pending) if self.style is None else None
        if fence and (not self.fence or (fence[1].startswith(self.fence) and not fence[2])):
            self.end_table()
            self.fence, self.open_code, self.lexer = "" if self.fence else fence[1], "", None
            with suppress(ValueError):
                self.lexer = get_lexer_by_name(fence[2], stripnl=False)
            self.console.print(Text(line, "dim"), soft_wrap=True)
        elif self.fence:
            self.console.print(self.highlight(line), soft_wrap=True)
        elif self.style is None and line.lstrip().startswith("|"):
            self.rows.append(line)
        else:
            self.begin_prose()
            self.put(inline(self.pending))
            self.console.print()
        self.pending, self.style, self.column, self.space = "", None, 0, ""

    def begin_prose(self) -> None:
        if self.style is not None:
            return
        self.end_table()
        prefix = PREFIX.match(self.pending)
        assert prefix
        margin, mark = prefix[1].expandtabs(4), prefix[2] or ""
        self.style = "bold underline" if mark.startswith("#") else ""
        shown = margin + {"#": "", "*": "• ", "-": "• ", ">": "│ "}.get(mark[:1], mark)
        self.pending, self.column, self.indent = self.pending[prefix.end() :], len(shown), min(len(shown), 12)
        self.console.print(Text(shown), end="", soft_wrap=True)

    def show_settled(self) -> None:
        whole_words = re.match(rf".*[\s{WIDE}]", self.pending)
        ready = whole_words[0] if whole_words else ""
        if len(self.pending) > HOLD_AT_MOST:
            ready = ready or self.pending
        elif not ready or is_open(ready):
            return
        self.pending = self.pending[len(ready) :]
        self.put(inline(ready))

    def put(self, text: Text) -> None:
        """Append styled words, breaking lines between them."""
        out, width = Text(), self.console.width
        words = list(re.finditer(rf"\s+|[{WIDE}][，。、；：？！）]?|[^\s{WIDE}]+", text.plain))
        for word in text.divide([word.start() for word in words[1:]]) if words else []:
            if word.plain.isspace():
                self.space += word.plain.replace("\t", "    ")
                continue
            if self.column + len(self.space) + word.cell_len > width and self.column > self.indent:
                self.space, self.column = "\n" + " " * self.indent, -1
            out.append(self.space).append(word)
            self.column += len(self.space) + word.cell_len
            self.space = ""
        out.stylize(self.style or "")
        self.console.print(out, end="", soft_wrap=True)

    def highlight(self, line: str) -> Text:
        if not self.lexer or len(line) > 2000:
            return Text(line)
        code, kind = Text(), Token.Text
        for kind, value in self.lexer.get_tokens(self.open_code + line + "\n"):
            code.append(value, next((colour for family, colour in COLOURS.items() if kind in family), ""))
        shown = code[len(self.open_code) : len(code) - 1]
        still_open = (
            str(kind).startswith(("Token.Literal.String", "Token.Comment.Multiline")) and len(self.open_code) < 4000
        )
        self.open_code = self.open_code + line + "\n" if still_open else ""
        return shown if shown.plain == line else Text(line)

    def end_table(self) -> None:
        lines, self.rows = self.rows, []
        cell = re.compile(r"\|((?:`[^`]*`|\\\||[^|])*)")  # a | in code or after \ does not divide
        rows = [
            [inline(text.strip().replace("\\|", "|")) for text in cell.findall(line.strip().removesuffix("|"))]
            for line in lines
        ]
        columns = max(map(len, rows), default=0)
        if len(rows) > 1 and re.fullmatch(r"[\s|:-]+", lines[1]) and 0 < 8 * columns <= self.console.width:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for heading in rows[0] + [Text()] * (columns - len(rows[0])):
                table.add_column(heading, overflow="fold")
            for row in rows[2:]:
                table.add_row(*row)
            self.console.print(table)
        elif lines:
            self.console.print(Text("\n".join(lines)), soft_wrap=True)


def tokens_of(source: str) -> list[Any]:
    return INLINE.parseInline(source)[0].children or []


def is_open(source: str) -> bool:
    """Whether more text could still turn some of this into markup."""
    literal = "\0".join(token.content for token in tokens_of(source) if token.type == "text")
    return bool(re.search(r"`|\*\S|~~|\[[^\]]*$|\]\([^)]*$", literal))


def inline(source: str) -> Text:
    """Markup counts only around whole words. Otherwise it is code, as in __init__, 2*3*4, **/*.py or table[key](x)."""
    text, tokens, address = Text(), tokens_of(source), ""
    opened: list[tuple[int, bool]] = []  # where each open span began, and whether that was inside a word
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.nesting == 1:
            opened.append((len(text), bool(re.search(r"[\w/.)\]]$", text.plain, re.ASCII))))
            address = f" ({token.attrs['href']})" if token.type == "link_open" else address
            if token.type == "link_open" and (
                opened[-1][1] or "title" in token.attrs or not re.search("[/.#]", address)
            ):
                return Text(source)
        elif token.type == "link_close":
            text.stylize("underline", opened.pop()[0])
            text.append(address)
        elif token.nesting == -1:
            start, inside_word = opened.pop()
            runs_on = following and following.type == "text" and re.match(r"\w", following.content, re.ASCII)
            is_pattern = re.match(r"[/*]|\.\w+ " if token.markup == "**" else r"\W", text.plain[start:])
            if token.markup in MARKS and not (inside_word or runs_on or is_pattern):
                text.stylize(MARKS[token.markup], start)
            else:
                text = text[:start].append(token.markup).append(text[start:]).append(token.markup)
        else:
            text.append(token.content, "cyan" if token.type == "code_inline" else "")
    return text
