"""Keeps a prompt on the screen, on a thread of its own, below output that other threads print."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText
from prompt_toolkit.layout import AnyContainer, HSplit, VerticalAlign
from prompt_toolkit.layout.screen import Char, Screen
from prompt_toolkit.renderer import CPR_Support

from agent_extras.terminal.footer import FRAME_SECONDS, diverting_output

# Between these a terminal shows nothing new, so that erasing and drawing again do not flicker.
BEGIN_FRAME, END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
UNFINISHED_CHARACTERS = 1000


class LiveArea:
    """Whole lines go to the scrollback, once. The unfinished one is part of the area until it ends."""

    def __init__(self, app: Application[Any], is_moving: Callable[[], bool], on_closed: Callable[[], None]) -> None:
        self.app = app
        self.is_moving = is_moving
        self.on_closed = on_closed
        self.lock = threading.Lock()
        self.finished = ""
        self.unfinished = ""
        self.running: ExitStack | None = None

        app.erase_when_done = True
        app.min_redraw_interval = 0.02
        app.renderer.cpr_support = CPR_Support.NOT_SUPPORTED  # asking for the cursor costs a round trip each line
        app.before_render += self.begin_frame
        app.after_render += self.end_frame

    def start(self) -> None:
        started = threading.Event()
        thread = threading.Thread(target=self.run, args=[started], daemon=True)
        self.running = ExitStack()
        self.running.callback(self.print_the_rest)
        self.running.enter_context(diverting_output(self.write))
        thread.start()
        self.running.callback(thread.join)
        self.running.callback(self.call, self.app.exit)
        started.wait()

    def stop(self) -> None:
        if running := self.running:
            self.running = None
            running.close()

    @contextmanager
    def shown(self, wanted: bool = True) -> Iterator[None]:
        """While it is not shown, the terminal is free for a pager or whatever else reads keys. A draft is kept."""
        if wanted == bool(self.running):
            yield
            return

        begin, end = (self.start, self.stop) if wanted else (self.stop, self.start)
        begin()
        try:
            yield
        finally:
            end()

    def run(self, started: threading.Event) -> None:
        def begin() -> None:
            self.app.create_background_task(self.animate())
            started.set()

        try:
            self.app.run(pre_run=begin, set_exception_handler=False)
        except (EOFError, OSError):
            pass  # the terminal has been closed
        finally:
            started.set()
            if self.running:
                self.on_closed()

    async def animate(self) -> None:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if self.is_moving():
                self.app.invalidate()

    def call(self, function: Callable[[], object]) -> None:
        """Run a function on the area's thread, which alone may touch the prompt."""
        if loop := self.app.loop:
            with suppress(RuntimeError):  # it has just ended
                loop.call_soon_threadsafe(function, context=self.app.context)
        else:
            self.app.pre_run_callables.append(function)  # type: ignore[arg-type]

    def write(self, text: str) -> None:
        with self.lock:
            lines, newline, rest = text.rpartition("\n")
            if newline:
                self.finished += self.unfinished + lines + newline
                self.unfinished = ""
            self.unfinished += rest
        self.app.invalidate()

    def unfinished_line(self) -> AnyFormattedText:
        return ANSI(self.unfinished[-UNFINISHED_CHARACTERS:].expandtabs())

    def begin_frame(self, app: Application[Any]) -> None:
        with self.lock:
            lines, self.finished = self.finished, ""
        if lines:
            app.output.write_raw(BEGIN_FRAME)
            app.renderer.erase()
            app.output.enable_bracketed_paste()  # erasing switched it off
            app.output.write_raw(lines)

    def end_frame(self, app: Application[Any]) -> None:
        app.output.write_raw(END_FRAME)
        app.output.flush()

    def print_the_rest(self) -> None:
        rest = self.finished + self.unfinished
        self.finished = self.unfinished = ""
        self.app.output.disable_bracketed_paste()
        self.app.output.write_raw(rest)
        self.app.output.flush()


class Rows(HSplit):
    """The area's rows. While nobody types, the real cursor rests at their start, and a drawn one takes its place.

    A terminal that is made narrower may break the rows above the cursor in two, and then no one can tell where the
    area begins. With no row above the cursor, erasing is always exact.
    """

    def __init__(self, rows: Sequence[AnyContainer], app: Application[Any], is_resting: Callable[[], bool]) -> None:
        super().__init__(rows, align=VerticalAlign.TOP)
        self.app = app
        self.is_resting = is_resting

    def write_to_screen(self, screen: Screen, *arguments: Any, **options: Any) -> None:
        super().write_to_screen(screen, *arguments, **options)
        if self.is_resting():
            window = self.app.layout.current_window
            cursor = screen.get_cursor_position(window)
            row = screen.data_buffer[cursor.y]
            row[cursor.x] = Char(row[cursor.x].char, "reverse")
            screen.set_cursor_position(window, Point(0, 0))
            screen.show_cursor = False


def suspend() -> None:
    """Ctrl-Z, which a terminal in raw mode leaves to us."""

    def stop() -> None:
        if sys.platform != "win32":
            os.kill(0, signal.SIGTSTP)
            time.sleep(0.1)  # another thread takes the signal, and the terminal must not be made raw again before that

    run_in_terminal(stop)
