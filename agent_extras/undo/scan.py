"""Which of a workspace's files undo watches, and which folders it leaves out."""

import functools
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from agent_extras.folders import state_folder
from agent_extras.undo.listings import Listings
from agent_extras.undo.spelling import as_on_disk
from agent_extras.undo.states import (
    LeftOut,
    Stamp,
    States,
    is_behind_link,
    is_evicted,
    left_out_state,
    stamp_of,
    status_of,
)

if TYPE_CHECKING:
    from agent_extras.files.ignoring import Ignoring, Rules

MOST_FILES = 100_000
MOST_FILES_IN_IGNORED_FOLDER = 10_000
SECONDS_UNTIL_RECOUNT = 600  # to count that many files takes a noticeable moment, so the result is remembered

CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
# People also keep sources under these names, so such a folder counts as rebuildable only if it is ignored.
BUILD_OUTPUT = {
    *("build", "dist", "target", "obj", "_build", "htmlcov", "Pods", "DerivedData", "bower_components", ".cache"),
    *(".tox", ".nox", ".eggs", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".dart_tool"),
}
PARTS_OF_A_VIRTUAL_ENVIRONMENT = {
    *("pyvenv.cfg", "bin", "scripts", "lib", "lib64", "include", "share", "etc", "man"),
    *(".gitignore", ".lock", "cachedir.tag"),
}


class CannotWatch(Exception):
    """Undo cannot watch what commands do in this workspace. The message says why."""


@dataclass
class Scan:
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of all but the folders that are left out
    left_out: States = field(default_factory=dict)


class Scanner:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.top = os.path.join(root, "")  # to add to a string is quicker than to join paths
        self.ignoring: Ignoring | None = None
        self.too_large_until = 0.0
        # A folder is judged once in a task, or a change to .gitignore would seem to create or delete its files.
        self.verdicts: dict[str, LeftOut | None] = {}
        self.left_out: States = {}  # at the last look
        self.rules: dict[str, Rules] = {}  # of the folders that this look has needed them for
        self.listings = Listings(self.top)

    def forget_verdicts(self) -> None:
        self.verdicts.clear()
        self.left_out = {}

    def skip_as_in(self, states: States) -> None:
        self.verdicts |= {path: state.left_out for path, state in states.items() if state.is_folder}
        self.left_out = {path: state for path, state in states.items() if state.left_out}

    @functools.cached_property
    def holds_home(self) -> bool:
        return Path(os.path.expanduser("~")).resolve().is_relative_to(self.root)

    @functools.cached_property
    def own_data(self) -> str:
        return os.path.realpath(state_folder())

    def scan(self) -> Scan:
        """Look at the whole workspace."""
        if self.holds_home:
            raise CannotWatch("the workspace is a home folder, or holds one")
        self.refuse_if_too_large()

        # An interrupted look leaves the listings half updated, so they are kept only if it finishes.
        listings, self.listings = self.listings, Listings(self.top)
        skipped = self.walk(listings)
        self.listings = listings

        scan = Scan(listings.stamps.copy())
        for path, why in skipped.items():
            del scan.stamps[path]
            if status := status_of(self.top + path):
                scan.left_out[path] = left_out_state(self.top + path, status, why)
        self.left_out = scan.left_out
        return scan

    def refuse_if_too_large(self) -> None:
        if time.monotonic() < self.too_large_until:
            raise CannotWatch(f"the workspace has over {MOST_FILES:,} files")

    def walk(self, listings: Listings) -> dict[str, LeftOut]:
        """Update the listing of each watched folder. Returns the folders that are left out, with the reasons."""
        self.rules = {}
        pending, visited, skipped, count = [""], set(), {}, 0
        while pending:
            path = pending.pop()
            if self.top + path == self.own_data:
                continue

            try:
                listing = listings.read(path)
            except OSError as error:
                if not path:
                    raise CannotWatch(f"the workspace cannot be read ({error.strerror})") from None
                skipped[path] = LeftOut.UNREADABLE
                continue

            visited.add(path)
            count += len(listing.stamps)
            if count - len(skipped) > MOST_FILES:
                self.too_large_until = time.monotonic() + SECONDS_UNTIL_RECOUNT
                self.refuse_if_too_large()

            for folder in listing.folders:
                if why := self.verdict_on(folder):
                    skipped[folder] = why
                else:
                    pending.append(folder)

        listings.keep_only(visited)
        return skipped

    def verdict_on(self, path: str) -> LeftOut | None:
        """Why a folder is left out, or None if it is watched."""
        folder = self.top + path
        if path not in self.verdicts and (status := status_of(folder)):
            self.verdicts[path] = (
                (LeftOut.EVICTED if is_evicted(status) else None)
                or self.verdict_before_move(folder, status)
                or reason_to_skip(folder, self.rules_in(path.rpartition("/")[0]))
            )
        return self.verdicts.get(path)

    def verdict_before_move(self, folder: str, status: os.stat_result) -> LeftOut | None:
        """A folder that was left out stays so under a new name, as after `mv .git .git.old`. Undo can move it back."""
        for state in self.left_out.values():
            # A new folder can be given a deleted one's inode, so it must also have the same entries, and have some.
            if state.left_out and state.left_out is not LeftOut.CACHE and state.has_inode(status.st_ino):
                is_same = left_out_state(folder, status, state.left_out).identity == state.identity
                return state.left_out if is_same and has_more_entries(folder, 0) else None
        return None

    def rules_in(self, path: str) -> "Rules":
        """Most looks find no new folder, and so read no ignore rules."""
        from agent_extras.files.ignoring import Ignoring

        if path not in self.rules:
            if path:
                parent, _, name = path.rpartition("/")
                self.rules[path] = self.rules_in(parent).below(name, names_in(self.top + path))
            else:
                self.ignoring = self.ignoring or Ignoring(self.root)
                self.rules[path] = self.ignoring.rules_at(self.root)
        return self.rules[path]

    def scan_paths(self, paths: Iterable[str]) -> Scan:
        """Look at just these paths. One that can be reached only through a link is not there."""
        scan = Scan()
        for path in paths:
            status = status_of(self.root / path)
            if status and not is_behind_link(self.root / path):
                scan.stamps[as_on_disk(self.root, path)] = stamp_of(status)
        return scan


