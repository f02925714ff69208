"""Where data and settings are kept, and how those files are read and written."""

import errno
import hashlib
import os
import sys
import time
from pathlib import Path
from typing import BinaryIO

import tools
from agent import UsageError, explain
from agent_extras.files.text import decode, read_start
from tools import Json

LOCKED_BYTE = 2**31 - 2  # far past the end, since on Windows a lock also keeps readers from what it covers
PASTED_MARKS = {"```": "a Markdown fence", "\xa0": "a no-break space", "“": "curly quotes"}


def base_folder(variable: str, default: str) -> Path:
    given = os.getenv(variable, "")
    return Path(given if os.path.isabs(given) else os.path.expanduser(default), "gemloop")


def state_folder() -> Path:
    return base_folder("XDG_STATE_HOME", "~/.local/state")


def settings_folder() -> Path:
    return base_folder("XDG_CONFIG_HOME", "~/.config")


def is_personal(path: Path) -> bool:
    """Whether it is among another agent's personal files, which matters where the home folder is the workspace."""
    homes = ("~/.claude", "~/.codex", "~/.gemini")
    return any(path.is_relative_to(os.path.realpath(os.path.expanduser(home))) for home in homes)


def workspace_folder(kind: str, root: Path) -> Path:
    """The place for one kind of data about one workspace."""
    return state_folder() / kind / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def make_private(folder: Path) -> None:
    """Make a folder, and the missing ones above it, for the owner alone."""
    if not folder.parent.exists():
        make_private(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def save_private(file: Path, text: str) -> None:
    make_private(file.parent)
    tools.save(file, text.encode(), new_mode=0o600)


def lock(stream: BinaryIO, wait: bool, if_unsupported: bool = True) -> bool:
    """Lock an open file until it is closed or its process dies. Returns False if someone else holds it."""
    if sys.platform == "win32":
        import msvcrt

        position = stream.tell()
        stream.seek(LOCKED_BYTE)
        try:
            while True:
                try:
                    msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
                    return True
                except OSError as error:  # one that is held gives EACCES, or under Wine no number at all
                    if error.errno == errno.EINVAL:
                        return if_unsupported
                if not wait:
                    return False
                time.sleep(0.01)
        finally:
            stream.seek(position)
    else:
        import fcntl

        try:
            fcntl.flock(stream, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:  # some network drives have no locks
            return if_unsupported
        return True


def read_text(file: Path) -> str:
    """A file that a person wrote, in whatever form their editor saved it."""
    try:
        document = decode(read_start(file)[0])
    except (OSError, tools.ToolError) as error:
        raise UsageError(f"Cannot read {file}: {getattr(error, 'strerror', None) or explain(error)}") from None
    if not document:
        raise UsageError(f"{file} is not text.")
    return document.plain


def read_toml(file: Path) -> Json:
    if not os.path.exists(file):
        return {}

    import tomllib

    text = read_text(file)
    try:
        return tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}.{pasting_hint(text)}") from None


def pasting_hint(text: str) -> str:
    """For a file that cannot be parsed: what a web page may have left in it, which is hard to see."""
    for number, line in enumerate(text.split("\n"), 1):
        for mark, name in PASTED_MARKS.items():
            if mark in line:
                return f" Line {number} holds {name}."
    return ""


def mistake_in(file: Path, word: str, problem: str) -> UsageError:
    """An error that names the line on which a setting stands."""
    lines = read_text(file).split("\n")
    number = next((n for n, line in enumerate(lines, 1) if line.lstrip(" \t[\"'").startswith(word)), 1)
    return UsageError(f"{file}, line {number}: {problem}")
