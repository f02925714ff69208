"""A workspace's past tasks: which of them an undo, a redo or a diff concerns."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent import UsageError
from agent_extras.undo import recovering
from agent_extras.undo.changes import FileDiff, on_one_line, some_of
from agent_extras.undo.describing import describe_with_text, is_file, version_of
from agent_extras.undo.ledger import Ledger, despite_interrupt
from agent_extras.undo.pruning import adopt_git_store, oldest_id_kept
from agent_extras.undo.recorder import head_of
from agent_extras.undo.reports import Action, Agrees, BeforeAndAfter, Outcome, Recovery
from agent_extras.undo.reversing import is_at_or_below, left_to_undo, left_to_undo_at, redo_task, select, undo_task
from agent_extras.undo.spelling import as_on_disk
from agent_extras.undo.states import Transition, in_sight
from agent_extras.undo.tasks import TaskRecord

STILL_RUNNING = "Nothing was changed: a call is still running in this workspace. Try again when it has ended."

T = TypeVar("T")


class History:
    """With `among`, it sees only the tasks of these IDs."""

    def __init__(self, ledger: Ledger, among: Collection[str] | None = None) -> None:
        self.ledger = ledger
        self.among = among
        self.root = ledger.root

    def undo(self, *paths: str | Path, agrees: Agrees) -> Outcome:
        """Take back the last task, or else the last change to each of these paths."""
        if paths:
            return self.undo_places(self.places_of(paths), agrees)

        task = self.find(next_to_undo)
        if not task:
            return Outcome("undo", "nothing", notes=["There is nothing to undo."])

        had_failed = task.failed
        [outcome] = self.carry_out("undo", [task], agrees, lambda task: undo_task(self.ledger, task))
        if outcome.status != "failed" or not had_failed or outcome.restored:
            return outcome

        # Someone who was told to stop a server and try again does not expect an earlier task to go back.
        question = "\n".join([*outcome.lines(), "Leave that as it is, and undo the task before?"])
        if (outcome.in_use and not agrees(question)) or not self.give_up(task.id):
            return outcome

        earlier = self.undo(agrees=agrees)
        earlier.skipped = outcome.skipped | earlier.skipped
        earlier.notes.append(f"Passed over {some_of(list(outcome.skipped))}: only /undo PATH tries that again.")
        return earlier

    def undo_own(self, *paths: str | Path, own_ids: Collection[str], agrees: Agrees) -> Outcome:
        """Like `undo`, but a task that is not among these needs a yes. After a no, the latest of these is offered."""
        own = History(self.ledger, own_ids)
        tasks = self.load(self.shares_of(self.places_of(paths)))
        others = [task for task in tasks if task.id not in own_ids]
        if not others:
            return own.undo(*paths, agrees=agrees)

        offered = own.load(own.shares_of(self.places_of(paths)))
        question = f"That would take back another session's task, {titles(others)}."
        if offered:
            question += f" Say no to be offered this session's own, {titles(offered)}."
        if agrees(f"{question}\nTake back the other session's?"):
            return History(self.ledger, {*own_ids, *(task.id for task in others)}).undo(*paths, agrees=agrees)
        if offered and agrees(f"Take back this session's {titles(offered)} instead?"):
            return own.undo(*paths, agrees=agrees)

        note = "Nothing was changed: the last task is another session's. gemloop --undo takes it back without asking."
        return Outcome("undo", "declined", others[-1].title, others[-1].id, notes=[note])

    def shares_of(self, places: list[str]) -> dict[str, list[str]]:
        """The tasks that an undo of these places would concern, each with its places. No places mean the last task."""
        if places:
            return self.find(lambda tasks: last_to_change(tasks, places)) or {}
        last = self.find(next_to_undo)
        return {last.id: []} if last else {}

    def undo_places(self, places: list[str], agrees: Agrees) -> Outcome:
        shares = self.shares_of(places)
        unchanged = [place for place in places if not any(place in share for share in shares.values())]
        if not shares:
            return Outcome("undo", "nothing", notes=[f"No task that can be undone has changed {some_of(places)}."])

        when = time.time_ns()
        tasks = self.load(shares)[::-1]
        outcome = combined(
            self.carry_out("undo", tasks, agrees, lambda task: undo_task(self.ledger, task, shares[task.id], when))
        )
        outcome.skipped |= dict.fromkeys(unchanged, "no task that can be undone has changed it")
        return outcome

    def give_up(self, task_id: str) -> bool:
        """Pass over the paths that have now failed twice, so that they do not block all earlier tasks."""
        with self.ledger.opened():
            task = self.ledger.load(task_id)
            if not task or not task.failed:
                return False
            task.given_up |= task.unfinished
            task.unfinished.clear()
            self.ledger.save(task)
            return True

    def redo(self, *, agrees: Agrees) -> Outcome:
        """Reverse the last undo, unless a task has changed something since."""
        tasks = self.last_undone()
        if not tasks:
            return Outcome("redo", "nothing", notes=["There is nothing to redo."])
        return combined(self.redo_tasks([task.id for task in tasks], tasks[0].last_undone_at, agrees=agrees))

    def undo_tasks(self, ids: Iterable[str], *, agrees: Agrees) -> list[Outcome]:
        """For a rewind, newest first. Those that changed nothing, or are undone already, are passed over."""
        tasks = [task for task in reversed(self.load(ids)) if is_undoable(task) or task.rewound]
        outcomes = self.carry_out("undo", tasks, agrees, self.rewind_task)
        for outcome in [outcome for outcome in outcomes if outcome.recoverable][:-1]:
            outcome.recoverable = False  # to say so once is enough
        return outcomes

    def rewind_task(self, task: TaskRecord) -> Outcome:
        """If a rewind was killed after undoing this task, this one takes that over, so that its reversal redoes it."""
        when = time.time_ns()
        task.taken_back |= {path: when for path, at in task.taken_back.items() if at == task.rewound}
        task.rewound = when
        if is_undoable(task):
            return undo_task(self.ledger, task, when=when)

        task.undone = when
        self.ledger.save(task)
        restored = sorted(path for path, at in task.taken_back.items() if at == when and path not in task.untouched)
        return Outcome("undo", "done", task.title, task.id, restored)

    def redo_tasks(self, ids: Iterable[str], since: int, *, agrees: Agrees) -> list[Outcome]:
        """Oldest first. What was undone before that time, in nanoseconds, stays undone."""
        tasks = [task for task in self.load(ids) if task.last_undone_at and task.last_undone_at >= since]
        return self.carry_out("redo", tasks, agrees, lambda task: redo_task(self.ledger, task, since))

    def recover(self, *paths: str | Path) -> Recovery:
        """Without paths, list what can be recovered."""
        places = [self.place_of(path, follows_links=False) for path in paths]
        if not os.path.isdir(self.ledger.store.folder):
            return Recovery(skipped=dict.fromkeys(places, recovering.NO_VERSION))

        with self.ledger.opened():
            if not places:
                return recovering.listing(self.ledger)
            if self.ledger.has_running_calls():  # or the files would be put down to that call
                return Recovery(skipped=dict.fromkeys(places, "a call is still running in this workspace"))
            return recovering.recover(self.ledger, places)

    def last_undone(self) -> list[TaskRecord]:
        """The tasks that a redo would concern. An undo of paths can span several."""
        return self.find(next_to_redo) or []

    def may_have_forgotten(self, ids: Iterable[str]) -> bool:
        """Whether one of these has no record, and is so old that it may have had one."""
        oldest = oldest_id_kept(self.ledger.store)
        return any(not self.load([task_id]) for task_id in ids if task_id.isdecimal() and int(task_id) < oldest)

    def carry_out(
        self, action: Action, tasks: list[TaskRecord], agrees: Agrees, work: Callable[[TaskRecord], Outcome]
    ) -> list[Outcome]:
        if not tasks:
            return []

        # The store is not locked while the person thinks.
        head = head_of(self.root)
        moved = next((task for task in tasks if task.head != head and any(map(is_file, task.paths.values()))), None)
        question = f"The repository's HEAD has moved since that task began. {action.title()} changes files only."
        if moved and not agrees(f"{question}\nGo on?"):
            note = "Nothing was changed: HEAD has moved, so that needs a person's yes."
            return [Outcome(action, "declined", moved.title, moved.id, notes=[note])]

        outcomes = []
        with self.ledger.opened():
            if self.ledger.has_running_calls():
                return [Outcome(action, "failed", notes=[STILL_RUNNING])]

            for task in tasks:
                current = self.ledger.load(task.id) or task
                outcomes.append(despite_interrupt(partial(work, current)))
                if outcomes[-1].needs_room:
                    break  # the tasks must be taken in order
        return outcomes

    def find(self, choose: Callable[[Iterable[TaskRecord]], T]) -> T | None:
        if not os.path.isdir(self.ledger.store.folder) and not self.ledger.unsaved:
            return None
        with self.ledger.opened():
            adopt_git_store(self.ledger)
            return choose(task for task in self.ledger.newest_first() if self.among is None or task.id in self.among)

    def load(self, ids: Iterable[str]) -> list[TaskRecord]:
        """Oldest first."""
        valid = {task_id for task_id in ids if task_id.isdecimal()}
        tasks = self.find(lambda _: [task for task in map(self.ledger.load, valid) if task]) or []
        return sorted(tasks, key=lambda task: task.order)

    def places_of(self, paths: Iterable[str | Path]) -> list[str]:
        """Paths as a person types them, in the form that the records use."""
        return [self.place_of(path) for path in paths]

    def place_of(self, path: str | Path, follows_links: bool = True) -> str:
        if path == "" or "\0" in str(path):
            raise UsageError("A path cannot be empty, or hold a null character.")

        typed = os.path.normpath(self.root / os.path.expanduser(path))
        files = [file for file in (Path(typed), Path(os.path.realpath(typed))) if file.is_relative_to(self.root)]
        if not files:
            raise UsageError(f"{path} is outside the workspace.")

        # A link stands for its target, and a spelling for the disk's, unless a task has changed the path as typed.
        place, real_place = (file.relative_to(self.root).as_posix() for file in (files[0], files[-1]))
        real_place = as_on_disk(self.root, real_place)
        return real_place if follows_links and place != real_place and not self.shares_of([place]) else place

    def diff(self, paths: Sequence[str | Path] = (), task_ids: Iterable[str] | None = None) -> list[FileDiff]:
        """The net effect of these tasks, less what has been undone. Without IDs, it is what `undo` would take back."""
        places = self.places_of(paths)
        shares = self.shares_of(places) if task_ids is None else {task_id: [] for task_id in task_ids}
        changes = self.net_changes(shares)
        return describe_with_text(self.ledger.store, select(self.ledger.store, changes, places) if places else changes)

    def versions(self, task_ids: Iterable[str]) -> dict[str, BeforeAndAfter]:
        changes = in_sight(self.net_changes({task_id: [] for task_id in task_ids}))
        return {
            path: BeforeAndAfter(*(version_of(self.ledger.store, state) for state in change))
            for path, change in sorted(changes.items())
            if not change.is_of_a_cache
        }

    def saves(self, task: TaskRecord, path: str) -> list[BeforeAndAfter]:
        """What others did to a file between the task's changes to it."""
        store = self.ledger.store
        return [BeforeAndAfter(*(version_of(store, state) for state in save)) for save in task.saves.get(path, ())]

    def net_changes(self, shares: dict[str, list[str]]) -> dict[str, Transition]:
        """`shares` maps each task's ID to the places that count, or to an empty list if all do."""
        net = TaskRecord("0", "")
        for task in self.load(shares):
            for path, change in left_to_undo_at(self.ledger.store, task, shares[task.id]).items():
                net.add(path, change)
        return net.paths


