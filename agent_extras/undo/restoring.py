"""Brings paths from one state to another, for undo and redo alike.

Each step first looks at what is there, so a run that was cut short can be repeated. A file is removed only if it is
as the task left it and is not thought to be an only copy, and it then goes to the trash. Any other file stays where
it is, or is renamed if it is in the way.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from agent_extras.undo import databases, disk
from agent_extras.undo.disk import Step, free_name, holds, is_same_thing, write_draft
from agent_extras.undo.reports import Cause
from agent_extras.undo.scan import CACHES
from agent_extras.undo.side_files import UnusedDatabase, merge_side_steps
from agent_extras.undo.spelling import folded, is_one_file
from agent_extras.undo.states import LeftOut, State, blob_id, content_of, is_behind_link, status_of
from agent_extras.undo.trash import Trash

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
CHANGED_SINCE = "someone else has changed it"
ONLY_COPY = "it may be the only copy"
FOLDER_SETTINGS = {".DS_Store", "Thumbs.db", "desktop.ini"}  # what a file manager leaves in a folder that it shows
NOT_STORED = {
    LeftOut.LARGE: "it was too large to store",
    LeftOut.UNREADABLE: "it could not be read",
    LeftOut.REPOSITORY: "undo does not cover a repository",
    LeftOut.REBUILDABLE: "undo does not cover what can be rebuilt",
    LeftOut.CACHE: "undo does not cover caches",
    LeftOut.EVICTED: "it was only in the cloud, so undo did not store it",
}


class Skip(Exception):
    """This path is best left as it is. The message says why."""


@dataclass
class Report:
    changed: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    errors: dict[str, OSError] = field(default_factory=dict)  # those of them that the system refused
    discarded: set[str] = field(default_factory=set)  # contents that went to the trash, and are now in no restored file
    lacks_content: bool = False  # the store should have had something, and did not

    @property
    def lacked_room(self) -> bool:
        """A full disk can be freed, so undo does not give up on a path that failed for this reason."""
        return any(error.errno in NO_ROOM for error in self.errors.values())

    @property
    def found_in_use(self) -> bool:
        return any(error.errno == errno.EBUSY for error in self.errors.values())


class Restorer:
    def __init__(
        self, trash: Trash, cause: Cause, steps: dict[str, Step], only_copies: Iterable[str], kept: dict[str, str]
    ) -> None:
        self.trash = trash
        self.cause = cause
        self.store = trash.store
        self.root = trash.store.root
        self.steps = dict(steps)
        self.only_copies = set(only_copies)
        self.kept = kept  # where what is in a path's way goes, or has gone
        self.cannot_keep: OSError | None = None  # set if those names could not be saved; nothing may then be renamed
        self.report = Report()
        self.placed: set[str] = set()  # contents that are back where they belong
        self.homeless: set[str] = set()  # contents that could not be put there
        self.locked: dict[str, int] = {}  # the modes of read-only folders that had to be opened
        self.twins: dict[str, str] = {}  # for an unwanted path, a wanted one that differs only in its spelling
        self.origins = {step.expected.identity: path for path, step in steps.items() if step.expected}

    def run(self) -> Report:
        self.report.skipped = merge_side_steps(self.store, self.steps)
        self.report.lacks_content = bool(self.report.skipped)
        self.steps = dict(sorted(self.steps.items()))  # a folder comes before what is in it
        self.merge_spellings()
        self.unlock_folders()

        folders = [path for path, step in self.steps.items() if step.wanted and step.wanted.is_folder]
        files = [path for path, step in self.steps.items() if step.wanted and not step.wanted.is_folder]
        unwanted = [path for path, step in reversed(self.steps.items()) if not step.wanted]

        # Restore before deleting: a moved file may go only if its content could be put back under its old name.
        self.attempt(self.put, folders)
        behind_folders = {path for path in files if self.is_folder(path)}
        self.attempt(self.put, sorted(set(files) - behind_folders, key=lambda path: (self.exists(path), path)))
        self.attempt(self.remove, unwanted)

        if behind_folders:
            self.attempt(self.put, sorted(behind_folders))
            self.attempt(self.remove, [path for path in unwanted if path in self.report.skipped])

        self.attempt(self.set_mode, folders[::-1])  # last, since a folder's mode may forbid writing in it
        self.relock_folders()
        self.report.discarded -= self.placed
        for path, twin in self.twins.items():
            if path not in self.steps and twin in self.report.skipped:  # the two were merged, and share one outcome
                self.report.skipped[path] = self.report.skipped[twin]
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
        disk.unlink(draft)
        try:
            write_draft(draft, wanted, data, replaced=status_of(file))
            self.make_way(path, for_database=data.startswith(databases.HEADER), will_overwrite=True)
            disk.replace(draft, file)
        finally:
            disk.unlink(draft)
        self.report.changed.add(path)

    def move_back(self, path: str, wanted: State) -> None:
        """What is not stored cannot be made again. But if it was only moved, it can be moved back."""
        assert wanted.left_out
        origin = self.origins.get(wanted.identity)
        if not origin or origin == path or not is_same_thing(self.root / self.whereabouts(origin), wanted):
            raise Skip(NOT_STORED[wanted.left_out])

        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        if is_database := databases.is_database(self.root / self.whereabouts(origin)):
            UnusedDatabase(self.root, self.whereabouts(origin))
        self.make_way(path, for_database=is_database)
        disk.move(self.root / self.whereabouts(origin), self.root / path)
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

    def make_way(self, path: str, for_database: bool = False, will_overwrite: bool = False) -> None:
        is_database = databases.is_database(self.root / path)
        database = UnusedDatabase(self.root, path) if is_database or for_database else None

        if self.exists(path):
            try:
                self.check_disposable(path)
                self.discard(path, database, only_note=will_overwrite and not self.is_folder(path))
            except Skip:
                self.keep(path, database)
        if database:
            self.discard_side_files(path)

    def keep(self, path: str, database: UnusedDatabase | None) -> None:
        expected = self.steps[path].expected
        if expected and expected.content in self.homeless and self.report.lacked_room:
            raise Skip(ONLY_COPY)  # once there is room it can go back to its old path, and is then out of the way
        if self.cannot_keep:
            raise self.cannot_keep

        if path not in self.kept or self.exists(self.kept[path]):
            self.kept[path] = free_name(self.root, path)
        if database:
            database.confirm()
        disk.move(self.root / path, self.root / self.kept[path])

    def remove(self, path: str) -> None:
        self.report.skipped.pop(path, None)
        if not self.exists(path) or (path in self.twins and is_one_file(self.root, path, self.twins[path])):
            return

        self.check_disposable(path)
        if databases.is_database(self.root / path):
            database = UnusedDatabase(self.root, path)
            self.check_disposable(path)  # again, now that nobody writes to it
            self.discard(path, database)
            self.discard_side_files(path)
        else:
            self.discard(path)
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

    def discard(self, path: str, database: UnusedDatabase | None = None, only_note: bool = False) -> None:
        """Remove what `check_disposable` has passed. With `only_note`, the caller is about to replace it."""
        expected = self.steps[path].expected
        assert expected
        if expected.is_folder:
            self.delete_folder(path)
            return

        self.trash.add(path, expected, self.cause)
        if database:
            database.confirm()
        if not only_note:
            disk.unlink(self.root / path)
        self.report.discarded.add(expected.content)

    def discard_unrecorded(self, path: str) -> None:
        status = os.lstat(self.root / path)
        if data := content_of(self.root / path, status):
            self.store.add(blob_id(data), data)
            self.trash.add(path, State(status.st_mode, blob_id(data)), self.cause)
        disk.unlink(self.root / path)

    def discard_side_files(self, path: str) -> None:
        """SQLite would apply a log that is left behind to the next database of that name."""
        for ending in databases.sides_of(self.root / path):
            if ending in databases.LOGS:
                self.discard_unrecorded(path + ending)
            else:
                disk.unlink(self.root / (path + ending))

    def delete_folder(self, path: str) -> None:
        folder = self.root / path
        if folder.name in CACHES:
            shutil.rmtree(folder)
            return

        names = set(os.listdir(folder))
        settings = {name for name in names & FOLDER_SETTINGS if (folder / name).is_file()}
        if names - settings - CACHES:
            raise Skip("it is not empty")

        for name in settings:
            self.discard_unrecorded(f"{path}/{name}")
            self.report.skipped.pop(f"{path}/{name}", None)
        for name in names - settings:
            shutil.rmtree(folder / name)
        folder.rmdir()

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

    def merge_spellings(self) -> None:
        """Where the disk takes Readme.md and README.md for one file, their two steps become one, and it is renamed."""
        wanted_as = {folded(path): path for path, step in self.steps.items() if step.wanted}

        for path, step in list(self.steps.items()):
            twin = wanted_as.get(folded(path))
            if step.wanted or not twin:
                continue

            self.twins[path] = twin
            if is_one_file(self.root, path, twin) and not is_behind_link(self.root / path):
                self.steps[twin] = Step(step.expected, self.steps[twin].wanted)
                del self.steps[path]
                if path in self.only_copies:
                    self.only_copies.add(twin)
                with suppress(OSError):
                    disk.respell(self.root, twin)
                    self.report.changed |= {path, twin}

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.root / path) and not is_behind_link(self.root / path)

    def is_folder(self, path: str) -> bool:
        status = status_of(self.root / path)
        return status is not None and stat.S_ISDIR(status.st_mode) and not is_behind_link(self.root / path)
