"""The last task's changes as hunks, and the dropping of some.

Undo takes back a file that is dropped whole. Otherwise the file is rewritten, and so is the task's record, as if
the task had only ever made the hunks that are kept.
"""

import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from agent_extras.files.diffs import unified_diff
from agent_extras.review.merging import Edit, Overlap, apply, edits_between, lines_of, merge
from agent_extras.undo import FileDiff
from agent_extras.undo.added_folders import WorkspaceUndo
from agent_extras.undo.history import History
from agent_extras.undo.ledger import Ledger
from agent_extras.undo.reports import Agrees, BeforeAndAfter
from agent_extras.undo.states import Transition, blob_id
from tools import save

NEARBY = 6  # lines; edits this close share a hunk, as in /diff


@dataclass(frozen=True, eq=False)
class Hunk:
    """One without edits stands for the whole change, such as a new file, a move or a binary file."""

    change: FileDiff
    task_id: str
    folder: Path  # whose store has the task's record
    file: Path
    edits: tuple[Edit, ...] = ()
    before: bytes = field(default=b"", repr=False)
    after: bytes = field(default=b"", repr=False)

    @property
    def path(self) -> str:
        return self.change.path

    @cached_property
    def text(self) -> str:
        """As a unified diff, if there is one."""
        return unified_diff(self.before, apply(self.before, self.edits)) if self.edits else self.change.text or ""


@dataclass
class Dropped:
    hunks: list[Hunk] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be dropped, or was moved out of the way


def hunks_of_last_task(undo: WorkspaceUndo, earlier_ids: Iterable[str]) -> Iterator[Hunk]:
    for task_id in undo.own_history(earlier_ids).shares_of([]):
        for history in undo.histories():
            yield from hunks_in(history, task_id, undo.root)


def hunks_in(history: History, task_id: str, root: Path) -> Iterator[Hunk]:
    versions, tasks = history.versions([task_id]), history.load([task_id])
    for diff in history.diff(task_ids=[task_id]):
        change, file = diff.named_from(root, history.root), history.root / diff.path
        before, after = versions.get(diff.path, (None, None))
        are_files = all(version and stat.S_ISREG(version.mode) for version in (before, after))
        if before and after and before.data and after.data and change.text and are_files:
            saves = [save for task in tasks for save in history.saves(task, diff.path)]
            for edits in grouped(own_edits(before.data, after.data, saves)):
                yield Hunk(change, task_id, history.root, file, tuple(edits), before.data, after.data)
        elif change.covered:
            yield Hunk(change, task_id, history.root, file)


def own_edits(before: bytes, after: bytes, saves: list[BeforeAndAfter]) -> list[Edit]:
    """Without what the person saved during the task. That is known by its text, as its place may have shifted."""
    theirs = set()
    for old, new in saves:
        if old and new and old.data is not None and new.data is not None:
            theirs |= set(texts_of_edits(old.data, new.data).values())
    return [edit for edit, texts in texts_of_edits(before, after).items() if texts not in theirs]


def texts_of_edits(base: bytes, version: bytes) -> dict[Edit, tuple[str, str]]:
    lines = lines_of(base)
    return {edit: ("".join(lines[edit.start : edit.end]), "".join(edit.lines)) for edit in edits_between(base, version)}


def grouped(edits: list[Edit]) -> list[list[Edit]]:
    groups: list[list[Edit]] = []
    for edit in edits:
        if not groups or edit.start - groups[-1][-1].end > NEARBY:
            groups.append([])
        groups[-1].append(edit)
    return groups


def drop(undo: WorkspaceUndo, hunks: Iterable[Hunk], agrees: Agrees) -> Dropped:
    by_file = defaultdict(list)
    for hunk in hunks:
        by_file[hunk.file].append(hunk)

    dropped, whole = Dropped(), []
    for file, unwanted in by_file.items():
        first = unwanted[0]
        kept = set(edits_between(first.before, first.after)).difference(*(hunk.edits for hunk in unwanted))
        try:
            if not first.edits or (not kept and file.read_bytes() == first.after):
                whole += unwanted
            else:
                rewrite(undo.undo_in(first.folder).ledger, first, apply(first.before, kept))
                dropped.hunks += unwanted
        except (Overlap, OSError) as error:
            why = getattr(error, "strerror", "it has been changed there since")
            dropped.notes.append(f"Dropped nothing from {first.path}: {why}.")

    if whole:
        outcome = undo.history_among({hunk.task_id for hunk in whole}).undo(
            *{hunk.file for hunk in whole}, agrees=agrees
        )
        dropped.hunks += [hunk for hunk in whole if hunk.path.removesuffix("/") in outcome.restored]
        dropped.notes += outcome.lines()[bool(outcome.restored) :]
    return dropped


def rewrite(ledger: Ledger, hunk: Hunk, kept: bytes) -> None:
    """What the person has changed elsewhere in the file since the task stays."""
    path = hunk.file.relative_to(hunk.folder).as_posix()
    with ledger.opened():
        task = ledger.load(hunk.task_id)
        after = task.paths[path].after if task and path in task.paths and path not in task.taken_back else None
        if not task or not after or after.content != blob_id(hunk.after) or hunk.file.is_symlink():
            raise Overlap

        merged = merge(hunk.after, hunk.file.read_bytes(), kept)
        ledger.trash.add(path, after, "undo")
        ledger.store.add(blob_id(kept), kept)
        save(hunk.file, merged)
        task.add(path, Transition(after, after._replace(content=blob_id(kept))))
        ledger.save(task)
