"""A command that may be left to run: because it ends in &, or because it takes long."""

import re
import sys
import threading
from typing import Any

from agent_extras.commands.job import LoggedJob
from agent_extras.commands.unattended import GIT_EDITORS
from tools import Launcher, Process, Workspace

QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
AMPERSAND = r"(?<![&<>|;\\])&(?![&>])"  # as in `make &`, but not `a && b` or `2>&1`
LAST_AMPERSAND = re.compile(rf"{AMPERSAND}\s*\Z")
LAST_COMMENT = re.compile(r"(^|\s)#.*\Z")

# In place of the last &. The shell says that all before it is done, and stays on to give the true exit code.
SIGN = b"\x1b]gemloop\a"
SIGN_AND_WAIT = r"& printf '\033]gemloop\a'; wait $!"


def uses_background(command: str) -> bool:
    return sys.platform != "win32" and bool(re.search(AMPERSAND, QUOTED.sub("", command)))


class PatientJob(LoggedJob):
    """Its wait is over, and the command is left running, at its last & or after `patience` seconds."""

    def __init__(self, command: str, workspace: Workspace, launcher: Launcher | None, patience: float) -> None:
        self.patience = patience
        self.is_left = False

        ends_in_comment = LAST_COMMENT.search(QUOTED.sub("", command).rstrip())
        if not ends_in_comment and (ampersand := LAST_AMPERSAND.search(command)):
            command = command[: ampersand.start()]
            if sys.platform == "win32":  # PowerShell's own background would die with the shell
                self.patience = 0
            else:
                command += SIGN_AND_WAIT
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
