"""Which of a workspace's files undo watches, and which folders it leaves out."""

import functools
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from agent_extras.folders import state_folder
from agent_extras.undo.states import LeftOut, States, is_behind_link, is_ordinary, left_out_state, status_of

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


# Most looks find no new folder, and so need not read the ignore rules.
LazyRules = Callable[[], "Rules"]


class CannotWatch(Exception):
    """Undo cannot watch what commands do in this workspace. The message says why."""


@dataclass
class Scan:
    found: dict[str, os.stat_result] = field(default_factory=dict)  # files, links and watched folders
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

        scan = Scan()
        files: list[str] = []
        pending: list[tuple[str, LazyRules | None]] = [("", None)]

        while pending:
            path, rules_above = pending.pop()
            if self.top + path != self.own_data:
                pending += self.visit(scan, files, path, rules_above)

        # Only now, since names are much quicker to count than files are to look at.
        for path in files:
            status = status_of(self.top + path)
            if status and is_ordinary(status):
                scan.found[path] = status

        self.left_out = scan.left_out
        return scan

    def refuse_if_too_large(self) -> None:
        if time.monotonic() < self.too_large_until:
            raise CannotWatch(f"the workspace has over {MOST_FILES:,} files")

    def visit(self, scan: Scan, files: list[str], path: str, above: LazyRules | None) -> list[tuple[str, LazyRules]]:
        """Add one folder's files to `files`, and its folders to the scan. Returns those that are to be visited."""
        folder = self.top + path
        try:
            names, folder_names = list_folder(folder)
        except OSError as error:
            if not path:
                raise CannotWatch(f"the workspace cannot be read ({error.strerror})") from None
            scan.left_out[path] = left_out_state(folder, scan.found.pop(path), LeftOut.UNREADABLE)
            return []

        if len(scan.found) + len(files) + len(names) > MOST_FILES:
            self.too_large_until = time.monotonic() + SECONDS_UNTIL_RECOUNT
            self.refuse_if_too_large()

        prefix = path and path + "/"
        files += [prefix + name for name in names if name not in folder_names and not is_draft(name)]
        if not folder_names:
            return []

        @functools.cache
        def rules() -> "Rules":
            return above().below(os.path.basename(folder), names) if above else self.top_rules()

        subfolders = [prefix + name for name in sorted(folder_names)]
        return [(subfolder, rules) for subfolder in subfolders if self.add_folder(scan, subfolder, rules)]

    def add_folder(self, scan: Scan, path: str, rules_above: LazyRules) -> bool:
        """Returns whether it is watched."""
        folder = self.top + path
        status = status_of(folder)
        if not status:
            return False

        if path not in self.verdicts:
            self.verdicts[path] = self.verdict_before_move(folder, status) or reason_to_skip(folder, rules_above())
        if why := self.verdicts[path]:
            scan.left_out[path] = left_out_state(folder, status, why)
            return False

        scan.found[path] = status
        return True

    def verdict_before_move(self, folder: str, status: os.stat_result) -> LeftOut | None:
        """After `mv .git .git.old` it is still left out, and is thus known again and can be moved back."""
        for state in self.left_out.values():
            # A new folder can be given a deleted one's inode, so it must also have the same entries, and have some.
            if state.left_out and state.left_out is not LeftOut.CACHE and state.has_inode(status.st_ino):
                is_same = left_out_state(folder, status, state.left_out).identity == state.identity
                return state.left_out if is_same and has_more_entries(folder, 0) else None
        return None

    def top_rules(self) -> "Rules":
        from agent_extras.files.ignoring import Ignoring

        self.ignoring = self.ignoring or Ignoring(self.root)
        return self.ignoring.rules_at(self.root)

    def scan_paths(self, paths: Iterable[str]) -> Scan:
        """Look at just these paths. One that can be reached only through a link is not there."""
        scan = Scan()
        for path in paths:
            status = status_of(self.root / path)
            if status and is_ordinary(status) and not is_behind_link(self.root / path):
                scan.found[path] = status
        return scan


def list_folder(folder: str) -> tuple[list[str], set[str]]:
    """All its names, and those of folders."""
    # After `chmod 644 folder` the names can be listed, but not looked at. The dot makes that fail here.
    with os.scandir(os.path.join(folder, os.curdir)) as listing:
        entries = list(listing)
    return [entry.name for entry in entries], {entry.name for entry in entries if entry.is_dir(follow_symlinks=False)}


def is_draft(name: str) -> bool:
    """A file that an edit or an undo is about to rename, perhaps on another thread."""
    return name.startswith(".gemloop-") and name.endswith(".tmp")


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
    """And nothing else: some people make one in the folder that holds their sources."""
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
