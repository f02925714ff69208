"""Turns recorded states into changes that people can read, with line counts and diffs."""

import posixpath
import stat
import time
from collections import Counter, defaultdict

from agent_extras.files.diffs import document_diff, unified_diff
from agent_extras.files.documents import has_document_name
from agent_extras.files.text import decode
from agent_extras.undo.changes import FileDiff, Kind, in_reading_order, some_of
from agent_extras.undo.moves import has_content, moves_in
from agent_extras.undo.reports import FileVersion, TaskChanges
from agent_extras.undo.states import LeftOut, State, States, Transition, in_sight
from agent_extras.undo.store import Store
from agent_extras.undo.tasks import TaskRecord

FILES_COUNTED = 200
LARGEST_DIFFED = 1_000_000
SECONDS_FOR_DOCUMENTS = 10
MOST_LINES_ALIGNED = 20_000


def task_changes(store: Store, task: TaskRecord) -> TaskChanges:
    seen = in_sight(task.paths)
    changes = describe(store, seen)
    counts = line_counts(store, seen, changes)
    for change in changes:
        change.counts = None if change.old_path in counts else counts.get(change.path)

    unknown = sorted(task.unknown)
    if locked := sorted(path + "/" for path, (_, after) in seen.items() if after and after.is_unreadable_folder):
        unknown.append(f"{some_of(locked, 3)} cannot be read")

    files = sorted(path for path, change in seen.items() if is_file(change))
    return TaskChanges(
        changes, files, counts, outside=sorted(task.outside), unknown=unknown, overlapped=task.overlapped
    )


def unwatched_folders(states: States) -> list[str]:
    """A repository's changes show in its topmost entries, and a cache's do not matter."""
    harmless = (None, LeftOut.REPOSITORY, LeftOut.CACHE)
    return sorted(path for path, state in states.items() if state.left_out not in harmless and state.is_folder)


def is_file(change: Transition) -> bool:
    return any(state and not state.is_folder for state in change)


def describe(store: Store, changes: dict[str, Transition]) -> list[FileDiff]:
    moves = moves_in(store, changes)
    moved_away = set(moves.values())
    parents = {posixpath.dirname(path) for path in changes}
    diffs = []

    for path, (before, after) in changes.items():
        if path in moves:
            before = changes[moves[path]].before
        state = after if has_content(after) or not before else before
        assert state
        if path in moved_away or (state.left_out is LeftOut.CACHE and posixpath.dirname(path) in changes):
            continue
        if state.is_watched_folder and path in parents and not (before and after):
            continue  # what is in a new or deleted folder speaks for it

        slash = "/" if state.is_folder else ""
        diff = FileDiff(kind_of(Transition(before, after)), path + slash)
        if before and after and stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode) and before.mode != after.mode:
            diff.modes = (stat.S_IMODE(before.mode), stat.S_IMODE(after.mode))

        if path in moves:
            diff.kind = "moved"
            diff.old_path = moves[path] + slash
        if not diff.old_path or (before and before.identity != state.identity):
            original = before or state
            diff.covered = not original.left_out or original.content == (after and after.content)
            if before and before.is_blob and not store.has(before.content):  # the disk was full
                diff.covered = False
        diffs.append(diff)

    return in_reading_order(diffs)


def kind_of(change: Transition) -> Kind:
    before, after = change
    if before and after and before.is_watched_folder and after.is_unreadable_folder:
        return "edited"
    if not before or (has_content(after) and not has_content(before)):
        return "created"
    if not after or (has_content(before) and not has_content(after)) or change.replaces_a_repository:
        return "deleted"
    return "edited"


def version_of(store: Store, state: State | None) -> FileVersion | None:
    if not state:
        return None
    if state.left_out:
        return FileVersion(state.mode, None)
    return FileVersion(state.mode, b"" if state.is_folder else store.read(state.content))


def contents_of(store: Store, change: Transition) -> tuple[bytes, bytes] | None:
    """The bytes before and after, if the store has both."""
    if not is_file(change) or any(state and state.left_out for state in change):
        return None

    before, after = (store.read(state.content) if state and state.is_blob else b"" for state in change)
    return None if before is None or after is None else (before, after)


def with_edited_moves_joined(changes: dict[str, Transition], diffs: list[FileDiff]) -> dict[str, Transition]:
    """A file that was moved and edited gets one entry, under its new path, so that only its edits count."""
    joined = dict(changes)
    for diff in diffs:
        if diff.old_path in changes and diff.path in changes:
            before, after = changes[diff.old_path].before, changes[diff.path].after
            if before and after and before.content != after.content:
                del joined[diff.old_path]
                joined[diff.path] = Transition(before, after)
    return joined


def line_counts(store: Store, changes: dict[str, Transition], diffs: list[FileDiff]) -> dict[str, tuple[int, int]]:
    changes = with_edited_moves_joined(changes, diffs)
    first = set(sorted(path for path, change in changes.items() if is_file(change))[:FILES_COUNTED])
    # If only the new path of a plain move had counts, it would look like an edited one.
    first -= {diff.path for diff in diffs if diff.old_path in changes and diff.old_path not in first}

    counts = {}
    for path in sorted(first):
        contents = contents_of(store, changes[path])
        if contents and not any(b"\0" in data[:8000] for data in contents):
            counts[path] = count_lines(*contents)
    return counts


def count_lines(before: bytes, after: bytes) -> tuple[int, int]:
    """The lines added and removed by the shortest diff."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    shared = set(old) & set(new)
    common = count_common([line for line in old if line in shared], [line for line in new if line in shared])
    return len(new) - common, len(old) - common


def count_common(old: list[bytes], new: list[bytes]) -> int:
    """The length of the longest common subsequence, by the bit-vector method. difflib would take minutes."""
    if old == new or len(old) > MOST_LINES_ALIGNED or len(new) > MOST_LINES_ALIGNED:
        return (Counter(old) & Counter(new)).total()  # blind to order, which in so long a file is near enough

    places: dict[bytes, int] = defaultdict(int)
    for number, line in enumerate(old):
        places[line] |= 1 << number

    all_lines = unmatched = (1 << len(old)) - 1
    for line in new:
        matches = unmatched & places[line]
        unmatched = ((unmatched + matches) | (unmatched - matches)) & all_lines
    return len(old) - unmatched.bit_count()


def describe_with_text(store: Store, changes: dict[str, Transition]) -> list[FileDiff]:
    diffs = describe(store, in_sight(changes))
    changes = with_edited_moves_joined(changes, diffs)
    deadline = time.monotonic() + SECONDS_FOR_DOCUMENTS
    for diff in diffs:
        if diff.old_path in changes or diff.path not in changes:
            continue  # a plain move, or a folder

        contents = contents_of(store, changes[diff.path])
        if contents and all(len(data) <= LARGEST_DIFFED and decode(data) for data in contents):
            diff.counts = count_lines(*contents)
            diff.text = unified_diff(*contents)
        elif contents and has_document_name(diff.path):
            diff.text = document_diff(*contents, diff.path, deadline)
    return diffs
