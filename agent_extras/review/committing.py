"""A commit of the agent's lines alone.

Each task's edits to a file are replayed onto the committed file, so the person's lines never come into it. Nothing
is remembered between commits: what HEAD has gained since a task, by whoever's commit, is no longer pending.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from agent import UsageError
from agent_extras.files.diffs import unified_diff
from agent_extras.files.repositories import repository_top
from agent_extras.review.merging import Overlap, apply, edits_between, merge
from agent_extras.review.repository import Entry, Repository
from agent_extras.undo import FileVersion, some_of
from agent_extras.undo.added_folders import WorkspaceUndo
from tools import is_secret


@dataclass(frozen=True)
class FileChange:
    """What one task did to one file, in one stretch."""

    file: Path
    before: FileVersion | None
    after: FileVersion | None
    head: str  # the commit that the repository was on when the task began
    is_mixed: bool = False  # it also holds what someone else saved during the task


@dataclass
class Commit:
    """Paths are from the top of the repository."""

    id: str = ""  # empty until it is made, and if there is nothing to commit
    message: str = ""
    files: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # path -> why
    changed_by_hooks: list[str] = field(default_factory=list)


class PendingCommit:
    """Raises UsageError if the agent's lines cannot be separated from the person's."""

    def __init__(self, root: Path, changes: Iterable[FileChange]) -> None:
        """The changes come oldest first."""
        self.git = Repository(root)
        self.head = self.git.head()
        self.committed = self.git.tree(self.head)
        self.left_out: dict[str, str] = {}
        self.entries: dict[str, Entry | None] = {}
        histories = self.histories(changes)

        tangled = []
        for path, history in histories.items():
            try:
                if (entry := self.replay(path, history)) != self.committed.get(path):
                    self.entries[path] = entry
            except Overlap:
                tangled.append(path)

        if tangled := tangled or self.moved_from_untracked(histories):
            raise UsageError(
                f"Nothing was committed: the agent's lines cannot be separated from yours in {some_of(tangled)}. "
                "Commit that with git yourself, and then /commit takes the rest."
            )

    def histories(self, changes: Iterable[FileChange]) -> dict[str, list[FileChange]]:
        """Of the files that may be committed."""
        histories = defaultdict(list)
        for change in changes:
            if repository_top(change.file.parent) == self.git.top:
                histories[change.file.relative_to(self.git.top).as_posix()].append(change)
            else:
                self.left_out[str(change.file)] = "it is not in this repository"

        ignored = self.git.ignored(histories)
        for path, history in histories.items():
            if path in ignored:
                self.left_out[path] = "git ignores it"
            elif is_secret(path):
                self.left_out[path] = "it may hold secrets"
            elif any(one and one.data is None for change in history for one in (change.before, change.after)):
                self.left_out[path] = "undo has no copy of it"
        return {path: histories[path] for path in sorted(histories.keys() - self.left_out.keys())}

    def replay(self, path: str, history: list[FileChange]) -> Entry | None:
        """The committed file with the agent's pending edits."""

        def entry_for(version: FileVersion | None) -> Entry | None:
            return self.git.entry_for(path, version, self.committed.get(path))

        working = self.working(path)
        steps = [(change.head, entry_for(change.before), entry_for(change.after)) for change in history]
        base = pending = self.git.tree(history[0].head).get(path)
        is_tangled = False  # `pending` holds lines of the person's, which only their own commit can settle

        for number, (head, before, after) in enumerate([*steps, (self.head, working, working)]):
            old_base, base = base, self.git.tree(head).get(path)
            if pending != before:  # otherwise it is the working file, which is right whatever was committed
                pending = self.merged(old_base, base, pending, ours_wins=True)
            is_tangled &= base not in (pending, before)
            try:
                pending = self.merged(before, pending, after)
                is_tangled |= number < len(history) and history[number].is_mixed
            except Overlap:
                pending, is_tangled = after, True

        pending = self.still_standing(base, pending, working)
        if is_tangled and pending != base:
            raise Overlap
        return pending

    def working(self, path: str) -> Entry | None:
        file, version = self.git.top / path, None
        if file.is_symlink() or file.is_file():
            data = os.fsencode(os.readlink(file)) if file.is_symlink() else file.read_bytes()
            version = FileVersion(file.lstat().st_mode, data)
        return self.git.entry_for(path, version, self.committed.get(path))

    def still_standing(self, base: Entry | None, pending: Entry | None, working: Entry | None) -> Entry | None:
        """Without the edits that the person has since taken back. Raises Overlap if they have rewritten one."""
        if working == base or (not working and pending):
            return base
        if not pending or pending in (base, working):
            return pending

        data = self.git.read(pending)
        reversals = set(edits_between(data, self.git.read(base)))
        theirs = set(edits_between(data, self.git.read(working)))
        if any(edit.overlaps(own) for edit in theirs - reversals if edit.start < edit.end for own in reversals):
            raise Overlap
        return Entry(pending.mode, self.git.store(apply(data, theirs & reversals)))

    def merged(
        self, base: Entry | None, ours: Entry | None, theirs: Entry | None, ours_wins: bool = False
    ) -> Entry | None:
        if ours in (base, theirs):
            return theirs
        if theirs == base:
            return ours
        try:
            if not (base and ours and theirs):
                raise Overlap
            data = merge(self.git.read(base), self.git.read(ours), self.git.read(theirs), ours_wins)
            return Entry(theirs.mode if ours.mode == base.mode else ours.mode, self.git.store(data))
        except Overlap:
            if ours_wins:
                return ours
            raise

    def moved_from_untracked(self, histories: dict[str, list[FileChange]]) -> list[str]:
        """A file of the person's that was never committed is still theirs under a new name."""
        untracked = [history[0] for path, history in histories.items() if path not in self.git.tree(history[0].head)]
        theirs = {change.before.data for change in untracked if change.before and change.before.data}
        new = {path: histories[path][0].after for path in self.entries if path not in self.committed}
        return [path for path, version in new.items() if version and version.data in theirs]

    def describe(self, message: str = "") -> Commit:
        return Commit(message=message, files=list(self.entries), left_out=self.left_out)

    def diffs(self) -> Iterator[str]:
        for path, entry in self.entries.items():
            old, new = self.git.read(self.committed.get(path)), self.git.read(entry)
            kind = "deleted" if not entry else "edited" if path in self.committed else "created"
            yield f"{kind} {path}\n" + ("" if b"\0" in old + new else unified_diff(old, new))

    def make(self, message: str) -> Commit:
        with_their_lines = self.git.commit(self.entries, message)
        head = self.git.head()
        old, new = self.committed, self.git.tree(head)
        files = sorted({path for path, _ in old.items() ^ new.items()})
        by_hooks = [path for path in files if new.get(path) != self.entries.get(path, old.get(path))]

        # Many a formatter's hook ends with `git add`, which takes the whole working file.
        if taken := [path for path in by_hooks if path in with_their_lines and new.get(path) == self.working(path)]:
            self.git.run("update-ref", *(["HEAD", self.head] if self.head else ["-d", "HEAD"]), head)
            raise UsageError(f"The commit was taken back: a hook added your own changes to it, in {some_of(taken)}.")

        # The index gains what HEAD has gained, so the difference between the two stays what the person staged.
        empty = self.git.store(b"")  # which is how the index holds a file after `git add --intent-to-add`
        staged = {path: entry for path, entry in self.git.staged().items() if path in old or entry.id != empty}
        self.git.stage({path: self.merged(old.get(path), staged.get(path), new.get(path), True) for path in files})
        return Commit(head, message, files, self.left_out, by_hooks)


def recorded_changes(undo: WorkspaceUndo, task_ids: list[str]) -> Iterator[FileChange]:
    """Oldest first, and without what has been undone."""
    tasks = [(task, history) for history in undo.histories() for task in history.load(task_ids)]
    for task, history in sorted(tasks, key=lambda pair: pair[0].order):
        for path, versions in history.versions([task.id]).items():
            if any(version and not stat.S_ISDIR(version.mode) for version in versions):
                # The task's own work lies between the saves of others.
                ends = [versions.before, *chain(*history.saves(task, path)), versions.after]
                for before, after in zip(ends[::2], ends[1::2], strict=True):
                    yield FileChange(history.root / path, before, after, task.head, not task.knows_all_saves(path))