def titles(tasks: list[TaskRecord]) -> str:
    return on_one_line(some_of([f'"{task.title}"' for task in tasks], 3))


def is_undoable(task: TaskRecord) -> bool:
    return not task.undone or bool(task.unfinished)


def next_to_undo(newest_first: Iterable[TaskRecord]) -> TaskRecord | None:
    return next(filter(is_undoable, newest_first), None)


def last_to_change(newest_first: Iterable[TaskRecord], places: Sequence[str]) -> dict[str, list[str]]:
    """By a task's ID, those of the places that no later task has changed."""
    shares = {}
    remaining = list(places)
    for task in newest_first:
        changed = left_to_undo(task).keys() | task.given_up
        if share := [place for place in remaining if any(is_at_or_below(path, [place]) for path in changed)]:
            shares[task.id] = share
            remaining = [place for place in remaining if place not in share]
        if not remaining:
            break
    return shares


def combined(outcomes: list[Outcome]) -> Outcome:
    first, *others = outcomes
    for other in others:
        first.task += f"; {other.task}" if other.task and other.task_id != first.task_id else ""
        first.restored = sorted({*first.restored, *other.restored})
        first.kept |= other.kept
        first.skipped |= other.skipped
        first.notes += other.notes
        first.needs_room |= other.needs_room
        if other.status == "failed" or first.status == "nothing":
            first.status = other.status
    return first


def next_to_redo(newest_first: Iterable[TaskRecord]) -> list[TaskRecord]:
    tasks: list[TaskRecord] = []
    try:
        tasks.extend(newest_first)
    except UsageError:
        if not any(task.last_undone_at for task in tasks):  # otherwise the damaged record is too old to matter
            raise

    latest = max((task.last_undone_at for task in tasks), default=0)
    return [task for task in tasks if task.last_undone_at == latest > tasks[0].order]
