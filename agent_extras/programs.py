"""The helper programs that gemloop itself runs, unasked."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from tools import Process, command_environment, find_program

__all__ = ["find_program", "git", "start_process"]


def start_process(argv: list[str], **options: Any) -> Process:
    """Start it away from the terminal, and so that it can be ended with all that it starts."""
    if sys.platform == "win32":
        from agent_extras.windows_processes import ProcessTree

        return ProcessTree(argv, **options)
    return subprocess.Popen(argv, start_new_session=True, **options)


def git(folder: Path, *arguments: str, timeout: float = 20, **variables: str) -> str | None:
    """The output of a git query, or None if there is no git or no repository."""
    program = find_program("git", folder)
    if not program:
        return None

    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            [program, "-c", "core.fsmonitor=false", *arguments],
            cwd=folder,
            env=command_environment() | variables,
            input=b"",
            capture_output=True,
            timeout=timeout,
            start_new_session=True,
        )
        return None if done.returncode else os.fsdecode(done.stdout)
    return None
