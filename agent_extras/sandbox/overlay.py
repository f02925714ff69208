"""A throw-away layer over the workspace, and what a command changed in it.

Linux's overlay file system sends every write to an upper folder. There a deleted path is a character device (a
whiteout), and a folder that was deleted and made again is marked as opaque.
"""

import hashlib
import itertools
import os
import shutil
import stat
import sys
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_extras.files.diffs import unified_diff
from agent_extras.files.text import decode
from agent_extras.sandbox.scratch import unlock
from agent_extras.undo.changes import pair_moves
from agent_extras.undo.reports import FileVersion
from tools import scrub

DIFF_BYTES = 1_000_000


@dataclass
class Changes:
    """Paths from the workspace's root. A folder is listed, with a closing /, only if it is empty or has a new mode."""

    created: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    moved: list[tuple[str, str]] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)


class Overlay:
    """From the bottom: the workspace, files as they were earlier, masks for secrets, and what the command writes."""

    # Relative to the scratch folder, where a link stands for the workspace, whose path may hold a comma or a colon.
    OPTIONS = "userxattr,lowerdir=masks:earlier:workspace,upperdir=upper,workdir=work"

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self.earlier, self.masks, self.upper = scratch / "earlier", scratch / "masks", scratch / "upper"
        self.merged = scratch / "merged"
        for folder in (self.earlier, self.masks, self.upper, self.merged, scratch / "work"):
            folder.mkdir(parents=True)
        (scratch / "workspace").symlink_to(root)
        self.modes: dict[Path, int] = {}  # those of the folders, as the command left them
        self.mask_times = itertools.count(time.time_ns(), -1000)  # all that tells one empty file from another

    def put_back(self, versions: Mapping[Path, FileVersion | None]) -> None:
        """Show these versions in place of what is there now. None hides a path."""
        ends: set[Path] = set()  # what is no folder has nothing beneath it, and a link must not be written through
        for name, version in sorted(versions.items()):
            place = self.earlier / name
            if not ends.isdisjoint(place.parents):
                continue

            place.parent.mkdir(parents=True, exist_ok=True)
            if version and stat.S_ISDIR(version.mode):
                place.mkdir(exist_ok=True)
                continue

            ends.add(place)
            if version:
                write_version(place, version, newer_than=self.root / name)
            elif sys.platform == "linux" and os.path.lexists(self.root / name):
                os.mknod(place, stat.S_IFCHR)

    def mask(self, secret: Path) -> None:
        """Make files look empty. A mount would do that too, but then no preview could show them being deleted."""
        for name in names_from(self.root, str(secret.relative_to(self.root))):
            original, mask = self.root / name, self.masks / name
            if original.is_file() and not original.is_symlink():
                mask.parent.mkdir(parents=True, exist_ok=True)
                mask.touch()
                shutil.copymode(original, mask)
                os.utime(mask, ns=(0, next(self.mask_times)))

    def mask_with(self, file: Path, substitute: Path) -> None:
        mask = self.masks / file.relative_to(self.root)
        mask.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(substitute, mask)

    def changes(self) -> Changes:
        self.modes = unlock(self.upper.parent)
        changes = Changes()
        folders = [("", False)]
        while folders:
            folder, replaced = folders.pop()
            folders += self.compare_folder(folder, replaced, changes)

        self.find_moves(changes)
        return Changes(sorted(changes.created), sorted(changes.edited), sorted(changes.moved), sorted(changes.deleted))

    def compare_folder(self, folder: str, replaced: bool, changes: Changes) -> list[tuple[str, bool]]:
        """Note the changes directly in one folder. Returns the folders in it that are still to be compared."""
        replaced = replaced or is_opaque(self.upper / folder)
        written = entries_of(self.upper / folder)
        if replaced:
            for name in set(entries_of(self.root / folder)) - set(written):
                changes.deleted += names_from(self.root, os.path.join(folder, name))

        below = []
        for name in (os.path.join(folder, entry) for entry in written):
            before, after = kind_of(self.root / name), kind_of(self.upper / name)
            if before == after == stat.S_IFDIR:
                below.append((name, replaced))
                if self.has_new_mode(name):
                    changes.edited.append(name + "/")
            elif before == after:
                if self.is_edited(name):
                    changes.edited.append(name)
            else:
                changes.deleted += names_from(self.root, name)
                changes.created += names_from(self.upper, name)
        return below

    def has_new_mode(self, folder: str) -> bool:
        before = self.modes.get(self.masks / folder) or (self.root / folder).lstat().st_mode
        return self.modes.get(self.upper / folder, before) != before

    def is_edited(self, name: str) -> bool:
        """A file that was only opened for writing is in the upper folder too."""
        before, after = self.root / name, self.upper / name
        return before.lstat().st_mode != after.lstat().st_mode or content_of(before) != content_of(after)

    def find_moves(self, changes: Changes) -> None:
        """A move leaves a deleted and a created file with the same time and content."""
        gone = {name: self.as_command_saw(name) for name in changes.deleted}
        come = {name: self.upper / name for name in changes.created}
        shared = set(map(size_and_time, gone.values())) & set(map(size_and_time, come.values()))
        old_prints, new_prints = fingerprints(gone, shared), fingerprints(come, shared)

        moves = pair_moves(old_prints, new_prints)
        changes.moved = [(old, new) for new, old in moves.items()]
        changes.deleted = list(gone.keys() - moves.values())
        changes.created = list(come.keys() - moves.keys())

    def as_command_saw(self, name: str) -> Path:
        return self.masks / name if os.path.isfile(self.masks / name) else self.root / name

    def diff(self, name: str) -> str:
        """Of a file that the command wrote. It is "" for all but text of a moderate size."""
        old, new = self.as_command_saw(name), self.upper / name
        sides = [old, new] if kind_of(old) else [new]
        with suppress(OSError):
            if all(kind_of(side) == stat.S_IFREG and side.stat().st_size <= DIFF_BYTES for side in sides):
                before, after = old.read_bytes() if old in sides else b"", new.read_bytes()
                if decode(before) and decode(after):
                    return scrub(unified_diff(before, after))
        return ""


