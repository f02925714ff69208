"""What a command does to the paths outside the workspace that it names. Undo cannot cover them, but can tell."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from agent_extras.undo.snapshots import NO_STAMP, Stamp, stamp_of
from agent_extras.undo.states import is_ordinary, status_of

LONGEST_COMMAND = 10_000  # what is longer is a script, and slow to split
NEVER_STILL = (Path("/dev"), Path("/proc"), Path("/sys"))


def paths_named_in(command: str, root: Path) -> dict[str, Stamp]:
    """Each with its stamp as it is now."""
    lexer = shlex.shlex(command[:LONGEST_COMMAND], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = set(lexer)
    except ValueError:
        return {}

    places = set()
    for word in words:
        with suppress(OSError, ValueError):  # a link that may not be read, or a word that cannot be a path
            place = Path(os.path.normpath(root / os.path.expanduser(os.path.expandvars(word))))
            if "*" in place.name:
                place = place.parent
            if not any(map(place.is_relative_to, NEVER_STILL)):
                places.add(os.path.realpath(place))  # a link in the workspace may lead out of it

    unwatched = [place for place in places if not any(map(Path(place).is_relative_to, [root, *NEVER_STILL]))]
    return {place: stamp_at(place) for place in unwatched}


def stamp_at(place: str) -> Stamp:
    status = status_of(place)
    return stamp_of(status) if status and is_ordinary(status) else NO_STAMP
