"""Brings paths from one state to another, for undo and redo alike.

Each step first looks at what is there, so a run that was cut short can simply be repeated. Something is thrown away
only if it is what the task left, the store holds it, and it is not the only copy. Anything else stays where it is
or, if it is in the way, is renamed.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from agent_extras.undo.disk import free_name, holds, is_same_thing, write_draft
from agent_extras.undo.scan import CACHES
from agent_extras.undo.states import LeftOut, State, content_of, is_behind_link, status_of
from agent_extras.undo.store import Store

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
CHANGED_SINCE = "someone else has changed it"
ONLY_COPY = "it may be the only copy"
NOT_STORED = {
    LeftOut.LARGE: "it was too large to store",
    LeftOut.UNREADABLE: "it could not be read",
    LeftOut.REPOSITORY: "undo does not cover a repository",
    LeftOut.REBUILDABLE: "undo does not cover what can be rebuilt",
    LeftOut.CACHE: "undo does not cover caches",
}


class Step(NamedTuple):
    expected: State | None  # what should be there now
    wanted: State | None


class Skip(Exception):
    """This path is best left as it is. The message says why."""


@dataclass
class Report:
    changed: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    errors: dict[str, OSError] = field(default_factory=dict)  # those of them that the system refused
    lacks_content: bool = False  # the store should have had something, and did not

    @property
    def lacked_room(self) -> bool:
        """That passes, so no path is given up for it."""
        return any(error.errno in NO_ROOM for error in self.errors.values())


class Restorer:
    def __init__(self, store: Store, steps: dict[str, Step], only_copies: Container[str], kept: dict[str, str]) -> None:
        self.store = store
        self.root = store.root
        self.steps = dict(sorted(steps.items()))  # a folder comes before what is in it
        self.only_copies = only_copies
        self.kept = kept  # where what is in a path's way goes, or has gone
        self.cannot_keep: OSError | None = None  # why those names are not on record, so that nothing may be renamed
        self.report = Report()
        self.placed: set[str] = set()  # contents that are back where they belong
        self.homeless: set[str] = set()  # contents that could not be put there
        self.locked: dict[str, int] = {}  # the modes of read-only folders that had to be opened
        self.origins = {step.expected.identity: path for path, step in steps.items() if step.expected}

    def run(self) -> Report:
        self.undo_changes_of_case()
        self.unlock_folders()

        folders = [path for path, step in self.steps.items() if step.wanted and step.wanted.is_folder]
        files = [path for path, step in self.steps.items() if step.wanted and not step.wanted.is_folder]
        unwanted = [path for path, step in reversed(self.steps.items()) if not step.wanted]

        # What takes nothing away comes first. By the time anything goes, we know which contents found no home.
        self.attempt(self.put, folders)
        behind_folders = {path for path in files if self.is_folder(path)}
        self.attempt(self.put, sorted(set(files) - behind_folders, key=lambda path: (self.exists(path), path)))
        self.attempt(self.remove, unwanted)

        if behind_folders:
            self.attempt(self.put, sorted(behind_folders))
            self.attempt(self.remove, [path for path in unwanted if path in self.report.skipped])

        self.attempt(self.set_mode, folders[::-1])  # last, since a folder's mode may forbid writing in it
        self.relock_folders()
        return self.report

    def attempt(self, action: Callable[[str], None], paths: list[str]) -> None:
        for path in paths:
            try:
                action(path)
            except Skip as reason:
                self.skip(path, str(reason))
            except OSError as error:
                self.skip(path, error.strerror or str(error))
                self.report.errors[path] = error

    def skip(self, path: str, why: str) -> None:
        self.report.skipped[path] = why
        if wanted := self.steps[path].wanted:
            self.homeless.add(wanted.content)

    def put(self, path: str) -> None:
        file = self.root / path
        wanted = self.steps[path].wanted
        assert wanted
        if is_behind_link(file):
            raise Skip("a folder above it is now a link")

        if holds(self.root / path, wanted):
            if not wanted.is_folder:
                self.set_mode(path)
        elif wanted.left_out:
            self.move_back(path, wanted)
        elif wanted.is_folder:
            self.make_way(path)
            file.mkdir(mode=0o700, parents=True)
            self.report.changed.add(path)
        else:
            self.write(path, wanted)
        self.placed.add(wanted.content)

    def write(self, path: str, wanted: State) -> None:
        data = self.store.read(wanted.content)
        if data is None:
            self.report.lacks_content = True
            raise Skip("its content is not in the store")

        file = self.root / path
        draft = file.with_name(f".gemloop-{wanted.content[:12]}.tmp")  # the same name clears up after a kill
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        try:
            write_draft(draft, wanted, data, replaced=status_of(file))
            self.make_way(path, will_overwrite=True)
            os.replace(draft, file)
        finally:
            draft.unlink(missing_ok=True)
        self.report.changed.add(path)

    def move_back(self, path: str, wanted: State) -> None:
        """What is not stored cannot be made again. But if it was only moved, it can be moved back."""
        assert wanted.left_out
        origin = self.origins.get(wanted.identity)
        if not origin or origin == path or not is_same_thing(self.root / self.whereabouts(origin), wanted):
            raise Skip(NOT_STORED[wanted.left_out])

        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        self.make_way(path)
        os.rename(self.root / self.whereabouts(origin), self.root / path)
        if origin.startswith(path + "/"):
            with suppress(OSError):
                os.rmdir(self.root / self.kept[path])  # the folder that was in the way held nothing else
        self.report.changed |= {path, origin}
        self.set_mode(path)

    def whereabouts(self, path: str) -> str:
        """Where a path is now, given that it or a folder above it may have been in the way."""
        for place in [PurePosixPath(path), *PurePosixPath(path).parents]:
            new_name = self.kept.get(str(place))
            if new_name and self.exists(new_name):
                return new_name + path.removeprefix(str(place))
        return path

    def make_way(self, path: str, will_overwrite: bool = False) -> None:
        if not self.exists(path):
            return

        try:
            self.check_disposable(path)
            if self.is_folder(path) or not will_overwrite:
                self.delete(path)
        except Skip:
            expected = self.steps[path].expected
            if expected and expected.content in self.homeless and self.report.lacked_room:
                raise  # the next run can take it home, and then nothing is in the way
            if self.cannot_keep:
                raise self.cannot_keep from None
            if path not in self.kept or self.exists(self.kept[path]):
                self.kept[path] = free_name(self.root, path)
            os.rename(self.root / path, self.root / self.kept[path])

    def remove(self, path: str) -> None:
        self.report.skipped.pop(path, None)
        if self.exists(path):
            self.check_disposable(path)
            self.delete(path)
            self.report.changed.add(path)

    def check_disposable(self, path: str) -> None:
        """Raises Skip unless nothing would be lost with what is at this path."""
        expected = self.steps[path].expected
        if not expected or not holds(self.root / path, expected):
            raise Skip(CHANGED_SINCE)

        if expected.is_watched_folder or expected.left_out is LeftOut.CACHE:
            return
        if expected.left_out:
            raise Skip(ONLY_COPY if expected.left_out is LeftOut.LARGE else NOT_STORED[expected.left_out])
        if expected.content in self.placed:
            return
        if path in self.only_copies or expected.content in self.homeless:
            raise Skip(ONLY_COPY)

        try:  # the disk may have been full when the task ended
            self.store.add(expected.content, content_of(self.root / path, os.lstat(self.root / path)))
        except OSError:
            raise Skip(ONLY_COPY) from None

    def delete(self, path: str) -> None:
        file = self.root / path
        if not self.is_folder(path):
            file.unlink()
        elif file.name in CACHES:
            shutil.rmtree(file)
        elif CACHES.issuperset(names := os.listdir(file)):
            for name in names:
                shutil.rmtree(file / name)
            file.rmdir()
        else:
            raise Skip("it is not empty")

    def set_mode(self, path: str) -> None:
        wanted = self.steps[path].wanted
        status = status_of(self.root / path)
        if not wanted or not status or path in self.report.skipped:
            return

        if status.st_mode != wanted.mode and not stat.S_ISLNK(status.st_mode):
            os.chmod(self.root / path, stat.S_IMODE(wanted.mode))
            self.report.changed.add(path)

    def unlock_folders(self) -> None:
        """The task may have made its folders read-only."""
        for path in self.steps:
            status = status_of(self.root / path)
            if status and self.is_folder(path) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                with suppress(OSError):
                    os.chmod(self.root / path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                    self.locked[path] = stat.S_IMODE(status.st_mode)

    def relock_folders(self) -> None:
        for path, mode in reversed(self.locked.items()):
            if path in self.report.skipped and self.is_folder(path):
                with suppress(OSError):
                    os.chmod(self.root / path, mode)

    def undo_changes_of_case(self) -> None:
        """Where the disk ignores case, Readme.md and README.md are one file, and to remove either would lose it."""
        wanted_as = {path.casefold(): path for path, step in self.steps.items() if step.wanted}

        for path, step in list(self.steps.items()):
            twin = wanted_as.get(path.casefold())
            if step.wanted or not twin:
                continue

            statuses = status_of(self.root / path), status_of(self.root / twin)
            if statuses[0] and statuses[1] and os.path.samestat(statuses[0], statuses[1]):
                self.steps[twin] = Step(step.expected, self.steps[twin].wanted)
                del self.steps[path]
                with suppress(OSError):
                    os.rename(self.root / path, self.root / twin)
                    self.report.changed |= {path, twin}

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.root / path) and not is_behind_link(self.root / path)

    def is_folder(self, path: str) -> bool:
        status = status_of(self.root / path)
        return status is not None and stat.S_ISDIR(status.st_mode) and not is_behind_link(self.root / path)