def write_version(place: Path, version: FileVersion, newer_than: Path) -> None:
    if stat.S_ISLNK(version.mode):
        place.symlink_to(os.fsdecode(version.data or b""))
        return

    place.write_bytes(version.data or b"")
    place.chmod(stat.S_IMODE(version.mode))
    # Python's caches know a source by its size and the second of its last change, and would run the present code.
    with suppress(OSError):
        moment = max(time.time(), newer_than.stat().st_mtime + 1)
        os.utime(place, (moment, moment))


def names_from(top: Path, start: str) -> Iterator[str]:
    """The path itself, or all that is beneath it if it is a folder."""
    waiting = [start]
    while waiting:
        name = waiting.pop()
        kind = kind_of(top / name)
        if kind == stat.S_IFDIR:
            entries = entries_of(top / name)
            waiting += (os.path.join(name, entry) for entry in entries)
            if not entries:
                yield name + "/"
        elif kind is not None:
            yield name


def kind_of(path: Path) -> int | None:
    """None if there is nothing, or a whiteout."""
    try:
        kind = stat.S_IFMT(path.lstat().st_mode)
    except OSError:
        return None
    return None if kind == stat.S_IFCHR else kind


def entries_of(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def is_opaque(folder: Path) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def size_and_time(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_size, status.st_mtime_ns


def fingerprints(paths: dict[str, Path], wanted: set[tuple[int, int]]) -> dict[str, Hashable]:
    """Only files of a wanted size and time are read."""
    stamps = {name: size_and_time(path) for name, path in paths.items()}
    return {name: (stamp, content_of(paths[name])) for name, stamp in stamps.items() if stamp in wanted}


def content_of(path: Path) -> Hashable:
    """Something that is equal for equal contents. What cannot be read equals nothing else."""
    kind = kind_of(path)
    try:
        if kind != stat.S_IFREG:
            return os.readlink(path) if kind == stat.S_IFLNK else kind
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()
    except OSError:
        return object()