def names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def is_draft(path: str) -> bool:
    """A file that an edit or an undo is about to rename, perhaps on another thread."""
    return path.endswith(".tmp") and path.rpartition("/")[2].startswith(".gemloop-")


def reason_to_skip(folder: str, rules: "Rules") -> LeftOut | None:
    """Why a folder is left out, or None if it is watched. The rules are those of the folder above it."""
    name = os.path.basename(folder)
    if name == ".git":
        return LeftOut.REPOSITORY
    if name in CACHES:
        return LeftOut.CACHE
    if name == "node_modules" or is_virtual_environment(folder):
        return LeftOut.REBUILDABLE

    # In an ignored uploads/, a folder called build is ignored too, but no rule has singled it out.
    if rules.excluded or not rules.ignores(name, is_folder=True):
        return None
    if name in BUILD_OUTPUT or os.path.exists(os.path.join(folder, "CACHEDIR.TAG")):
        return LeftOut.REBUILDABLE
    return LeftOut.LARGE if has_more_entries(folder, MOST_FILES_IN_IGNORED_FOLDER) else None


def is_virtual_environment(folder: str) -> bool:
    """A folder that also holds other things does not count: some people make one among their sources."""
    if not os.path.exists(os.path.join(folder, "pyvenv.cfg")):
        return False
    with suppress(OSError):
        return {name.lower() for name in os.listdir(folder)} <= PARTS_OF_A_VIRTUAL_ENVIRONMENT
    return False


def has_more_entries(folder: str, most: int) -> bool:
    count = 0
    for _, folders, files in os.walk(folder):
        count += len(folders) + len(files)
        if count > most:
            return True
    return False
