"""Where a command reaches beyond undo: the paths outside the workspace that it names, and the background."""

import itertools
import os
import re
import shlex
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from agent_extras.undo.states import MODE, MTIME, NO_STAMP, SIZE, Stamp, is_ordinary, stamp_of, status_of

LONGEST_COMMAND = 10_000  # what is longer is a script, and slow to split
MOST_ENTRIES = 2000  # that are noted of a folder
NEVER_STILL = ("/dev", "/proc", "/sys")
LEAVES_A_PROCESS = re.compile(r"(?<![&<>|])&(?![&>])|\bsetsid\b")  # `make &`, but not `a && b` or `2>&1`


class Outside:
    """The outside paths that a command names, as they are just before it runs."""

    def __init__(self, command: str, root: Path, added: Sequence[Path] = ()) -> None:
        places = [place for place in paths_named_in(command, root) if not any(map(Path(place).is_relative_to, added))]
        self.stamps = {place: stamp_at(place) for place in places}
        self.entries = {
            path: stamp for place in self.stamps for path in [place, *entries_of(place)] if (stamp := stamp_at(path))
        }

    def changed(self) -> set[str]:
        return {place for place, stamp in self.stamps.items() if stamp_at(place) != stamp}

    def lost_something(self, written: Iterable[Stamp]) -> bool:
        """Whether a file outside was removed, and not just moved to one of the files written in the workspace."""
        gone = {kept_by_a_move(stamp) for path, stamp in self.entries.items() if not os.path.lexists(path)}
        return bool(gone) and not gone <= set(map(kept_by_a_move, written))


def kept_by_a_move(stamp: Stamp) -> tuple[int, int]:
    return stamp[MTIME], 0 if stat.S_ISDIR(stamp[MODE]) else stamp[SIZE]


def entries_of(place: str) -> list[str]:
    with suppress(OSError, ValueError), os.scandir(place) as entries:
        return [entry.path for entry in itertools.islice(entries, MOST_ENTRIES)]
    return []


def may_leave_a_process(command: str) -> bool:
    return bool(LEAVES_A_PROCESS.search(command))


def paths_named_in(command: str, root: Path) -> set[str]:
    lexer = shlex.shlex(command[:LONGEST_COMMAND], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = set(lexer)
    except ValueError:
        return set()

    places = set()
    for word in words:
        with suppress(OSError, ValueError):  # a link that may not be read, or a word that cannot be a path
            if place := outside_place(word, str(root)):
                places.add(place)
    return places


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
