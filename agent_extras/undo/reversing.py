"""Undo and redo of one task: the steps to take, and how its record follows what they did."""

import os
import posixpath
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agent_extras.undo.describing import is_file
from agent_extras.undo.disk import Step, free_name, holds
from agent_extras.undo.ledger import Ledger
from agent_extras.undo.moves import moves_in
from agent_extras.undo.open_files import holders_in
from agent_extras.undo.reports import OVERLAPPED, Action, Outcome
from agent_extras.undo.restoring import NO_ROOM, Report, Restorer
from agent_extras.undo.spelling import folded, is_one_file
from agent_extras.undo.states import LeftOut, Transition, in_sight, left_out_state, status_of
from agent_extras.undo.store import Store
from agent_extras.undo.tasks import TaskRecord


def is_at_or_below(path: str, places: Sequence[str]) -> bool:
    return any(place in (".", path) or path.startswith(place + "/") for place in places)


def select(store: Store, changes: dict[str, Transition], places: Sequence[str]) -> dict[str, Transition]:
    """The changes at or below these places. Either end of a move brings the other."""
    chosen = {path for path in changes if is_at_or_below(path, places)}
    for new, old in moves_in(store, changes).items():
        if new in chosen or old in chosen:
            chosen |= {new, old}
    return {path: change for path, change in changes.items() if path in chosen}


def left_to_undo(task: TaskRecord) -> dict[str, Transition]:
    return {
        path: change for path, change in task.paths.items() if path not in task.taken_back or path in task.unfinished
    }


def left_to_undo_at(store: Store, task: TaskRecord, places: Sequence[str]) -> dict[str, Transition]:
    """No places stand for the whole task. A path that undo has given up on is tried again only if it is named."""
    if not places:
        return left_to_undo(task)

    changes = left_to_undo(task) | {path: task.paths[path] for path in task.given_up & task.paths.keys()}
    chosen = select(store, changes, places)
    # A file that comes back needs its folders, with the permissions that they had.
    needed = {parent.as_posix() for path in chosen if chosen[path].before for parent in Path(path).parents}
    return chosen | {path: changes[path] for path in needed & changes.keys() if not is_folder_after(changes[path])}


def is_folder_after(change: Transition) -> bool:
    return change.after is not None and change.after.is_folder


def undo_task(ledger: Ledger, task: TaskRecord, places: Sequence[str] = (), when: int = 0) -> Outcome:
    """Undo a whole task, or its changes at these places. Those that are given the same `when` are redone together."""
    changes = left_to_undo_at(ledger.store, task, places)
    steps = {path: Step(after, before) for path, (before, after) in changes.items()}
    rescued = rescue_overwritten(ledger, task, steps)

    # Save first, so that a second run can finish this one. If saving fails, go ahead: the undo may free the disk.
    when = when or time.time_ns()
    task.taken_back |= dict.fromkeys([*cut_short(task), *changes], when)
    task.unfinished |= changes.keys()
    task.given_up -= changes.keys()
    task.failed = False
    reserve_names(ledger.root, task, steps)
    error = ledger.save(task)

    restorer = Restorer(ledger.trash, "undo", steps, task.only_copies(), task.kept)
    restorer.cannot_keep = error if error and error.errno in NO_ROOM else None
    writers = writers_of(ledger.root, steps)
    report = restorer.run()

    task.kept = {path: name for path, name in task.kept.items() if os.path.lexists(ledger.root / name)}
    task.untouched -= changes.keys()
    task.untouched |= {path for path in report.skipped.keys() & changes.keys() if not has_left(ledger, task, path)}
    task.unfinished -= changes.keys()
    if report.errors:  # one failure can be the reason why other paths were skipped
        task.unfinished |= report.skipped.keys() & changes.keys()
    task.failed = bool(report.errors) and not report.lacked_room
    if not places or not (left_to_undo(task) or task.outside or task.unknown):
        task.undone = when
    ledger.save(task)

    outcome = outcome_of("undo", task, changes, report, writers)
    outcome.kept = {path: name for path, name in task.kept.items() if path in changes}
    outcome.notes += [f"Kept {path} as someone saved it during the task, as {name}." for name, path in rescued.items()]
    outcome.in_use = report.found_in_use
    if not places:
        outcome.notes += [f"Note that {OVERLAPPED}."] if task.overlapped else []
        outcome.recoverable = bool(report.discarded)
        outcome.skipped |= dict.fromkeys(sorted(task.outside), "undo does not reach there")
        outcome.notes += [f"The task may have changed more than undo knows of: {why}." for why in sorted(task.unknown)]
    could_help = any(is_file(change) or path not in report.skipped for path, change in changes.items())
    if not (could_help or report.changed or report.errors):
        outcome.status = "nothing"
    return outcome


def has_left(ledger: Ledger, task: TaskRecord, path: str) -> bool:
    """Whether the task moved an unstored file to this path, and undo has moved it away. Redo must then move it back."""
    after = task.paths[path].after
    return bool(after and after.left_out and not holds(ledger.root / path, after))


def cut_short(task: TaskRecord) -> list[str]:
    """The paths of an undo that did not finish. The next run takes them over, so that one redo reverses both runs."""
    when = task.last_undone_at
    return [path for path, at in task.taken_back.items() if task.unfinished and at == when]


def reserve_names(root: Path, task: TaskRecord, steps: dict[str, Step]) -> None:
    """Choose the kept names in advance. They are then on record even if the undo is killed after a rename."""
    taken = {*steps, *task.kept.values()}
    for path, step in steps.items():
        if step.wanted and path not in task.kept and os.path.lexists(root / path):
            task.kept[path] = free_name(root, path, taken)
            taken.add(task.kept[path])


