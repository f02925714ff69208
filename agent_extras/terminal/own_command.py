"""`!command` on the person's terminal. It runs on one of its own, joined to theirs, so that its output can be kept."""

import os
import re
import select
import sys
from contextlib import suppress

import tools
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.commands.interactive import InteractiveJob
from agent_extras.commands.output import as_text
from tools import Workspace

FULL_SCREEN = re.compile(rb"(?s)\x1b\[\?1049h.*?(\x1b\[\?1049l|\Z)")  # what an editor draws, and takes away again
KEYBOARD, SCREEN = 0, 2


class MirroredJob(InteractiveJob):
    own_variables = [name for name in tools.UNATTENDED if "PAGER" not in name]  # the model could not see paged text
    is_mirrored = True

    def terminal_size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(SCREEN)
        return rows, columns

    def keep(self, chunk: bytes) -> None:
        start = self.size
        super().keep(chunk)
        if self.is_mirrored:
            with suppress(OSError):  # the terminal has been closed
                sys.stderr.buffer.write(self.output_since(start)[0])
                sys.stderr.buffer.flush()

    def text(self) -> str:
        return as_text(FULL_SCREEN.sub(b"", self.output_since(0)[0]))


def run_on_terminal(command: str, workspace: Workspace) -> MirroredJob:
    """Every key goes to the command, Ctrl-C too."""
    if sys.platform == "win32":
        raise OSError("Windows has no pseudo-terminals.")

    import termios
    import tty

    modes = termios.tcgetattr(KEYBOARD)
    tty.setraw(KEYBOARD, termios.TCSADRAIN)
    try:
        job = MirroredJob(command, workspace)
        while job.process.poll() is None:
            if select.select([KEYBOARD], [], [], POLL_SECONDS)[0]:
                job.type(os.read(KEYBOARD, 1024))
            with suppress(ValueError, termios.error):  # it has just ended
                termios.tcsetwinsize(job.process.stdin or -1, job.terminal_size())
        job.wait_for_output()
        job.is_mirrored = False  # what it has left running must not write into the prompt
    finally:
        with suppress(termios.error):
            termios.tcsetattr(KEYBOARD, termios.TCSADRAIN, modes)

    if job.size and not job.output_since(job.size - 1)[0].endswith(b"\n"):
        print(file=sys.stderr)
    return job
