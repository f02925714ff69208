"""What a command does to the paths outside the workspace that it names. Undo cannot cover them, but can tell."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from agent_extras.undo.snapshots import NO_STAMP, Stamp, stamp_of
from agent_extras.undo.states import is_ordinary, status_of

LONGEST_COMMAND = 10_000  # what is longer is a script, and slow to split
NEVER_STILL = ("/dev", "/proc", "/sys")


def paths_named_in(command: str, root: Path) -> dict[str, Stamp]:
    """Each with its stamp as it is now."""
    lexer = shlex.shlex(command[:LONGEST_COMMAND], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = set(lexer)
    except ValueError:
        return {}

    stamps = {}
    for word in words:
        with suppress(OSError, ValueError):  # a link that may not be read, or a word that cannot be a path
            if place := outside_place(word, str(root)):
                stamps[place] = stamp_at(place)
    return stamps


def outside_place(word: str, root: str) -> str | None:
    """Where a word leads, if that is outside the workspace. For a glob, it is the folder."""
    path = os.path.expanduser(os.path.expandvars(word))
    if os.path.basename(path) == path != ".." and not os.path.islink(os.path.join(root, path)):
        return None  # as most words are

    named = Path(os.path.normpath(os.path.join(root, path)))
    place = Path(os.path.realpath(named.parent if "*" in named.name else named))
    is_never_still = any(named.is_relative_to(top) or place.is_relative_to(top) for top in NEVER_STILL)
    return None if is_never_still or place.is_relative_to(root) else str(place)


def stamp_at(place: str) -> Stamp:
    status = status_of(place)
    return stamp_of(status) if status and is_ordinary(status) else NO_STAMP
