"""The small looks at and writes to the workspace that restoring is made of."""

import itertools
import os
import stat
import sys
from collections.abc import Container
from contextlib import suppress
from pathlib import Path, PurePosixPath

from agent_extras.undo.states import State, blob_id, content_of, is_behind_link, left_out_state, status_of

LARGEST_BLOB = 500_000_000  # an edit's file is stored whatever its size, but no tool edits one as large as this
LONGEST_STEM = 200  # bytes; most disks allow 255 for the whole name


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


def kept_name(path: str, number: int = 1) -> str:
    """config.kept.yml, then config.kept-2.yml. The ending stays, and with it the rules for ignoring and for secrets."""
    place = PurePosixPath(path)
    stem = os.fsdecode(os.fsencode(place.stem)[:LONGEST_STEM])
    label = "kept" if number == 1 else f"kept-{number}"
    return str(place.with_name(f"{stem}.{label}{place.suffix[:20]}"))


def free_name(root: Path, path: str, taken: Container[str] = ()) -> str:
    names = (kept_name(path, number) for number in itertools.count(1))
    return next(name for name in names if name not in taken and not os.path.lexists(root / name))
