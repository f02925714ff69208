"""Finds the files that were moved, with or without edits, among those that were deleted and created."""

import posixpath
from collections import Counter, defaultdict

from agent_extras.undo.changes import pair_moves
from agent_extras.undo.spelling import folded
from agent_extras.undo.states import EMPTY, State, Transition
from agent_extras.undo.store import Store

LEAST_SHARED = 0.5  # of the larger file, as git has it
MOST_COMPARED = 1000  # deleted or created files
LARGEST_COMPARED = 1_000_000
MOST_FILES_WITH_A_LINE = 50  # a line that is in more says little, and would make the comparison quadratic


def moves_in(store: Store, changes: dict[str, Transition]) -> dict[str, str]:
    """The old path for each new one."""
    deleted = {}
    created = {}
    for path, (before, after) in changes.items():
        if before and before.content and not has_content(after):
            deleted[path] = before
        elif after and after.content and not has_content(before):
            created[path] = after

    # First come two spellings of one name, which on some disks are one file whatever it holds.
    moves: dict[str, str] = {}
    for keys_of in (folded_names, identities):
        for new, old in pair_moves(keys_of(deleted), keys_of(created)).items():
            moves[new] = old
            del created[new], deleted[old]

    if 0 < len(deleted) <= MOST_COMPARED and 0 < len(created) <= MOST_COMPARED:
        moves |= pair_similar(lines_of(store, deleted), lines_of(store, created))
    return moves


def has_content(state: State | None) -> bool:
    return bool(state and state.content)


def folded_names(states: dict[str, State]) -> dict[str, tuple[str, str]]:
    return {path: (folded(path), "folder" if state.is_folder else "") for path, state in states.items()}


def identities(states: dict[str, State]) -> dict[str, tuple[str, str]]:
    """All empty files are alike, so only its name shows that one was moved."""
    return {
        path: (state.identity, posixpath.basename(path) if state.content == EMPTY else "")
        for path, state in states.items()
    }


def lines_of(store: Store, states: dict[str, State]) -> dict[str, Counter[bytes]]:
    """For each text file, how many of its bytes each distinct line makes up."""
    files = {}
    for path, state in states.items():
        is_small = state.is_blob and (store.size_of(state.content) or 0) <= LARGEST_COMPARED
        if is_small and (data := store.read(state.content)) and b"\0" not in data:
            counts = Counter(data.splitlines())
            files[path] = Counter({line: count * len(line) for line, count in counts.items() if line})
    return files


def pair_similar(deleted: dict[str, Counter[bytes]], created: dict[str, Counter[bytes]]) -> dict[str, str]:
    """The most similar files are paired first."""
    files_with = defaultdict(list)
    for old, lines in deleted.items():
        for line in lines:
            files_with[line].append(old)

    sizes = {path: lines.total() for path, lines in (deleted | created).items()}
    pairs = []
    for new, lines in created.items():
        shared: Counter[str] = Counter()
        for line, size in lines.items():
            if len(files_with[line]) <= MOST_FILES_WITH_A_LINE:
                for old in files_with[line]:
                    shared[old] += min(size, deleted[old][line])
        pairs += [(size / max(sizes[old], sizes[new]), new, old) for old, size in shared.items()]

    moves: dict[str, str] = {}
    unpaired = set(deleted)
    for share, new, old in sorted(pairs, reverse=True):
        if share >= LEAST_SHARED and new not in moves and old in unpaired:
            moves[new] = old
            unpaired.remove(old)
    return moves
