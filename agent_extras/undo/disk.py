"""The file operations that restoring is made of."""

import itertools
import os
import stat
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from agent_extras.undo import databases
from agent_extras.undo.spelling import as_on_disk
from agent_extras.undo.states import State, blob_id, content_of, is_behind_link, left_out_state, status_of

LARGEST_BLOB = 500_000_000  # an edit's file is stored whatever its size, but no tool edits one as large as this
LONGEST_STEM = 200  # bytes; most disks allow 255 for the whole name


class Step(NamedTuple):
    expected: State | None  # what should be there now
    wanted: State | None


def holds(file: Path, state: State) -> bool:
    """Whether this state is what is there now, whatever its permissions."""
    status = status_of(file)
    if not status or stat.S_IFMT(status.st_mode) != stat.S_IFMT(state.mode) or is_behind_link(file):
        return False

    if state.left_out:
        return left_out_state(file, status, state.left_out).content == state.content
    if state.is_folder:
        return True
    with suppress(OSError):
        return status.st_size <= LARGEST_BLOB and blob_id(content_of(file, status)) == state.content
    return False


def is_same_thing(file: Path, state: State) -> bool:
    """Whether what was left out of the store is there, even if it is a repository that has been used since."""
    status = status_of(file)
    if not status or not state.left_out or is_behind_link(file):
        return False
    return left_out_state(file, status, state.left_out).identity == state.identity


def write_draft(draft: Path, state: State, data: bytes, replaced: os.stat_result | None) -> None:
    if stat.S_ISLNK(state.mode):
        draft.symlink_to(os.fsdecode(data))
        return

    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(data)
        if replaced:  # a power cut must not leave an empty file in the place of a good one
            stream.flush()
            os.fsync(stream.fileno())

    if replaced and sys.platform != "win32":
        with suppress(OSError):
            os.chown(draft, replaced.st_uid, replaced.st_gid)
    draft.chmod(stat.S_IMODE(state.mode))


def replace(draft: Path, file: Path) -> None:
    """An ordinary user cannot give the draft every owner and group. Then only a write in place keeps them."""
    new, old = draft.lstat(), status_of(file)
    is_plain = old and stat.S_ISREG(old.st_mode) and old.st_nlink == 1 and old.st_mode == new.st_mode
    if old and is_plain and (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid) and os.access(file, os.W_OK):
        data = draft.read_bytes()
        draft.unlink()  # for its room
        file.write_bytes(data)
    else:
        allow_removal(file)
        os.replace(draft, file)


def allow_removal(file: Path) -> None:
    """Windows neither removes nor replaces a read-only file."""
    if sys.platform == "win32" and not file.is_symlink():
        with suppress(OSError):
            file.chmod(stat.S_IREAD | stat.S_IWRITE)


def unlink(file: Path) -> None:
    allow_removal(file)
    file.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """A database takes its side files along."""
    sides = databases.sides_of(source) if databases.is_database(source) else []
    for ending in ("", *sides):
        os.rename(f"{source}{ending}", f"{target}{ending}")


def respell(root: Path, path: str) -> None:
    """Give a file this spelling of its name."""
    now = as_on_disk(root, path)
    if os.path.basename(now) == os.path.basename(path):
        return

    os.rename(root / now, root / path)
    if as_on_disk(root, path) == now:  # Linux does nothing if it takes both names for one
        detour = root / free_name(root, path)
        os.rename(root / now, detour)
        os.rename(detour, root / path)


def kept_names(path: str) -> Iterator[str]:
    """config.kept.yml, config.kept-2.yml and so on. The ending stays, so rules for ignoring and secrets still match."""
    place = PurePosixPath(path)
    # SQLite would take dev.kept.db-wal for the log of dev.kept.db.
    stem, suffix = (place.name, "") if databases.main_of(path) else (place.stem, place.suffix[:20])
    stem = os.fsdecode(os.fsencode(stem)[:LONGEST_STEM])
    for number in itertools.count(1):
        yield str(place.with_name(f"{stem}.kept{suffix}" if number == 1 else f"{stem}.kept-{number}{suffix}"))


def free_name(root: Path, path: str, taken: Container[str] = ()) -> str:
    def is_free(name: str) -> bool:
        return name not in taken and not os.path.lexists(root / name) and not databases.sides_of(root / name)

    return next(filter(is_free, kept_names(path)))
