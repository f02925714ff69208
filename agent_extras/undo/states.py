"""What is at one path, in the form in which undo records and compares it."""

import hashlib
import operator
import os
import stat
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from agent_extras.undo import databases

ORDINARY_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
SAMPLED_ENTRIES = 400  # how far undo looks into a folder that it leaves out
MACOS_DATALESS = 0x40000000
WINDOWS_RECALL_ON_DATA_ACCESS = 0x400000

# A stamp is all that tells whether a file has changed, short of reading it. A plain tuple is quickest to make.
Stamp = tuple[int, ...]
NO_STAMP: Stamp = ()
MODE, INODE, SIZE, MTIME, CTIME = range(5)
stamp_of: Callable[[os.stat_result], Stamp]
stamp_of = operator.attrgetter("st_mode", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


class LeftOut(StrEnum):
    """Why undo does not store something."""

    LARGE = "large"
    UNREADABLE = "unreadable"
    REPOSITORY = "repository"
    REBUILDABLE = "rebuildable"
    CACHE = "cache"
    EVICTED = "evicted"  # it is only in iCloud or OneDrive, and reading it would download it


class State(NamedTuple):
    mode: int
    content: str = ""  # a blob's ID, or "" for a folder; for something left out, a mark that identifies it
    left_out: LeftOut | None = None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_watched_folder(self) -> bool:
        return self.is_folder and not self.left_out

    @property
    def is_unreadable_folder(self) -> bool:
        return self.is_folder and self.left_out is LeftOut.UNREADABLE

    @property
    def is_blob(self) -> bool:
        """Whether it is a file or link whose content goes into the store."""
        return not self.is_folder and not self.left_out

    @property
    def is_irreplaceable(self) -> bool:
        """Whether neither undo nor a build would bring it back."""
        return self.left_out in (LeftOut.LARGE, LeftOut.UNREADABLE, LeftOut.REPOSITORY, LeftOut.EVICTED)

    @property
    def identity(self) -> str:
        """What stays the same when it is moved. A repository's mark ends in a word that changes with each use."""
        return self.content.rpartition(" ")[0] if self.left_out is LeftOut.REPOSITORY else self.content

    def has_inode(self, number: int) -> bool:
        """Only something that is left out has its inode number on record."""
        return self.content.startswith(f"unkept {number} ")


States = dict[str, State]  # by path, relative to the workspace and with forward slashes


class Transition(NamedTuple):
    before: State | None
    after: State | None

    @property
    def is_of_a_cache(self) -> bool:
        return any(state and state.left_out is LeftOut.CACHE for state in self)

    @property
    def replaces_a_repository(self) -> bool:
        """As `rm -rf .git; git init` does."""
        marks = {state.identity for state in self if state and state.left_out is LeftOut.REPOSITORY}
        return len(marks) == 2


def differences(before: States, after: States) -> dict[str, Transition]:
    if before == after:
        return {}
    paths = {path for path, _ in before.items() ^ after.items()}
    return {path: Transition(before.get(path), after.get(path)) for path in sorted(paths)}


def in_sight(changes: dict[str, Transition]) -> dict[str, Transition]:
    """Without the paths that only seem deleted, since they lie in a folder that can no longer be read."""
    locked = tuple(path + "/" for path, (_, after) in changes.items() if after and after.is_unreadable_folder)
    return {path: change for path, change in changes.items() if change.after or not path.startswith(locked)}


def state_from_json(fields: list[object] | None) -> State | None:
    match fields:
        case None:
            return None
        case [int(mode), str(content)]:  # format 1
            return State(mode, content, LeftOut.LARGE if content.startswith("unkept") else None)
        case [int(mode), str(content), str() | None as left_out]:
            return State(mode, content, LeftOut(left_out) if left_out else None)
    raise ValueError(f"not a state: {fields}")


def blob_id(data: bytes) -> str:
    """Git's name for these bytes, which is also what records of format 1 call them."""
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


EMPTY = blob_id(b"")


def is_ordinary(status: os.stat_result) -> bool:
    """Pipes, sockets and devices hold nothing to restore."""
    return stat.S_IFMT(status.st_mode) in ORDINARY_KINDS


def is_evicted(status: os.stat_result) -> bool:
    flags, attributes = getattr(status, "st_flags", 0), getattr(status, "st_file_attributes", 0)
    return bool(flags & MACOS_DATALESS or attributes & WINDOWS_RECALL_ON_DATA_ACCESS)


def status_of(file: str | Path) -> os.stat_result | None:
    try:
        return os.lstat(file)
    except (OSError, ValueError):
        return None


def is_behind_link(file: Path) -> bool:
    folder = os.path.dirname(file)
    return os.path.normcase(os.path.realpath(folder)) != os.path.normcase(folder)


def content_of(file: str | Path, status: os.stat_result) -> bytes:
    content, _ = content_and_status(file, status)
    return content


def content_and_status(file: str | Path, status: os.stat_result) -> tuple[bytes, os.stat_result]:
    """A database gives its image. The status is taken after reading, so its time is never older than the content."""
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(file)), status
    if not (databases.may_be_locked_by_us(status) and databases.is_database(file)):
        with open(file, "rb", buffering=0) as stream:
            if not (data := stream.read()).startswith(databases.HEADER):
                return data, os.fstat(stream.fileno())
    return databases.image_of(file), os.lstat(file)


def left_out_state(file: str | Path, status: os.stat_result, why: LeftOut) -> State:
    """Its mark stays the same wherever it is moved, until it is changed."""
    if why is LeftOut.CACHE:
        version = "cache"
    elif why is LeftOut.REPOSITORY:
        founded = status_of(os.path.join(file, "description"))  # git writes this file only once
        version = f"{founded.st_mtime_ns if founded else 0} {fingerprint(str(file))}"
    elif stat.S_ISDIR(status.st_mode):
        version = "evicted" if why is LeftOut.EVICTED else fingerprint(str(file))
    else:
        version = f"{status.st_size} {status.st_mtime_ns}"
        if (log := status_of(f"{file}-wal")) and log.st_size:  # a database can change in its log alone
            version += f" {log.st_mtime_ns}"
    return State(status.st_mode, f"unkept {status.st_ino} {version}", why)


def fingerprint(folder: str) -> str:
    """A digest of a folder's topmost entries: enough to notice a commit or an installed package, and quick."""
    sample: list[tuple[str, int, int]] = []
    folders = deque([folder])

    while folders and len(sample) < SAMPLED_ENTRIES:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                sample.append((entry.name, status.st_size, status.st_mtime_ns))
                if stat.S_ISDIR(status.st_mode):
                    folders.append(entry.path)
                if len(sample) == SAMPLED_ENTRIES:
                    break

    return hashlib.sha256(ascii(sample).encode()).hexdigest()[:16]
