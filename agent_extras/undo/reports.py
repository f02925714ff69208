"""What undo tells a session: before a call, after a task, and after going back."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agent_extras.undo.changes import FileDiff, Kind, on_one_line, some_of

Action = Literal["undo", "redo"]
Cause = Literal["undo", "redo", "task"]  # what took a version away
Agrees = Callable[[str], bool]
Status = Literal["done", "nothing", "declined", "failed"]

EXIT_CODES = {"done": 0, "nothing": 1, "failed": 1, "declined": 4}
LINES_OF_A_KIND = 20
DAYS_IN_TRASH = 30
IN_THE_BACKGROUND = "a process was still running in the background"
BETWEEN_CALLS = "files changed between its calls, perhaps by a process in the background"
OVERLAPPED = "another session's command ran at the same time, so some changes may be put down to the wrong task"


@dataclass
class Coverage:
    """How far undo covers a call that is about to run."""

    complete: bool = True  # False if the starting state cannot be stored, or the call cannot be watched
    warnings: list[str] = field(default_factory=list)  # those that have not been given before
    at_risk: list[str] = field(default_factory=list)  # what could not be had back, the most important first


@dataclass(frozen=True)
class FileVersion:
    """What was at a path at one moment."""

    mode: int  # as in st_mode, so it also tells a file from a link or a folder
    data: bytes | None  # a file's bytes, a link's target, or b"" for a folder; None if undo did not store it


class BeforeAndAfter(NamedTuple):
    before: FileVersion | None  # None if nothing was there
    after: FileVersion | None


@dataclass
class TaskChanges:
    """What a task has changed so far."""

    changes: list[FileDiff] = field(default_factory=list)  # deletions first, and without their text
    files: list[str] = field(default_factory=list)  # every file and link among them; a move gives two
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)  # lines added and removed, for the first files
    outside: list[str] = field(default_factory=list)  # changed outside the workspace, as far as that was noticed
    meanwhile: list[str] = field(default_factory=list)  # changed between calls, perhaps by a background process
    unwatched: list[str] = field(default_factory=list)  # folders in which a command's change could go unnoticed
    unknown: list[str] = field(default_factory=list)  # reasons why more may have changed
    overlapped: bool = False  # files changed while both its command and another session's ran
    last_change: float = 0.0  # time.monotonic() at the end of the last call that changed something

    @property
    def known(self) -> bool:
        return not self.unknown

    def paths(self, kind: Kind) -> list[str]:
        return [change.path for change in self.changes if change.kind == kind]


@dataclass
class Outcome:
    """What an undo or a redo did."""

    action: Action
    status: Status
    task: str = ""  # its title
    task_id: str = ""
    restored: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # what was in the way, and where it is now
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why
    notes: list[str] = field(default_factory=list)
    needs_room: bool = False  # it failed on a full disk, and will finish when it is run again
    in_use: bool = False  # it skipped a database, and will finish once that is closed
    recoverable: bool = False  # whether to say that what it took away can be recovered

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def lines(self) -> list[str]:
        lines = []
        if self.restored or (self.status == "done" and not self.skipped):
            verb = "Undid" if self.action == "undo" else "Redid"
            lines.append(f'{verb} "{self.task}": {some_of(self.restored, 20) or "no files"}')
        elif self.task_id and self.status != "declined":
            lines.append(f'Could not {self.action} "{self.task}".')

        lines += abridged([f"Kept the other {path} as {name}." for path, name in self.kept.items()], "Kept")
        lines += abridged([f"Skipped {path}: {why}." for path, why in self.skipped.items()], "Skipped")
        if self.needs_room:
            lines.append("Make room on the disk, and try again.")
        lines += self.notes
        if self.recoverable:
            lines.append(f"/recover, or gemloop --recover, brings back what this took away, for {DAYS_IN_TRASH} days.")
        return [on_one_line(line) for line in lines]


@dataclass(frozen=True)
class Recoverable:
    """One version of a file that was taken away."""

    path: str
    time: float  # when, in seconds since 1970
    cause: Cause
    size: int  # in bytes

    def line(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.time))
        return f"{when}  {self.cause:4}  {self.size:>10,} B  {self.path}"


@dataclass
class Recovery:
    """The list of what can be recovered or, if paths were named, what became of them."""

    versions: list[Recoverable] = field(default_factory=list)  # newest first
    recovered: dict[str, str] = field(default_factory=dict)  # each path, and the name under which it is back
    present: dict[str, str] = field(default_factory=dict)  # the same, for those that were back already
    skipped: dict[str, str] = field(default_factory=dict)  # path -> why

    @property
    def exit_code(self) -> int:
        return 1 if self.skipped else 0

    def lines(self) -> list[str]:
        lines = [version.line() for version in reversed(self.versions)]
        if self.versions:
            lines.append("/recover PATH, or gemloop --recover PATH, brings back a file's latest version.")

        done = [f"Recovered {path}{'' if name == path else f' as {name}'}." for path, name in self.recovered.items()]
        lines += abridged(done, "Recovered")
        lines += abridged([f"Found {path} back already, as {name}." for path, name in self.present.items()], "Found")
        lines += abridged([f"Skipped {path}: {why}." for path, why in self.skipped.items()], "Skipped")
        return [on_one_line(line) for line in lines] or ["There is nothing to recover."]


def abridged(lines: list[str], verb: str) -> list[str]:
    if len(lines) <= LINES_OF_A_KIND:
        return lines
    return [*lines[:LINES_OF_A_KIND], f"{verb} {len(lines) - LINES_OF_A_KIND:,} more."]
