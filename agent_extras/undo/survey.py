"""Which of a workspace's files undo watches, and which folders it leaves out."""

import functools
import os
import stat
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
SECONDS_UNTIL_RECOUNT = 600  # to find that a workspace is too large takes a second, so that is remembered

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
class Survey:
    found: dict[str, os.stat_result] = field(default_factory=dict)  # files, links and watched folders
    left_out: States = field(default_factory=dict)


class Surveyor:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.ignoring: Ignoring | None = None
        self.too_large_until = 0.0
        # A folder is judged once in a task, or a change to .gitignore would seem to create or delete its files.
        self.verdicts: dict[str, LeftOut | None] = {}
        self.left_out: States = {}  # at the last look

    def forget_verdicts(self) -> None:
        self.verdicts.clear()
        self.left_out = {}

    def judge_as_in(self, states: States) -> None:
        self.verdicts |= {path: state.left_out for path, state in states.items() if state.is_folder}
        self.left_out = {path: state for path, state in states.items() if state.left_out}

    @functools.cached_property
    def holds_home(self) -> bool:
        return Path(os.path.expanduser("~")).resolve().is_relative_to(self.root)

    @functools.cached_property
    def own_data(self) -> str:
        return os.path.realpath(state_folder())

    def survey(self) -> Survey:
        """Look at the whole workspace."""
        if self.holds_home:
            raise CannotWatch("the workspace is a home folder, or holds one")
        self.refuse_if_too_large()

        survey = Survey()
        pending: list[tuple[str, LazyRules | None]] = [("", None)]

        while pending:
            path, rules_above = pending.pop()
            folder = os.path.join(self.root, path)
            if folder != self.own_data:
                pending += self.visit(survey, folder, path, rules_above)

        self.left_out = survey.left_out
        return survey

    def refuse_if_too_large(self) -> None:
        if time.monotonic() < self.too_large_until:
            raise CannotWatch(f"the workspace has over {MOST_FILES:,} files")

    def visit(self, survey: Survey, folder: str, path: str, above: LazyRules | None) -> list[tuple[str, LazyRules]]:
        """Add one folder's entries to the survey. Returns the folders in it that are to be visited."""
        try:
            names = os.listdir(folder)
        except OSError as error:
            if not path:
                raise CannotWatch(f"the workspace cannot be read ({error.strerror})") from None
            survey.left_out[path] = left_out_state(folder, survey.found.pop(path), LeftOut.UNREADABLE)
            return []

        if len(survey.found) + len(names) > MOST_FILES:
            self.too_large_until = time.monotonic() + SECONDS_UNTIL_RECOUNT
            self.refuse_if_too_large()

        @functools.cache
        def rules() -> "Rules":
            return above().below(os.path.basename(folder), names) if above else self.top_rules()

        prefix = path and path + "/"
        full_prefix = os.path.join(folder, "")
        subfolders: list[tuple[str, LazyRules]] = []

        for name in names:
            status = status_of(full_prefix + name)
            if not status or not is_ordinary(status) or is_draft(name):
                continue

            if stat.S_ISDIR(status.st_mode):
                if prefix + name not in self.verdicts:
                    earlier = self.verdict_before_move(full_prefix + name, status)
                    self.verdicts[prefix + name] = earlier or judge(full_prefix + name, rules())
                if why := self.verdicts[prefix + name]:
                    survey.left_out[prefix + name] = left_out_state(full_prefix + name, status, why)
                    continue
                subfolders.append((prefix + name, rules))

            survey.found[prefix + name] = status

        return subfolders

    def verdict_before_move(self, folder: str, status: os.stat_result) -> LeftOut | None:
        """After `mv .git .git.old` it is still left out, and is thus known again and can be moved back."""
        for state in self.left_out.values():
            # A new folder can be given a deleted one's inode, so it must also have the same entries, and have some.
            if state.left_out and state.left_out is not LeftOut.CACHE and state.has_inode(status.st_ino):
                is_same = left_out_state(folder, status, state.left_out) == state
                return state.left_out if is_same and has_more_entries(folder, 0) else None
        return None

    def top_rules(self) -> "Rules":
        from agent_extras.files.ignoring import Ignoring

        self.ignoring = self.ignoring or Ignoring(self.root)
        return self.ignoring.rules_at(self.root)

    def survey_paths(self, paths: Iterable[str]) -> Survey:
        """Look at just these paths. One that can be reached only through a link is not there."""
        survey = Survey()
        for path in paths:
            status = status_of(self.root / path)
            if status and is_ordinary(status) and not is_behind_link(self.root / path):
                survey.found[path] = status
        return survey


def is_draft(name: str) -> bool:
    """A file that an edit or an undo is about to rename, perhaps on another thread."""
    return name.startswith(".gemloop-") and name.endswith(".tmp")


def judge(folder: str, rules: "Rules") -> LeftOut | None:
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
