"""Records what a task's calls change. The workspace is looked at just before and just after each one."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_extras.files.repositories import repository_top
from agent_extras.programs import git
from agent_extras.undo.calls import Call, Encoder
from agent_extras.undo.changes import some_of
from agent_extras.undo.claims import claimed_since
from agent_extras.undo.coverage import at_risk, cannot_write, covers, not_yet, remedy
from agent_extras.undo.describing import task_changes, unwatched_folders
from agent_extras.undo.ledger import Ledger, despite_interrupt
from agent_extras.undo.outside import Outside, may_leave_a_process
from agent_extras.undo.pruning import prune_if_due, tidy
from agent_extras.undo.reports import BETWEEN_CALLS, IN_THE_BACKGROUND, Coverage, TaskChanges
from agent_extras.undo.scan import CannotWatch
from agent_extras.undo.snapshots import Snapshot
from agent_extras.undo.spelling import as_on_disk
from agent_extras.undo.states import CTIME, Transition
from agent_extras.undo.tasks import TaskRecord
from tools import Request

MOST_FILES_WAITED_FOR = 2000  # among more, the look after a command goes on while the model is asked
HEAD_START = 0.02  # seconds that this look waits. Sharing the GIL with it would double the time to build the request
MOST_SAVES, SAVE_BYTES = 20, 1_000_000  # of one file in one task, so that a growing log does not fill the store


class Recorder:
    """The recording of one task."""

    def __init__(self, ledger: Ledger, task_id: str, title: str, said: set[str], warn: Callable[[str], None]) -> None:
        self.ledger = ledger
        self.task = TaskRecord(task_id, title, head_of(ledger.root))
        self.said = said  # the warnings of the whole session
        self.warn = warn
        with ledger.mutex:
            ledger.scanner.forget_verdicts()

        self.said_in_task: set[str] = set()  # a full disk is worth a warning in each task
        self.last_change = 0.0
        self.encoder = Encoder()

        self.last_look: Snapshot | None = None  # at the whole workspace
        self.looked_at = 0
        self.edited_since: set[str] = set()
        self.left_a_process = False
        self.meanwhile: set[str] = set()  # what changed between calls, perhaps by that process

    # Before a call

    def prepare(self, request: Request) -> Coverage:
        """Go through the motions of starting the call, so that any trouble is known before the question."""
        with self.ledger.opened():
            look = self.last_look
            if look and len(look.states) > MOST_FILES_WAITED_FOR and not request.path and self.is_sound(look):
                return self.coverage_of(look, None)  # a trial would be slow here, and `watch` still tells of trouble

            call, coverage = self.start(request, is_trial=True)
            if call:
                call.close()
            return coverage

    @contextmanager
    def watch(
        self, request: Request, is_running: Callable[[], bool], outside: Outside | None = None
    ) -> Iterator[Coverage]:
        outside = outside or Outside(request.command, self.ledger.root)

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
            if not call:
                self.note_change(time.monotonic())
            elif len(call.before) > MOST_FILES_WAITED_FOR:
                self.finish_in_background(call, outside)
            else:
                self.finish(call, outside, time.monotonic())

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
        encoder = self.encoder if call.paths is None else Encoder()
        try:
            call.announce(self.ledger.store, encoder.encode(snapshot.states))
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
        if is_trial and self.last_look and self.is_sound(self.last_look):
            return self.last_look  # the end of the last command, which is stored already
        return self.look_between_calls()

    def is_sound(self, look: Snapshot) -> bool:
        return not look.trouble and not self.task.unknown

    def put_on_record(self, facts: set[str], fact: str) -> None:
        if fact not in facts:
            facts.add(fact)
            self.note_change(time.monotonic())
            self.ledger.save(self.task)

    # After a call

    def finish_in_background(self, call: Call, outside: Outside) -> None:
        """Return as soon as the thread holds the store's lock. Whoever needs the record then waits for that lock."""
        ended, ended_ns = time.monotonic(), time.time_ns()
        is_locked = threading.Event()

        def finish() -> None:
            try:
                with self.ledger.opened():
                    is_locked.set()
                    time.sleep(HEAD_START)
                    self.finish(call, outside, ended, doubtful_from=ended_ns)
                    if self.last_look:  # work out now what the next command would wait for
                        self.encoder.encode(self.last_look.states)
                        self.unwatched()
            finally:
                is_locked.set()

        threading.Thread(target=finish, name="undo").start()  # no daemon, so the process waits for it on exit
        is_locked.wait()

    def finish(self, call: Call, outside: Outside, ended: float, doubtful_from: float = math.inf) -> None:
        """If the record cannot be saved, that is a warning. The call's own result stands."""
        try:
            trouble = despite_interrupt(lambda: self.record(call, outside, ended, doubtful_from))
        except BaseException:
            with self.ledger.mutex:
                self.ledger.abandon(call)
            raise

        if trouble:
            for warning in not_yet(self.said_in_task, f"{cannot_write(trouble)} {remedy(trouble)}"):
                self.warn(warning)

    def record(self, call: Call, outside: Outside, ended: float, doubtful_from: float) -> OSError | None:
        """A file that was changed after `doubtful_from`, in nanoseconds, may be someone else's work."""
        with self.ledger.opened():
            changed_outside = outside.changed()
            after = self.ledger.look_after(call)
            in_order = self.ledger.changes_by(call, after)
            changes = dict(in_order)
            written = {path: after.stamps[path] for path in changes.keys() & after.stamps.keys()}
            arrivals = call.arrivals(call.changes(after) if changes else {}, after)

            self.ledger.running = [other for other in self.ledger.running if other is not call]
            for path, change in in_order:
                self.add(path, change)
                for other in self.ledger.running:
                    other.start_from(path, change.after)

            self.task.arrived |= arrivals
            self.task.unsure |= {path for path, stamp in written.items() if stamp[CTIME] > doubtful_from}
            self.task.outside |= changed_outside
            self.task.took_from_outside |= outside.lost_something(written.values())

            if call.paths is None:
                self.task.by_commands |= changes.keys()
                self.remember(after)
            else:
                self.edited_since.update([*call.paths, *changes] if changes else ())  # with folders that are left out

            if not changes and not changed_outside:
                call.close()
                return None

            self.note_change(ended)
            if call.paths is not None and not arrivals:
                trouble = self.ledger.save_edit(self.task, call, changes)
            else:
                trouble = self.ledger.save(self.task, call)
            prune_if_due(self.ledger)
            return trouble

    def add(self, path: str, change: Transition) -> None:
        """The record holds only a path's first and last state, so each version in between goes to the trash."""
        earlier = self.task.paths.get(path)
        if earlier and change.before != earlier.before:
            self.ledger.trash.add(path, change.before, "task")
            if change.before != earlier.after and change.after != earlier.after:
                self.note_save(path, Transition(earlier.after, change.before))
        else:
            self.task.saves.pop(path, None)  # the file's story begins anew
        self.task.add(path, change)

    def note_save(self, path: str, save: Transition) -> None:
        """Someone else changed the file between two of the task's changes. After one is left out, all later are."""
        task = self.task
        sizes = [self.ledger.store.size_of(state.content) if state and state.is_blob else None for state in save]
        is_small = all(size is not None and size <= SAVE_BYTES for size in sizes)
        has_room = len(task.saves.get(path, ())) < MOST_SAVES
        if is_small and has_room and task.knows_all_saves(path) and path not in task.unsure:
            task.saves.setdefault(path, []).append(save)

    def note_change(self, when: float) -> None:
        self.last_change = when
        self.task.changed_at = time.time_ns()

    def remember(self, look: Snapshot) -> None:
        self.last_look = look
        self.looked_at = time.time_ns()
        self.edited_since.clear()

    # Between calls

    def look_between_calls(self) -> Snapshot:
        look = self.ledger.look()
        if self.last_look and self.last_look is not look and not self.ledger.running:
            self.note_meanwhile(look.changes_since(self.last_look.states))
        self.remember(look)
        return look

    def note_meanwhile(self, changes: dict[str, Transition]) -> None:
        """What changed between calls is not the task's work, except for deletions if it has left a process running."""
        paths = {path for path, change in changes.items() if not change.is_of_a_cache} - self.edited_since
        if not paths:
            return

        # Another session's running call will claim a deletion for itself.
        adopts_deletions = self.left_a_process and not self.ledger.others_calls()
        for path in sorted(paths - claimed_since(self.ledger.store, self.looked_at, changes)):
            if adopts_deletions and not changes[path].after:
                self.add(path, changes[path])  # whoever deleted it, to put it back does no harm
                self.note_change(time.monotonic())
            else:
                self.meanwhile.add(path)

        if adopts_deletions:
            self.ledger.save(self.task)

    # After the task

    def changes(self, background_running: bool) -> TaskChanges:
        with self.ledger.opened():
            # A daemon can outlive its command unseen, so "nothing changed" takes a last look.
            if self.last_look and (self.left_a_process or background_running or not self.task.paths):
                with suppress(CannotWatch):
                    self.look_between_calls()
            self.note_background(background_running)
            self.ledger.save(self.task)  # which also folds the lines of its edits into one

            changes = task_changes(self.ledger.store, self.task)
            changes.meanwhile = sorted(self.meanwhile)
            changes.unwatched = self.unwatched()
            changes.last_change = self.last_change
            tidy(self.ledger)
            return changes

    def unwatched(self) -> list[str]:
        return unwatched_folders(self.last_look.left_out) if self.last_look else []

    def note_background(self, background_running: bool) -> None:
        reasons = self.task.unknown - {IN_THE_BACKGROUND}
        if background_running:
            reasons.add(IN_THE_BACKGROUND)
        elif self.meanwhile and self.left_a_process:
            reasons.add(BETWEEN_CALLS)

        self.task.unknown = reasons


def path_and_parents(root: Path, file: Path) -> list[str]:
    """An edit may also create the folders above its file."""
    relative = Path(as_on_disk(root, file.relative_to(root).as_posix()))
    return [place.as_posix() for place in [relative, *relative.parents] if place.name]


def head_of(root: Path) -> str:
    if not repository_top(root):
        return ""
    return (git(root, "rev-parse", "--quiet", "--verify", "HEAD") or "").strip()
