"""The helper programs that gemloop itself runs, unasked."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tools import command_environment

__all__ = ["find_program", "git"]


def find_program(name: str, root: Path) -> str | None:
    """A program from the PATH, but never from the workspace, where anyone may have put one of that name."""
    suffix = ".exe" if sys.platform == "win32" else ""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        program = shutil.which(os.path.join(folder, name + suffix))
        if program and not any(place.is_relative_to(root) for place in (Path(folder), Path(program).resolve())):
            return program
    return None


def git(folder: Path, *arguments: str) -> str | None:
    """The output of a git query, or None if there is no git or no repository."""
    program = find_program("git", folder)
    if not program:
        return None

    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            [program, "-c", "core.fsmonitor=false", *arguments],
            cwd=folder,
            env=command_environment(),
            input=b"",
            capture_output=True,
            timeout=20,
            start_new_session=True,
        )
        return None if done.returncode else os.fsdecode(done.stdout)
    return None