def rescue_overwritten(ledger: Ledger, task: TaskRecord, steps: dict[str, Step]) -> dict[str, str]:
    """Add steps that bring back, beside each file, the version that someone saved and the task then replaced.

    A path gets one kept file at most. If a still later version is in the way, the replaced one goes to the trash.
    """
    rescued = {}
    taken = {*steps, *task.kept.values()}
    for path, versions in task.overwritten.items():
        if path not in steps and path in task.paths:
            continue

        if path not in task.rescued:
            if len(versions) > 1 or will_be_kept(ledger.root, task, path):
                for version in versions:
                    ledger.trash.add(path, version, "undo")
            if will_be_kept(ledger.root, task, path):
                continue
            del versions[:-1]  # format 2 held them all
            task.rescued[path] = [free_name(ledger.root, path, taken)]
            taken.update(task.rescued[path])

        for name, state in zip(task.rescued[path], versions, strict=False):
            steps[name] = Step(None, state)
            rescued[name] = path
    return rescued


def will_be_kept(root: Path, task: TaskRecord, path: str) -> bool:
    before, after = task.paths.get(path, (None, None))
    if not before or holds(root / path, before):
        return path in task.kept
    return os.path.lexists(root / path) and (path in task.unsure or not after or not holds(root / path, after))


def writers_of(root: Path, steps: dict[str, Step]) -> dict[str, str]:
    """The processes that have these files open for writing."""
    holders = holders_in(root)
    writers = {path: {str(one) for one in holders.get(folded(path), ()) if one.writes} for path in steps}
    return {path: " and ".join(sorted(names)) for path, names in sorted(writers.items()) if names}


def redo_task(ledger: Ledger, task: TaskRecord, since: int) -> Outcome:
    """Redo what has been undone at that time or later."""
    paths = {path for path, at in task.taken_back.items() if at >= since}
    seen = in_sight(task.paths)
    changes = {path: seen[path] for path in paths if path in seen and path not in task.untouched}
    steps = {path: Step(*change) for path, change in changes.items()}
    return_what_was_kept(ledger.root, task, steps)
    for path, names in task.rescued.items():
        if path in paths or path not in task.paths:
            steps |= {name: Step(state, None) for name, state in zip(names, task.overwritten[path], strict=False)}

    # A redo that is not on record could not be finished exactly. It frees no disk, so it can wait until there is room.
    error = ledger.save(replace(task, unfinished=task.unfinished | changes.keys(), failed=False))
    if error and error.errno in NO_ROOM:
        ledger.save(task)
        return Outcome("redo", "failed", task.title, task.id, needs_room=True)
    task.unfinished |= changes.keys()
    task.failed = False

    kept: dict[str, str] = {}
    writers = writers_of(ledger.root, steps)
    report = Restorer(ledger.trash, "redo", steps, (), kept).run()

    to_retry = set(report.skipped) if report.lacked_room or report.found_in_use else set()
    for path in paths - to_retry:
        del task.taken_back[path]
        task.kept.pop(path, None)
        task.untouched.discard(path)
        task.unfinished.discard(path)
        task.given_up.discard(path)
    task.undone = task.rewound = 0
    ledger.save(task)

    outcome = outcome_of("redo", task, changes, report, writers)
    outcome.kept = {path: name for path, name in kept.items() if os.path.lexists(ledger.root / name)}
    return outcome


def return_what_was_kept(root: Path, task: TaskRecord, steps: dict[str, Step]) -> None:
    """Change the steps of a redo so that the workspace ends up as the undo found it."""
    spellings = {folded(path): path for path, step in steps.items() if step.wanted}
    in_order = sorted(steps)
    for path, name in task.kept.items():
        if path not in steps:
            continue

        before = steps[path].expected
        twin = spellings.get(folded(path), path)  # the task may have changed the name's case
        if twin not in steps or not is_one_file(root, path, twin):
            twin = path

        if status := status_of(root / name):
            state = left_out_state(root / name, status, LeftOut.LARGE)  # so that it is moved back, and not copied
            steps[name] = Step(state, None)
            steps[twin] = Step(steps[twin].expected, state)

            # "0" follows "/", so this slice has the paths below this one.
            for inner in in_order[bisect_left(in_order, twin + "/") : bisect_left(in_order, twin + "0")]:
                if os.path.lexists(root / (name + inner.removeprefix(twin))):
                    steps.pop(inner, None)  # it comes back with its folder
        elif path in task.unfinished and before and os.path.lexists(root / path) and not holds(root / path, before):
            del steps[path]  # a redo that was cut short has moved it back already
            steps.pop(twin, None)


def outcome_of(
    action: Action, task: TaskRecord, changes: dict[str, Transition], report: Report, writers: dict[str, str]
) -> Outcome:
    outcome = Outcome(action, "failed" if report.errors or report.lacks_content else "done", task.title, task.id)
    outcome.needs_room = report.lacked_room
    changed = sorted(report.changed & changes.keys())
    outcome.restored = [path for path in changed if is_file(changes[path])] or changed

    outcome.notes += [
        f"{names} has {path} open for writing. Restart it, or it will go on writing to the file that was there."
        for path, names in writers.items()
        if path in report.changed
    ]

    caches = {path for path, change in changes.items() if change.is_of_a_cache}
    skipped = report.skipped.keys() - caches
    # A folder that stays for the sake of what is in it needs no line of its own.
    holders = {posixpath.dirname(path) for path in skipped} - report.errors.keys()
    outcome.skipped = {path: report.skipped[path] for path in sorted(skipped - holders)}
    return outcome
