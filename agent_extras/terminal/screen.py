"""Writes to the person and asks them, with or without a live input line below the output."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from agent import Terminal, open_terminal, printable
from agent_extras.terminal.answers import choice_in, is_near_miss
from agent_extras.terminal.footer import Activity, Spinner
from agent_extras.terminal.layout import TextLayout, can_draw_on
from agent_extras.terminal.line_mode import take_typing

if TYPE_CHECKING:
    from agent_extras.terminal.live_input import LiveInput
    from agent_extras.terminal.markdown import MarkdownStream

YES_OR_NO = ("yes", "no")


class Screen(Terminal):
    """The model's text goes to stdout, and all else to stderr."""

    def __init__(self, markdown: bool, bell: bool) -> None:
        self.layout = TextLayout(sys.stderr)
        self.activity = Activity()
        self.live: LiveInput | None = None
        self.spinner = Spinner(self.activity) if self.layout.draws else None
        self.has_bell = bell and self.layout.draws
        self.has_markdown = markdown and can_draw_on(sys.stdout)
        self.markdown: MarkdownStream | None = None  # of the reply under way
        self.mid_line = False
        self.draft = ""  # for the next prompt, when there is no live input

    def write(self, text: str) -> None:
        """A piece of the model's reply."""
        if self.spinner:  # the text may reach the same screen through a pipe
            self.spinner.erase()

        if not self.has_markdown:
            print(text, end="", flush=True)
            self.mid_line = not text.endswith("\n") if text else self.mid_line
            return

        if not self.markdown:
            from agent_extras.terminal.markdown import MarkdownStream, make_console

            self.markdown = MarkdownStream(make_console())
        self.markdown.feed(text)

    def settle(self) -> None:
        """Finish the reply under way, which leaves the cursor at the start of an empty line."""
        if markdown := self.markdown:
            self.markdown = None
            markdown.finish()
        if self.mid_line:
            self.write("\n")

    def print(self, rows: Iterable[str]) -> None:
        """Rows that a TextLayout has made."""
        if text := "".join(f"{row}\n" for row in rows):
            self.settle()
            print(text, end="", file=sys.stderr, flush=True)

    def say(self, text: str, style: str = "dim") -> None:
        self.print(self.layout.prose(text, style))

    def print_or_page(self, rows: list[str], root: Path) -> None:
        if len(rows) >= self.layout.size.lines - 2 and self.layout.draws and sys.stdout.isatty():
            from agent_extras.terminal.pager import page

            with self.handed_over():
                if page(rows, root):
                    return
        self.print(rows)

    def put_back(self, text: str) -> None:
        """Put text in the input line."""
        if not self.live:
            self.draft = text
        elif text:
            self.live.put_back(text)

    def take_draft(self) -> str:
        draft, self.draft = self.draft, ""
        return draft

    def ring(self) -> None:
        if self.has_bell:
            self.layout.stream.write("\a")
            self.layout.stream.flush()

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        """Show that something is going on."""
        footer = self.live.area if self.live else self.spinner
        with footer.shown() if footer else nullcontext():
            self.activity.begin(label)
            try:
                yield
            finally:
                self.activity.begin("")

    @contextmanager
    def handed_over(self) -> Iterator[None]:
        """Leave the screen and the keyboard to someone else."""
        self.settle()
        with self.live.area.shown(False) if self.live else nullcontext():
            yield

    def ask(self, question: str, title: str = "", detail: str = "", answers: Sequence[str] = ()) -> str | None:
        with self.dialogue() as dialogue:
            if not dialogue:
                return None
            dialogue.print(dialogue.layout.code(title, "bold") if title else [])
            dialogue.print(dialogue.layout.code(detail.removesuffix("\n")) if detail else [])

            # Only the question's end shares a line with the answer. The rest is broken between words.
            *rows, label = TextLayout(dialogue.layout.stream, styled=False).prose(printable(question, exact=True))
            dialogue.print([dialogue.layout.paint(row, "bold") for row in rows])
            return dialogue.read(label, [], answers)

    def agrees(self, question: str, title: str = "", detail: str = "") -> bool:
        self.ring()
        typed = self.ask(f"{question} [y/N]", title, detail, YES_OR_NO) or ""
        while not (choice := choice_in(typed, YES_OR_NO)):
            if not is_near_miss(typed):
                self.put_back(typed)  # it was a message
            typed = self.ask("Please answer y or n. [y/N]", answers=YES_OR_NO) or ""
        return choice == "yes"

    @contextmanager
    def dialogue(self) -> Iterator["Dialogue | None"]:
        """None if there is nobody to ask."""
        with ExitStack() as stack:
            layout = self.layout
            if not self.live:
                if not (stream := open_terminal("w")):
                    yield None
                    return
                stack.enter_context(stream)
                layout = self.layout if self.layout.on_terminal else TextLayout(stream)

            self.settle()
            stack.callback(self.activity.begin, self.activity.label)
            self.activity.begin("")
            if self.spinner:
                self.spinner.erase()
            yield Dialogue(self, layout)


class Dialogue:
    """A way to the person, wherever stdin and stderr have been redirected to."""

    def __init__(self, screen: Screen, layout: TextLayout) -> None:
        self.screen = screen
        self.layout = layout
        self.shares_the_screen = layout is screen.layout  # so the person has seen what went to stderr

    def print(self, rows: list[str]) -> None:
        if self.shares_the_screen:
            self.screen.print(rows)
        else:
            self.layout.stream.writelines(f"{row}\n" for row in rows)
            self.layout.stream.flush()

    def say(self, text: str, style: str = "dim") -> None:
        self.print(self.layout.prose(text, style))

    def read(
        self, label: str, rows: list[str], answers: Sequence[str] = (), is_moot: Callable[[], bool] = lambda: False
    ) -> str:
        """A line, typed after the label and below the rows. A question that has become moot gets an empty one."""
        if live := self.screen.live:
            from agent_extras.terminal.live_input import OpenQuestion

            with live.area.shown():
                typed = live.ask(OpenQuestion(rows, label, answers, is_moot)).strip()
            if not is_moot():
                self.say(f"{label} {typed}")
            return typed

        if typed_ahead := printable(take_typing()).strip():
            self.say(f"\nTyped before this question, so neither sent nor taken as its answer: {typed_ahead}", "yellow")

        self.print(rows)
        try:
            return Terminal.ask(self.screen, label) or ""
        except KeyboardInterrupt:
            self.print([""])
            raise
