"""A workspace's past tasks: which of them an undo, a redo or a diff concerns."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from agent import UsageError
from agent_extras.undo.changes import FileDiff, some_of
from agent_extras.undo.describing import describe_with_text, is_file
from agent_extras.undo.ledger import Ledger, despite_interrupt
from agent_extras.undo.recorder import head_of
from agent_extras.undo.reports import Action, Agrees, Outcome
from agent_extras.undo.reversing import is_at_or_below, left_to_undo, redo_task, select, undo_task
from agent_extras.undo.tasks import Task
from agent_extras.undo.upkeep import adopt_git_store, oldest_id_kept

STILL_RUNNING = "Nothing was changed: a call is still running in this workspace. Try again when it has ended."


class History:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.root = ledger.root

    def undo(self, *paths: str | Path, agrees: Agrees) -> Outcome:
        """Take back the last task, or just these paths of the last task that changed any of them."""
        places = self.places_of(paths)
        task = self.find(lambda tasks: next_to_undo(tasks, places))
        if not task:
            missing = f"No task that can be undone has changed {some_of(places)}." if places else ""
            return Outcome("undo", "nothing", notes=[missing or "There is nothing to undo."])

        had_failed = task.failed
        [outcome] = self.carry_out("undo", [task], agrees, lambda task: undo_task(self.ledger, task, places))
        for place in places:
            if not any(is_at_or_below(path, [place]) for path in task.paths):
                outcome.skipped[place] = "that task did not change it"

        if outcome.status == "failed" and had_failed and not outcome.restored and not places and self.give_up(task.id):
            earlier = self.undo(agrees=agrees)
            earlier.skipped = outcome.skipped | earlier.skipped
            return earlier
        return outcome

    def give_up(self, task_id: str) -> bool:
        """Pass over the paths that have now failed twice, so that they do not block all earlier tasks."""
        with self.ledger.opened():
            task = self.ledger.load(task_id)
            if not task or not task.failed:
                return False
            task.unfinished.clear()
            self.ledger.save(task)
            return True

    def redo(self, *, agrees: Agrees) -> Outcome:
        """Reverse the last undo, unless a task has changed something since."""
        task = self.last_undone()
        if not task:
            return Outcome("redo", "nothing", notes=["There is nothing to redo."])

        since = task.last_undone_at
        return self.carry_out("redo", [task], agrees, lambda task: redo_task(self.ledger, task, since))[0]

    def undo_tasks(self, ids: Iterable[str], *, agrees: Agrees) -> list[Outcome]:
        """Newest first. Those that changed nothing, or are undone already, are passed over."""
        tasks = [task for task in reversed(self.load(ids)) if is_undoable(task)]
        return self.carry_out("undo", tasks, agrees, lambda task: undo_task(self.ledger, task))

    def redo_tasks(self, ids: Iterable[str], since: int, *, agrees: Agrees) -> list[Outcome]:
        """Oldest first. What was undone before that time, in nanoseconds, stays undone."""
        tasks = [task for task in self.load(ids) if task.last_undone_at and task.last_undone_at >= since]
        return self.carry_out("redo", tasks, agrees, lambda task: redo_task(self.ledger, task, since))

    def last_undone(self) -> Task | None:
        """The task that a redo would concern."""
        return self.find(next_to_redo)

    def may_have_forgotten(self, ids: Iterable[str]) -> bool:
        """Whether one of these has no record, and is so old that it may have had one."""
        oldest = oldest_id_kept(self.ledger.store)
        return any(not self.load([task_id]) for task_id in ids if task_id.isdecimal() and int(task_id) < oldest)

    def carry_out(
        self, action: Action, tasks: list[Task], agrees: Agrees, work: Callable[[Task], Outcome]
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

    def find(self, choose: Callable[[Iterable[Task]], Task | None]) -> Task | None:
        if not os.path.isdir(self.ledger.store.folder) and not self.ledger.unsaved:
            return None
        with self.ledger.opened():
            adopt_git_store(self.ledger)
            return choose(self.ledger.newest_first())

    def load(self, ids: Iterable[str]) -> list[Task]:
        """Oldest first."""
        with self.ledger.opened():
            adopt_git_store(self.ledger)
            ordered = sorted({task_id for task_id in ids if task_id.isdecimal()}, key=int)
            return [task for task in map(self.ledger.load, ordered) if task]

    def places_of(self, paths: Iterable[str | Path]) -> list[str]:
        """Paths as a person types them, in the form that the records use."""
        places = []
        for path in paths:
            if "\0" in str(path):
                raise UsageError("A path cannot hold a null character.")

            typed = Path(os.path.normpath(self.root / os.path.expanduser(path)))
            if not typed.is_relative_to(self.root):
                typed = typed.resolve()
            if not typed.is_relative_to(self.root):
                raise UsageError(f"{path} is outside the workspace.")
            places.append(typed.relative_to(self.root).as_posix())
        return places

    def diff(self, paths: Sequence[str | Path] = (), task_ids: Iterable[str] | None = None) -> list[FileDiff]:
        """The net effect of these tasks, or of the last one that changed these paths, less what has been undone."""
        places = self.places_of(paths)
        if task_ids is not None:
            tasks = self.load(task_ids)
        elif last := self.find(lambda tasks: next_to_undo(tasks, places)):
            tasks = [last]
        else:
            return []

        net = Task("0", "")
        for task in tasks:
            for path, change in left_to_undo(task).items():
                net.add(path, change)
        return describe_with_text(self.ledger.store, select(net.paths, places) if places else net.paths)


def is_undoable(task: Task) -> bool:
    return not task.undone or bool(task.unfinished)


def next_to_undo(newest_first: Iterable[Task], places: Sequence[str]) -> Task | None:
    undoable = filter(is_undoable, newest_first)
    return next((task for task in undoable if not places or left_to_undo(task, places)), None)


def next_to_redo(newest_first: Iterable[Task]) -> Task | None:
    tasks: list[Task] = []
    try:
        tasks.extend(newest_first)
    except UsageError:
        if not any(task.last_undone_at for task in tasks):  # otherwise the damaged record is too old to matter
            raise

    latest = max(tasks, key=lambda task: task.last_undone_at, default=None)
    return latest if latest and latest.last_undone_at > int(tasks[0].id) else None
