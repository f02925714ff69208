"""A command that can be typed to: on a terminal of its own, or on Windows through a pipe."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from agent_extras.commands.background import uses_background, without_last_ampersand
from agent_extras.commands.job import LoggedJob
from tools import Launcher, Process, Workspace

ROWS_AND_COLUMNS = (50, 200)  # wide, so that few programs break their lines


class InteractiveJob(LoggedJob):
    # What tools.UNATTENDED switches off, and is here as the user has set it.
    own_variables = ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_TERMINAL_PROMPT"]

    def __init__(self, command: str, workspace: Workspace, launcher: Launcher | None = None) -> None:
        command = without_last_ampersand(command)
        if uses_background(command):  # Node, for one, would not survive the hang-up when the shell ends
            command = f"trap wait EXIT; {command}"
        super().__init__(command, workspace, launcher)

    def start(self, argv: list[str], **setup: Any) -> Process:
        for name in self.own_variables:
            del setup["env"][name]
        setup["env"] |= {name: os.environ[name] for name in self.own_variables if name in os.environ}

        if sys.platform == "win32":
            return super().start(argv, **setup | {"stdin": subprocess.PIPE, "bufsize": 0})

        import fcntl
        import termios

        def take_terminal() -> None:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # so that /dev/tty opens it, and its Ctrl-C is a signal
            signal.signal(signal.SIGHUP, signal.SIG_IGN)  # so that a script can leave a server running

        controller, terminal = os.openpty()
        with open(terminal, "rb", buffering=0):
            screen = open(controller, "r+b", buffering=0)  # noqa: SIM115 (drain closes it)
            termios.tcsetwinsize(terminal, self.terminal_size())
            setup |= {"stdin": terminal, "stdout": terminal, "stderr": terminal}
            process = super().start(argv, preexec_fn=take_terminal, **setup)
        process.stdin = process.stdout = screen
        return process

    def terminal_size(self) -> tuple[int, int]:
        return ROWS_AND_COLUMNS

    def type(self, keys: bytes) -> None:
        with suppress(OSError, ValueError):  # it has just ended
            while keys and self.process.stdin:
                keys = keys[self.process.stdin.write(keys) :]

    def send(self, text: str) -> None:
        """Enter is added, unless the text ends in that or in another control key."""
        if not text or text[-1].isprintable():
            text += "\n"
        keys = text.replace("\r\n", "\n").replace("\n", "\r\n" if sys.platform == "win32" else "\r")
        # On a thread, since a job that does not read would block us.
        threading.Thread(target=self.type, args=[keys.encode(errors="replace")], daemon=True).start()
