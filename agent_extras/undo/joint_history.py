"""The histories of a workspace and its added folders, as one. Paths go in and come out as seen from the workspace."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from agent_extras.files.places import name_from
from agent_extras.undo.changes import FileDiff
from agent_extras.undo.history import History, combined
from agent_extras.undo.reports import Agrees, Outcome, Recovery
from agent_extras.undo.tasks import TaskRecord


class JointHistory(History):
    """What is not overridden concerns the workspace's own folder, which is the first part."""

    def __init__(self, parts: list[History]) -> None:
        super().__init__(parts[0].ledger, parts[0].among)
        self.parts = parts

    def undo(self, *paths: str | Path, agrees: Agrees) -> Outcome:
        agrees = cache(agrees)  # or each folder of one repository would ask about its HEAD
        return self.undo_with(partial(History.undo, agrees=agrees), paths, agrees)

    def undo_own(self, *paths: str | Path, own_ids: Collection[str], agrees: Agrees) -> Outcome:
        agrees = cache(agrees)
        return self.undo_with(partial(History.undo_own, own_ids=own_ids, agrees=agrees), paths, agrees)

    def undo_with(self, undo: Callable[..., Outcome], paths: Sequence[str | Path], agrees: Agrees) -> Outcome:
        """The folder that changed last decides which task goes back, and the others follow."""
        if paths:
            return combined([self.named(part, undo(part, *files)) for part, files in self.shared_out(paths).items()])

        leader = self.changed_last(self.parts)
        outcomes = [self.named(leader, undo(leader))]
        if outcomes[0].status != "declined":
            for part in self.parts:
                share = History(part.ledger, [outcomes[0].task_id])
                if part is not leader and share.shares_of([]):
                    outcomes.append(self.named(part, share.undo(agrees=agrees)))
        return combined(outcomes)

    def last_undone(self) -> list[TaskRecord]:
        tasks = [task for part in self.parts for task in part.last_undone()]
        when = max((task.last_undone_at for task in tasks), default=0)
        newest = (part.find(lambda tasks: next(iter(tasks), None)) for part in self.parts)
        if any(task and task.order > when for task in newest):
            return []
        ids = {task.id for task in tasks if task.last_undone_at == when}
        return sorted((task for task in tasks if task.id in ids), key=lambda task: task.last_undone_at)

    def undo_tasks(self, ids: Iterable[str], *, agrees: Agrees) -> list[Outcome]:
        ids, agrees = list(ids), cache(agrees)
        return [self.named(part, done) for part in self.parts[::-1] for done in part.undo_tasks(ids, agrees=agrees)]

    def redo_tasks(self, ids: Iterable[str], since: int, *, agrees: Agrees) -> list[Outcome]:
        ids, agrees = list(ids), cache(agrees)
        return [self.named(part, done) for part in self.parts for done in part.redo_tasks(ids, since, agrees=agrees)]

    def diff(self, paths: Sequence[str | Path] = (), task_ids: Iterable[str] | None = None) -> list[FileDiff]:
        ids = None if task_ids is None else list(task_ids)
        if ids is None and not paths:
            ids = list(self.shares_of([]))
        shares = self.shared_out(paths) or {part: [] for part in self.parts}
        return [one.named_from(self.root, part.root) for part in shares for one in part.diff(shares[part], ids)]

    def shares_of(self, places: list[str]) -> dict[str, list[str]]:
        return self.changed_last(self.parts).shares_of(places)

    def recover(self, *paths: str | Path) -> Recovery:
        joint = Recovery()
        for part, files in (self.shared_out(paths) or {part: [] for part in self.parts}).items():
            done, name = part.recover(*files), partial(name_from, self.root, part.root)
            joint.versions += [replace(version, path=name(version.path)) for version in done.versions]
            joint.recovered |= {name(path): name(copy) for path, copy in done.recovered.items()}
            joint.present |= {name(path): name(copy) for path, copy in done.present.items()}
            joint.skipped |= {name(path): why for path, why in done.skipped.items()}
        return joint

    def changed_last(self, parts: list[History], file: Path | None = None) -> History:
        def when(part: History) -> tuple[int, int]:
            tasks = part.load(part.shares_of(part.places_of([file] if file else [])))
            is_in_trash = bool(file) and any(part.root / entry.path == file for entry in part.ledger.trash.entries())
            return max((task.order for task in tasks), default=0), is_in_trash

        return max(parts, key=when)

    def shared_out(self, paths: Sequence[str | Path]) -> dict[History, list[Path]]:
        """A path in no folder goes to the workspace's own, which refuses it. One in two goes where it changed last."""
        shares = defaultdict(list)
        for path in paths:
            file = Path(os.path.normpath(self.root / os.path.expanduser(path)))
            holders = [part for part in self.parts if file.is_relative_to(part.root)]
            shares[self.changed_last(holders, file) if holders else self.parts[0]].append(file)
        return shares

    def named(self, part: History, outcome: Outcome) -> Outcome:
        name = partial(name_from, self.root, part.root)
        outcome.restored = list(map(name, outcome.restored))
        outcome.kept = {name(path): name(copy) for path, copy in outcome.kept.items()}
        outcome.skipped = {name(path): why for path, why in outcome.skipped.items()}
        return outcome
