"""The terminal while no input line is shown, as in a one-shot. The system then collects the keys, a line at a time."""

import atexit
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent import open_terminal

PAUSE_SECONDS = 1.5  # without a key, after which a question may take the keyboard
BACKSPACE = "\x7f"
LOCAL_MODES = 3  # their place among a terminal's attributes

if sys.platform == "win32":

    def take_typing() -> str:
        """Here the question just discards it."""
        return ""

    def keep_output_on_interrupt() -> None:
        """A console always does."""

else:
    import termios

    def take_typing() -> str:
        """What has been typed so far. If a line is unfinished, this waits for its end or for a pause."""
        typed = b""
        with own_terminal() as keyboard:
            if keyboard is None:
                return ""

            was_on = switch(keyboard, termios.ICANON, on=False)  # so that half a line can be read
            try:
                patience = 0.0
                while select.select([keyboard], [], [], patience)[0] and (keys := os.read(keyboard, 4096)):
                    typed += keys
                    patience = 0 if keys.endswith(b"\n") else PAUSE_SECONDS
            finally:
                switch(keyboard, termios.ICANON, on=was_on)

        characters: list[str] = []
        for character in typed.decode(errors="replace"):
            if character == BACKSPACE:
                del characters[-1:]
            else:
                characters.append(character)
        return "".join(characters)

    def keep_output_on_interrupt() -> None:
        """Each Ctrl-C makes the system drop output that is still on its way, such as the answer to the one before."""

        def keep(on: bool) -> bool:
            with own_terminal() as terminal:
                return terminal is not None and not switch(terminal, termios.NOFLSH, on)
            return False

        if keep(True):
            atexit.register(keep, False)

    @contextmanager
    def own_terminal() -> Iterator[int | None]:
        """None if there is none, or in a background job, which a change of modes would stop."""
        if not (terminal := open_terminal("r")):
            yield None
            return

        with terminal, suppress(OSError, termios.error):  # it has been closed
            yield terminal.fileno() if is_foreground(terminal.fileno()) else None

    def is_foreground(terminal: int) -> bool:
        with suppress(OSError):
            return os.tcgetpgrp(terminal) == os.getpgrp()
        return False

    def switch(terminal: int, mode: int, on: bool) -> bool:
        """Returns whether the mode was on."""
        attributes = termios.tcgetattr(terminal)
        modes = attributes[LOCAL_MODES]
        attributes[LOCAL_MODES] = modes | mode if on else modes & ~mode
        termios.tcsetattr(terminal, termios.TCSANOW, attributes)
        return bool(modes & mode)
