"""Records what a task's calls change. The workspace is looked at just before and just after each one."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_extras.files.repositories import repository_top
from agent_extras.programs import git
from agent_extras.undo.calls import Call
from agent_extras.undo.changes import some_of
from agent_extras.undo.coverage import at_risk, cannot_write, covers, not_yet
from agent_extras.undo.describing import task_changes, unwatched_folders
from agent_extras.undo.ledger import Ledger, despite_interrupt
from agent_extras.undo.outside import Outside, may_leave_a_process
from agent_extras.undo.pruning import tidy
from agent_extras.undo.reports import IN_THE_BACKGROUND, Coverage, TaskChanges
from agent_extras.undo.scan import CannotWatch
from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.states import States, Transition, differences
from agent_extras.undo.tasks import TaskRecord
from tools import Request

BETWEEN_CALLS = "files changed between its calls, perhaps by a process in the background"


class Recorder:
    """The recording of one task."""

    def __init__(self, ledger: Ledger, task_id: str, title: str, said: set[str], warn: Callable[[str], None]) -> None:
        self.ledger = ledger
        self.task = TaskRecord(task_id, title, head_of(ledger.root))
        self.said = said  # the warnings of the whole session
        self.warn = warn
        ledger.scanner.forget_verdicts()

        self.said_in_task: set[str] = set()  # a full disk is worth a warning in each task
        self.last_change = 0.0
        self.encoded: tuple[States, bytes] = ({}, b"{}")

        self.last_look: Snapshot | None = None  # at the whole workspace
        self.edited_since: set[str] = set()
        self.left_a_process = False
        self.meanwhile: set[str] = set()  # what changed between calls, perhaps by that process

    # Before a call

    def prepare(self, request: Request) -> Coverage:
        """Go through the motions of starting the call, so that any trouble is known before the question."""
        with self.ledger.opened():
            call, coverage = self.start(request, is_trial=True)
            if call:
                call.close()
            return coverage

    @contextmanager
    def watch(self, request: Request, is_running: Callable[[], bool]) -> Iterator[Coverage]:
        outside = Outside(request.command, self.ledger.root)

        with self.ledger.opened():
            call, coverage = self.start(request, is_trial=False)
            if call:
                for other in self.ledger.running:
                    call.join(other)
                self.ledger.running.append(call)

        try:
            yield coverage
        finally:
            self.left_a_process |= may_leave_a_process(request.command) or is_running()
            if call:
                self.finish(call, outside)
            else:
                self.note_change()

    def start(self, request: Request, is_trial: bool) -> tuple[Call | None, Coverage]:
        """Store the starting state and announce the call. There is no Call if undo cannot watch it."""
        root = self.ledger.root
        if request.path and not covers(root, request.path):
            if not is_trial:
                self.put_on_record(self.task.outside, str(request.path))
            return None, Coverage(False, not_yet(self.said, f"Undo does not cover {request.path}."))

        call = Call(self.task, path_and_parents(root, request.path) if request.path else None)
        try:
            snapshot = self.starting_state(call, is_trial)
        except CannotWatch as reason:
            if not is_trial:
                self.put_on_record(self.task.unknown, str(reason))
            return None, Coverage(False, not_yet(self.said, f"Undo covers edits here, but not commands: {reason}."))

        call.before = dict(snapshot.states)
        try:
            call.announce(self.ledger.store, self.as_json(snapshot.states))
        except OSError as error:
            return call, self.coverage_of(snapshot, error)
        return call, self.coverage_of(snapshot, snapshot.trouble)

    def coverage_of(self, start: Snapshot, trouble: OSError | None) -> Coverage:
        coverage = Coverage(complete=not trouble, at_risk=at_risk(start))
        if coverage.at_risk:
            coverage.warnings += not_yet(self.said, f"Undo could not bring these back: {some_of(coverage.at_risk)}.")
        if trouble:
            coverage.warnings += not_yet(self.said_in_task, f"{cannot_write(trouble)} Changes cannot be undone.")
        return coverage

    def starting_state(self, call: Call, is_trial: bool) -> Snapshot:
        if call.paths is not None:
            return self.ledger.look(call.paths)
        if is_trial and self.last_look and not self.last_look.trouble and not self.task.unknown:
            return self.last_look  # the end of the last command, which is stored already
        return self.look_between_calls()

    def as_json(self, states: States) -> bytes:
        """Among many files this takes as long as a look, and the answer is often the same as last time."""
        if states != self.encoded[0]:
            self.encoded = (states, json.dumps(states, check_circular=False).encode())
        return self.encoded[1]

    def put_on_record(self, facts: set[str], fact: str) -> None:
        if fact not in facts:
            facts.add(fact)
            self.note_change()
            self.ledger.save(self.task)

    # After a call

    def finish(self, call: Call, outside: Outside) -> None:
        """Trouble with the call's record must not pass for its result."""
        try:
            trouble = despite_interrupt(lambda: self.record(call, outside))
        except BaseException:
            with self.ledger.mutex:
                self.ledger.abandon(call)
            raise

        if trouble:
            for warning in not_yet(self.said_in_task, f"{cannot_write(trouble)} Make room before you undo this task."):
                self.warn(warning)

    def record(self, call: Call, outside: Outside) -> OSError | None:
        with self.ledger.opened():
            after = self.ledger.look_after(call)
            changes = call.changes(after)
            arrivals = call.arrivals(changes, after)
            changed_outside = outside.changed()

            self.ledger.running = [other for other in self.ledger.running if other is not call]
            for path, change in changes.items():
                self.task.add(path, change)
                for other in self.ledger.running:
                    other.start_from(path, change.after)

            self.task.arrived |= arrivals
            self.task.outside |= changed_outside
            written = (after.scan.found[path] for path in changes.keys() & after.scan.found.keys())
            self.task.took_from_outside |= outside.lost_something(written)

            if call.paths is None:
                self.task.by_commands |= changes.keys()
                self.remember(after)
            else:
                self.edited_since.update(call.paths if changes else ())  # its folders too, which may be left out

            if not changes and not changed_outside:
                call.close()
                return None

            self.note_change()
            if call.paths is not None and not arrivals:
                return self.ledger.save_edit(self.task, call, changes)
            return self.ledger.save(self.task, call)

    def note_change(self) -> None:
        self.last_change = time.monotonic()
        self.task.changed_at = time.time_ns()

    def remember(self, look: Snapshot) -> None:
        self.last_look = look
        self.edited_since.clear()

    # Between calls

    def look_between_calls(self) -> Snapshot:
        look = self.ledger.look()
        if self.last_look and not self.ledger.running:
            self.note_meanwhile(differences(self.last_look.states, look.states))
        self.remember(look)
        return look

    def note_meanwhile(self, changes: dict[str, Transition]) -> None:
        """What has changed since the last look is someone else's work, unless the task has left a process running."""
        for path, change in changes.items():
            if path in self.edited_since or change.is_of_a_cache:
                continue
            if change.after or not self.left_a_process:
                self.meanwhile.add(path)
            else:
                self.task.add(path, change)  # whoever deleted it, to put it back does no harm
                self.note_change()

        if changes and self.left_a_process:
            self.ledger.save(self.task)

    # After the task

    def changes(self, background_running: bool) -> TaskChanges:
        with self.ledger.opened():
            # A daemon can outlive its command unseen, so "nothing changed" takes a last look.
            if self.last_look and (self.left_a_process or not self.task.paths):
                with suppress(CannotWatch):
                    self.look_between_calls()
            self.note_background(background_running)
            self.ledger.save(self.task)  # which also folds the lines of its edits into one

            changes = task_changes(self.ledger.store, self.task)
            changes.meanwhile = sorted(self.meanwhile)
            changes.unwatched = unwatched_folders(self.last_look.states) if self.last_look else []
            changes.last_change = self.last_change
            tidy(self.ledger)
            return changes

    def note_background(self, background_running: bool) -> None:
        reasons = self.task.unknown - {IN_THE_BACKGROUND}
        if background_running:
            reasons.add(IN_THE_BACKGROUND)
        elif self.meanwhile and self.left_a_process:
            reasons.add(BETWEEN_CALLS)

        self.task.unknown = reasons


def path_and_parents(root: Path, file: Path) -> list[str]:
    """An edit may also create the folders above its file."""
    relative = file.relative_to(root)
    return [place.as_posix() for place in [relative, *relative.parents] if place.name]


def head_of(root: Path) -> str:
    if not repository_top(root):
        return ""
    return (git(root, "rev-parse", "--quiet", "--verify", "HEAD") or "").strip()
