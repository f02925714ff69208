"""Undo for a workspace with added folders. Each has its own store, and a task has the same ID in all of them.

The workspace's store notes which tasks went into which folders, so a later session finds them without the flag.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agent import UsageError
from agent_extras.files.places import name_from, outermost
from agent_extras.undo.reports import BeforeAndAfter, Coverage, TaskChanges
from agent_extras.undo.service import Undo
from tools import Request

if TYPE_CHECKING:  # slow to import
    from agent_extras.undo.history import History
    from agent_extras.undo.recorder import Recorder

VERSION = 1  # of each line in added.jsonl


class WorkspaceUndo(Undo):
    """`added` may grow at any time."""

    def __init__(self, root: Path, warn: Callable[[str], None], added: list[Path]) -> None:
        super().__init__(root, warn)
        self.added = added
        self.list_file = self.news_file.with_name("added.jsonl")
        self.others: dict[Path, Undo] = {}

    def undo_in(self, folder: Path) -> Undo:
        with self.mutex:
            return self if folder == self.root else self.others.setdefault(folder, Undo(folder, self.warn))

    # Recording

    def forget_recording(self) -> None:
        for undo in self.others.values():
            undo.forget_recording()
        super().forget_recording()

    def recorders_for(self, request: Request) -> list[Recorder]:
        """A command can change any folder, and an edit only its own."""
        from agent_extras.undo.store import open_private, write_all

        folders = outermost([self.root, *self.added])
        if request.path:
            folders = [*filter(request.path.is_relative_to, folders)] or [self.root]

        with self.mutex:
            for undo in map(self.undo_in, folders):
                if undo is not self and not undo.task_recorder:
                    undo.task_id, undo.title = self.task_id, self.title
                    entry = {"version": VERSION, "task": self.task_id, "folder": str(undo.root)}
                    with suppress(OSError), open_private(self.list_file) as stream:
                        write_all(stream, b"\n" + json.dumps(entry).encode())
            return [self.undo_in(folder).recorder for folder in folders]

    def prepare(self, request: Request) -> Coverage:
        return self.joined({one.ledger.root: one.prepare(request) for one in self.recorders_for(request)})

    @contextmanager
    def watch(self, request: Request, is_running: Callable[[], bool] = bool) -> Iterator[Coverage]:
        from agent_extras.undo.outside import Outside

        coverages: dict[Path, Coverage] = {}
        with ExitStack() as stack:
            for recorder in self.recorders_for(request):
                outside = Outside("" if coverages else request.command, self.root, self.added)  # noted only once
                coverages[recorder.ledger.root] = stack.enter_context(recorder.watch(request, is_running, outside))
            yield self.joined(coverages)

    def joined(self, coverages: dict[Path, Coverage]) -> Coverage:
        joint = Coverage(all(coverage.complete for coverage in coverages.values()))
        for folder, coverage in coverages.items():
            joint.warnings += [text if folder == self.root else f"In {folder}: {text}" for text in coverage.warnings]
            joint.at_risk += [name_from(self.root, folder, path) for path in coverage.at_risk]
        return joint

    def settle_moves(self) -> None:
        """A file that came from another of the folders is no only copy, since undo can put it back there."""
        recorders = [undo.task_recorder for undo in [self, *self.others.values()] if undo.task_recorder]
        stored: set[str] = set()
        for recorder in recorders:
            with recorder.ledger.opened():
                stored |= {old.content for old, _ in recorder.task.paths.values() if old and old.is_blob}
        for recorder in recorders:
            with recorder.ledger.opened():
                recorder.task.arrived -= stored

    def changes_of_task(self, background_running: bool = False) -> TaskChanges:
        if self.others:
            self.settle_moves()
        joint = super().changes_of_task(background_running)
        for folder, undo in self.others.copy().items():
            changes = undo.changes_of_task(background_running)
            joint.changes += [change.named_from(self.root, folder) for change in changes.changes]
            joint.counts |= {name_from(self.root, folder, path): counts for path, counts in changes.counts.items()}
            joint.files += [name_from(self.root, folder, path) for path in changes.files]
            joint.meanwhile += [name_from(self.root, folder, path) for path in changes.meanwhile]
            joint.unwatched += [name_from(self.root, folder, path) for path in changes.unwatched]
            joint.outside += changes.outside
            joint.unknown = sorted({*joint.unknown, *changes.unknown})
            joint.overlapped |= changes.overlapped
            joint.last_change = max(joint.last_change, changes.last_change)
        return joint

    # Going back

    def histories(self, among: Collection[str] | None = None) -> list[History]:
        """The workspace's own comes first. Of another folder's tasks, only those that began here count."""
        task_ids: dict[Path, set[str]] = defaultdict(set)
        with suppress(OSError):
            for line in self.list_file.read_text("ascii", "replace").split("\n"):
                with suppress(json.JSONDecodeError, TypeError, KeyError):  # a line that was cut short
                    entry = json.loads(line)
                    if entry["version"] > VERSION:
                        raise UsageError(f"{self.list_file} was written by a newer gemloop.")
                    is_wanted = among is None or entry["task"] in among
                    task_ids[Path(entry["folder"])].update([entry["task"]] if is_wanted else [])
        others = [self.undo_in(folder).history_among(ids) for folder, ids in task_ids.items()]
        return [super().history_among(among), *others]

    def history_among(self, task_ids: Collection[str] | None) -> History:
        from agent_extras.undo.joint_history import JointHistory

        histories = self.histories(task_ids)
        return JointHistory(histories) if histories[1:] else histories[0]

    def versions(self, task_ids: Iterable[str] | None = None) -> dict[str, BeforeAndAfter]:
        """What these tasks changed and undo has not taken back. Without IDs: the current task."""
        ids = [self.task_id] if task_ids is None else list(task_ids)
        return {
            name_from(self.root, history.root, path): versions
            for history in reversed(self.histories())  # the root's own record has the earlier `before`
            for path, versions in history.versions(ids).items()
        }
