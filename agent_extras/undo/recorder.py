"""Records what a session's calls change. The workspace is looked at just before and just after each one."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agent_extras.files.repositories import repository_top
from agent_extras.folders import state_folder
from agent_extras.programs import git
from agent_extras.undo.calls import Call
from agent_extras.undo.changes import some_of
from agent_extras.undo.ledger import Ledger, despite_interrupt
from agent_extras.undo.outside import paths_named_in, stamp_at
from agent_extras.undo.snapshots import Snapshot, Stamp
from agent_extras.undo.states import Change, LeftOut, States, differences
from agent_extras.undo.survey import CannotWatch
from agent_extras.undo.tasks import Task
from tools import Request

LEAVES_A_PROCESS = re.compile(r"(?<![&<>|])&(?![&>])|\bsetsid\b")  # `make &`, but not `a && b` or `2>&1`


@dataclass
class Cover:
    """How far undo covers a call that is about to run."""

    complete: bool = True  # False if the starting state cannot be stored, or the workspace cannot be watched
    warnings: list[str] = field(default_factory=list)  # each is given once in a session
    at_risk: list[str] = field(default_factory=list)  # what could not be had back, the most important first


class Recorder:
    """The recording of one task."""

    def __init__(self, ledger: Ledger, task: Task, said: set[str], warn: Callable[[str], None]) -> None:
        self.ledger = ledger
        self.task = task
        self.said = said
        self.warn = warn

        self.has_begun = False  # a task that only reads never gets this far, and touches no disk
        self.running: list[Call] = []  # several, if sub-agents are at work
        self.last_change = 0.0

        self.last_seen: States | None = None  # the whole workspace, at the last look
        self.edited_since: set[str] = set()
        self.meanwhile: set[str] = set()  # changed between its calls
        self.left_a_process = False

    def prepare(self, request: Request) -> Cover:
        """Go through the motions of starting the call, so that any trouble is known before the question."""
        with self.ledger.opened():
            call, cover = self.start(request)
            if call:
                call.close()
            return cover

    @contextmanager
    def watch(self, request: Request) -> Iterator[Cover]:
        with self.ledger.opened():
            call, cover = self.start(request, for_real=True)
            if call:
                for other in self.running:
                    call.join(other)
                self.running.append(call)

        command = getattr(request, "command", request.detail)
        outside = paths_named_in(command, self.ledger.root)
        try:
            yield cover
        finally:
            self.left_a_process |= bool(LEAVES_A_PROCESS.search(command))
            despite_interrupt(lambda: self.finish(call, outside))

    def start(self, request: Request, for_real: bool = False) -> tuple[Call | None, Cover]:
        """Store the starting state and announce the call. There is no Call if undo cannot watch it."""
        root = self.ledger.root
        if not self.has_begun:
            self.has_begun = True
            self.task.head = head_of(root)
            self.ledger.surveyor.verdicts.clear()

        if request.path and not covers(root, request.path):
            if for_real:
                self.task.outside.add(str(request.path))
                self.ledger.save(self.task)
            return None, Cover(False, self.unsaid(f"Undo does not cover {request.path}."))

        call = Call(self.task, path_and_parents(root, request.path) if request.path else None)
        try:
            snapshot = self.look(call.paths)
        except CannotWatch as reason:
            if for_real and str(reason) not in self.task.unknown:
                self.task.unknown.add(str(reason))
                self.ledger.save(self.task)
            return None, Cover(False, self.unsaid(f"Undo covers edits here, but not commands: {reason}."))

        call.before = dict(snapshot.states)
        trouble = snapshot.trouble
        try:
            call.announce(self.ledger.store)
        except OSError as error:
            trouble = error
        return call, self.cover_of(snapshot, trouble)

    def cover_of(self, snapshot: Snapshot, trouble: OSError | None) -> Cover:
        cover = Cover(complete=not trouble, at_risk=at_risk(snapshot))
        if cover.at_risk:
            cover.warnings += self.unsaid(f"Undo could not bring these back: {some_of(cover.at_risk)}.")
        if trouble:
            cover.warnings += self.unsaid(f"{cannot_write(trouble)} Changes cannot be undone.")
        return cover

    def look(self, paths: list[str] | None = None) -> Snapshot:
        """A look that is not at the end of a call, so that what it finds changed is not a call's doing."""
        snapshot = self.ledger.look(paths)
        if paths is not None:
            return snapshot

        if self.last_seen is not None and not self.running:
            self.note_meanwhile(differences(self.last_seen, snapshot.states))
        self.last_seen = snapshot.states
        self.edited_since.clear()
        return snapshot

    def note_meanwhile(self, changes: dict[str, Change]) -> None:
        """Changes between calls are someone else's, unless the task has left a process running."""
        if not self.left_a_process:
            return

        for path, change in changes.items():
            if path in self.edited_since or change.is_of_a_cache:
                continue
            if change.after:
                self.meanwhile.add(path)
            else:
                self.task.add(path, change)  # whoever deleted it, to put it back does no harm
                self.last_change = time.monotonic()

        if changes:
            self.ledger.save(self.task)

    def finish(self, call: Call | None, outside: dict[str, Stamp]) -> None:
        """The call has run. Trouble with its record must not pass for its result."""
        if not call:
            self.last_change = time.monotonic()
            return

        with self.ledger.opened():
            after = self.ledger.look_after(call)
            changes = call.changes(after)
            arrivals = call.arrivals(changes, after)
            changed_outside = {place for place, stamp in outside.items() if stamp_at(place) != stamp}

            self.running = [other for other in self.running if other is not call]
            for path, change in changes.items():
                self.task.add(path, change)
                for other in self.running:
                    other.start_from(path, change.after)

            self.task.arrived |= arrivals
            self.task.outside |= changed_outside
            self.task.took_from_outside |= not arrivals and not all(map(stamp_at, changed_outside))

            if call.paths is None:
                self.task.by_commands |= changes.keys()
                self.last_seen = after.states
                self.edited_since.clear()
            else:
                self.edited_since |= changes.keys()

            if not changes and not changed_outside:
                call.close()
                return

            self.last_change = time.monotonic()
            trouble = self.ledger.save(self.task, call)

        if trouble:
            for warning in self.unsaid(f"{cannot_write(trouble)} Make room before you undo this task."):
                self.warn(warning)

    def unsaid(self, sentence: str) -> list[str]:
        if sentence in self.said:
            return []
        self.said.add(sentence)
        return [sentence]


def covers(root: Path, file: Path) -> bool:
    return file.is_relative_to(root) and ".git" not in file.relative_to(root).parts


def path_and_parents(root: Path, file: Path) -> list[str]:
    """An edit may also create the folders above its file."""
    relative = file.relative_to(root)
    return [place.as_posix() for place in [relative, *relative.parents] if place.name]


def at_risk(snapshot: Snapshot) -> list[str]:
    """Whole folders first, then files by size, then repositories. The workspace's own .git goes without saying."""
    states = {path: state for path, state in snapshot.states.items() if state.left_out and state.is_irreplaceable}
    states.pop(".git", None)

    def importance(path: str) -> tuple[bool, bool, int, str]:
        status = snapshot.survey.found.get(path)
        size = status.st_size if status else 0
        return (states[path].left_out is LeftOut.REPOSITORY, not states[path].is_folder, -size, path)

    return sorted(states, key=importance)


def cannot_write(error: OSError) -> str:
    return f"Cannot write to {state_folder()} ({error.strerror or error})."


def head_of(root: Path) -> str:
    if not repository_top(root):
        return ""
    return (git(root, "rev-parse", "--quiet", "--verify", "HEAD") or "").strip()
