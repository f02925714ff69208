"""Lists what is in the trash, and brings it back without replacing anything."""

import itertools
import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_extras.undo import databases
from agent_extras.undo.disk import Step, free_name, holds, kept_names
from agent_extras.undo.ledger import Ledger
from agent_extras.undo.reports import Recoverable, Recovery
from agent_extras.undo.restoring import Restorer
from agent_extras.undo.reversing import is_at_or_below
from agent_extras.undo.spelling import folded, is_one_file
from agent_extras.undo.states import status_of
from agent_extras.undo.trash import Discarded

NO_VERSION = "there is no version of it to recover. If a task deleted it, use /undo PATH"


def listing(ledger: Ledger) -> Recovery:
    versions = [
        Recoverable(entry.path, entry.time, entry.cause, size)
        for entry in ledger.trash.entries()
        if (size := ledger.store.size_of(entry.content)) is not None
    ]
    return Recovery(versions=versions)


def recover(ledger: Ledger, places: Sequence[str]) -> Recovery:
    """For each file at or below these places, bring back the latest version that is not back already."""
    entries = list(in_one_spelling(ledger.root, ledger.trash.entries()))
    found = {place: entries_at(place, entries) for place in places}
    versions = defaultdict(list)
    for entry in itertools.chain(*found.values()):
        versions[entry.path].append(entry)

    recovery = Recovery(skipped={place: NO_VERSION for place in places if not found[place]})
    for path in sorted(versions):  # one by one, since each may take a name that the next would have had
        target = beside_obstacles(ledger.root, path)
        copies = existing_copies(ledger.root, target)
        missing = (
            entry for entry in versions[path] if not any(holds(ledger.root / name, entry.state) for name in copies)
        )
        if not (latest := next(missing, None)):
            recovery.present[path] = next(name for name in copies if holds(ledger.root / name, versions[path][0].state))
            continue

        # SQLite would apply an old log to the database that is there now.
        is_taken = target in copies or databases.is_side_file(ledger.root / target)
        name = free_name(ledger.root, target) if is_taken else target
        if skipped := Restorer(ledger.trash, "undo", {name: Step(None, latest.state)}, (), {}).run().skipped:
            recovery.skipped[path] = "; ".join(skipped.values())
        else:
            recovery.recovered[path] = name
    return recovery


def in_one_spelling(root: Path, entries: list[Discarded]) -> Iterator[Discarded]:
    """Versions of what the disk takes for one file all get the newest one's path."""
    newest: dict[str, str] = {}
    for entry in entries:
        path = newest.setdefault(folded(entry.path), entry.path)
        yield entry._replace(path=path) if path != entry.path and is_one_file(root, path, entry.path) else entry


def entries_at(place: str, entries: list[Discarded]) -> list[Discarded]:
    """Another spelling will do if this one has none, since the disk may ignore the difference."""
    exact = [entry for entry in entries if is_at_or_below(entry.path, [place])]
    return exact or [entry for entry in entries if is_at_or_below(folded(entry.path), [folded(place)])]


def existing_copies(root: Path, path: str) -> list[str]:
    """The path and the names beside it, as far as they are taken."""
    taken = list(itertools.takewhile(lambda name: os.path.lexists(root / name), kept_names(path)))
    return [path, *taken] if os.path.lexists(root / path) else taken


def beside_obstacles(root: Path, path: str) -> str:
    """Where a file or a link has taken the place of a folder above the path, a folder beside it is used."""
    folder, _, name = path.rpartition("/")
    if not folder:
        return path

    folder = beside_obstacles(root, folder)
    for candidate in itertools.chain([folder], kept_names(folder)):
        if not (status := status_of(root / candidate)) or stat.S_ISDIR(status.st_mode):
            break
    return f"{candidate}/{name}"
