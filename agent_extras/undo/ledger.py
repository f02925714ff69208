"""One session's view of the store: the saved tasks and snapshots, and the tasks that it could not save yet."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from agent import UsageError
from agent_extras.undo import claims, tasks
from agent_extras.undo.calls import Call, abandoned_calls, others_calls
from agent_extras.undo.scan import CannotWatch, Scanner
from agent_extras.undo.snapshots import Capture, Index, Snapshot
from agent_extras.undo.states import Transition
from agent_extras.undo.store import Store
from agent_extras.undo.tasks import TaskRecord
from agent_extras.undo.trash import Trash

NOT_RECORDED = "a call ran while the undo store could not be written"

T = TypeVar("T")


class Ledger:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.store = Store(root)
        self.index = Index(self.store)
        self.trash = Trash(self.store)
        self.scanner = Scanner(root)
        self.mutex = threading.RLock()
        self.is_open = False
        self.running: list[Call] = []  # several, if sub-agents are at work
        self.unsaved: dict[str, TaskRecord] = {}
        self.unsaved_calls: list[Call] = []  # their files stay, so that a later process can finish the record

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Exclusive use of the store, with its records brought up to date."""
        with self.mutex, ExitStack() as stack:
            if not self.is_open:  # a thread that holds the lock already would wait for itself
                stack.enter_context(self.store.locked())
                stack.callback(setattr, self, "is_open", False)
                self.is_open = True
                self.catch_up()
            yield

    def catch_up(self) -> None:
        self.forget_what_others_finished()
        self.flush()
        if self.running:
            return  # a call that was killed meanwhile would claim all that ours has changed

        with suppress(OSError, UsageError):  # a damaged record is reported to whoever tries to undo it
            for call, start_is_known in abandoned_calls(self.store, self.running + self.unsaved_calls):
                self.recover(call, start_is_known)

    def forget_what_others_finished(self) -> None:
        """Drop an unsaved task if another session has finished its record. That one may even have undone it."""
        for call in self.unsaved_calls.copy():
            if call.stream and not os.path.exists(call.stream.name):
                self.unsaved_calls.remove(call)
                self.unsaved.pop(call.task.id, None)

    def has_running_calls(self) -> bool:
        return bool(self.running or self.others_calls())

    def others_calls(self) -> list[str]:
        """The files of the calls that other sessions are running."""
        return others_calls(self.store, self.running + self.unsaved_calls)

    def look(self, paths: list[str] | None = None) -> Snapshot:
        """Store and describe these paths, or else the whole workspace, which may raise CannotWatch."""
        if paths is None:
            return Capture(self.store, self.index, self.scanner.scan()).of_workspace()
        return Capture(self.store, self.index, self.scanner.scan_paths(paths)).of_paths()

    def look_after(self, call: Call) -> Snapshot:
        try:
            return self.look(call.paths)
        except CannotWatch as reason:
            # The call has made the workspace too large. What it did to the old files is still worth having.
            call.task.unknown.add(str(reason))
            left_out = {path: state for path, state in call.before.items() if state.is_folder and state.left_out}
            scan = self.scanner.scan_paths(call.before.keys() - left_out.keys())
            scan.left_out = {path: state for path, state in left_out.items() if (self.root / path).exists()}
            return Capture(self.store, self.index, scan).of_workspace()

    def changes_by(self, call: Call, after: Snapshot) -> list[tuple[str, Transition]]:
        """What the call has changed, in order, less the work of other sessions. They are told of it in turn."""
        others = [file for file in self.others_calls() if not call.stream or file != call.stream.name]
        earlier = claims.accept_claims(call)
        changes = call.changes(after)
        if call.paths is None:
            changes = claims.without_running_edits(changes, others)
        claims.claim(call, changes, others)
        return [*earlier, *changes.items()]

    def abandon(self, call: Call) -> None:
        """Leave its record to whoever next opens the store."""
        self.running = [other for other in self.running if other is not call]
        call.unlock()

    def recover(self, call: Call, start_is_known: bool) -> None:
        """Finish the record of a call that was cut short. Its changes cannot be told from any made since."""
        task = call.task = self.load(call.task.id) or call.task
        task.changed_at = max(task.changed_at, call.began)
        if not start_is_known:
            task.unknown.add(NOT_RECORDED)

        if call.paths is None:  # folders are judged as they were then, whatever the ignore rules say now
            self.scanner.skip_as_in(call.before)

        for path, change in self.changes_by(call, self.look_after(call)):
            if task.add(path, change):
                task.unsure.add(path)
        self.save(task, call)

    def save(self, task: TaskRecord, call: Call | None = None) -> OSError | None:
        """Returns what went wrong. The task is then held in memory, and saved as soon as that works."""
        self.unsaved[task.id] = task
        if call:
            call.unlock()  # it is over, and must not keep another session from undoing it
            self.unsaved_calls.append(call)
        return self.flush()

    def save_edit(self, task: TaskRecord, call: Call, changes: dict[str, Transition]) -> OSError | None:
        """Like `save`, for a call that has added only these changes to the task."""
        if task.id not in self.unsaved:
            with suppress(OSError):  # as when the task has no record yet
                tasks.append(self.store, task, changes)
                call.close()
                return None
        return self.save(task, call)

    def flush(self) -> OSError | None:
        self.trash.flush()
        try:
            for task in list(self.unsaved.values()):
                tasks.save(self.store, task)
                del self.unsaved[task.id]
        except OSError as error:
            return error

        while self.unsaved_calls:
            self.unsaved_calls.pop().close()
        return None

    def load(self, task_id: str) -> TaskRecord | None:
        return self.unsaved.get(task_id) or tasks.load(self.store, task_id)

    def newest_first(self) -> Iterator[TaskRecord]:
        """A record that cannot be read raises UsageError only when its turn comes."""
        records: list[tuple[int, TaskRecord | UsageError]] = []
        for task_id in {*tasks.task_ids(self.store), *self.unsaved}:
            try:
                task = self.load(task_id)
                if task and task.may_have_changed_anything:
                    records.append((task.order, task))
            except UsageError as error:
                records.append((int(task_id), error))

        for _, record in sorted(records, key=lambda record: record[0], reverse=True):
            if isinstance(record, UsageError):
                raise record
            yield record


def despite_interrupt(work: Callable[[], T]) -> T:
    """Do work that is safe to repeat. If Ctrl-C or a signal cuts it short, it is finished before that takes effect."""
    try:
        return work()
    except (KeyboardInterrupt, SystemExit):
        work()
        raise
