"""The helper programs that gemloop itself runs, unasked."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tools import command_environment, find_program

__all__ = ["find_program", "git"]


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
