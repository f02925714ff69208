"""What is typed while a task runs becomes the draft of the next message. It is never sent, or taken as an answer."""

import os
import re
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agent import App, printable
from agent_extras._seam import wrap


def attach(app: App) -> None:
    if sys.platform == "win32" or not os.isatty(0):
        return
    import termios

    typed = bytearray()
    usual: list[Any] = []  # the terminal's settings, while ours are in force

    def listen() -> None:
        """No echo, which would garble the output; no waiting for Enter; and Ctrl-C does not discard the text."""
        usual[:], quiet = termios.tcgetattr(0), termios.tcgetattr(0)
        quiet[3] = quiet[3] & ~(termios.ECHO | termios.ICANON) | termios.NOFLSH
        quiet[6][termios.VMIN], quiet[6][termios.VTIME] = 1, 0
        termios.tcsetattr(0, termios.TCSANOW, quiet)

    def collect() -> None:
        with suppress(OSError, termios.error):  # the terminal may have been closed
            while select.select([0], [], [], 0)[0] and (keys := os.read(0, 4096)):
                typed.extend(keys)
            termios.tcsetattr(0, termios.TCSANOW, usual)
        usual.clear()

    @wrap(app, "handle")
    def handle(inner: Callable[[str], None], line: str) -> None:
        listen()
        try:
            inner(line)
        finally:
            collect()

    @wrap(app.terminal, "ask")
    def ask(inner: Callable[..., str | None], *arguments: object, **options: object) -> str | None:
        if not usual:
            return inner(*arguments, **options)
        collect()
        try:
            return inner(*arguments, **options)
        finally:
            listen()

    @wrap(app, "prompt")
    def prompt(_: object, session: Any) -> str:
        draft = as_edited(typed.decode(errors="replace"))
        typed.clear()
        return str(session.prompt(default=draft))


def as_edited(keys: str) -> str:
    text = ""
    for key in re.sub("\x1bO.", "", keys):
        text = text[:-1] if key in "\x7f\b" else "" if key == "\x15" else text + key  # Backspace, Ctrl-U
    return printable(text).strip("\n")
