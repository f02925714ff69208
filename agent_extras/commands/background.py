"""A command that may be left to run: because it ends in &, or because it takes long."""

import re
import sys
import threading
from typing import Any

from agent_extras.commands.hidden_failures import AMPERSAND, without_quotes
from agent_extras.commands.job import LoggedJob
from agent_extras.commands.unattended import GIT_EDITORS
from tools import Launcher, Process, Workspace

LAST_AMPERSAND = re.compile(rf"{AMPERSAND}\s*\Z")
SEPARATOR = re.compile(rf"[;\n]|{AMPERSAND}")

# In place of the last &. The shell says that all before it is done, and stays on to give the true exit code.
SIGN = b"\x1b]gemloop\a"
SIGN_AND_WAIT = r"& printf '\033]gemloop\a'; wait $!"


def uses_background(command: str) -> bool:
    return sys.platform != "win32" and bool(re.search(AMPERSAND, without_quotes(command)))


def without_last_ampersand(command: str) -> str:
    """One in a comment or a here-document stays."""
    return LAST_AMPERSAND.sub("", command) if without_quotes(command).endswith("&") else command


class PatientJob(LoggedJob):
    """Its wait is over, and the command is left running, at its last & or after `patience` seconds."""

    def __init__(self, command: str, workspace: Workspace, launcher: Launcher | None, patience: float) -> None:
        self.patience = patience
        self.is_left = False

        if (foreground := without_last_ampersand(command)) != command:
            # Without the &, the shell can be watched for a hidden failure. PowerShell's background would die with it.
            if sys.platform == "win32" or not SEPARATOR.search(without_quotes(foreground)):
                command, self.patience, self.is_left = foreground, 0, True
            else:
                command = foreground + SIGN_AND_WAIT
        super().__init__(command, workspace, launcher)

    def start(self, argv: list[str], **setup: Any) -> Process:
        setup["env"] |= GIT_EDITORS
        return super().start(argv, **setup)

    def keep(self, chunk: bytes) -> None:
        super().keep(chunk.replace(SIGN, b""))
        if SIGN in chunk:
            self.is_left = True
            self.returned.set()

    def wait(self, timeout: float, cancelled: threading.Event) -> int | None:
        exit_code = super().wait(min(timeout, self.patience), cancelled)
        if exit_code is None and self.patience < timeout:
            self.is_left = True
        return 0 if self.is_left else exit_code
