"""Which of a workspace's files undo can cover, and which it cannot."""

import os
import re
import stat
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import tools
from agent_extras._folders import state_folder

FILE_BYTES, TOTAL_BYTES, MOST_FILES = 20_000_000, 1_000_000_000, 100_000
CACHE = re.compile(r"__pycache__|\.(pytest|mypy|ruff)_cache")  # nobody's work, so neither kept nor named


class NotCovered(Exception):
    """Undo cannot watch this workspace. The message says why."""


@dataclass
class Survey:
    found: dict[str, os.stat_result] = field(default_factory=dict)  # files, links and folders, by relative path
    ignored: set[str] = field(default_factory=set)
    repositories: list[str] = field(default_factory=list)  # each .git
    unreadable: list[str] = field(default_factory=list)

    def uncovered(self) -> list[str]:
        """What exists and would not come back, the workspace's own .git aside."""
        large = [path for path, status in self.found.items() if status.st_size > FILE_BYTES]
        return sorted({*self.ignored, *large, *self.unreadable, *self.repositories} - {".git"})

    def is_ignored(self, path: str) -> bool:
        return path in self.ignored or ("/" in path and self.is_ignored(path.rpartition("/")[0]))


def survey(root: Path, spare_git_dir: Path, watched: Container[str] = ()) -> Survey:
    """What is `watched` stays so if it becomes ignored, or a change to .gitignore would switch undo off."""
    if Path(os.path.expanduser("~")).resolve().is_relative_to(root):
        raise NotCovered("the workspace is a home folder, or holds one")
    result, total, folders, own_data = Survey(), 0, [""], str(state_folder().resolve())
    ignored: set[str] = set()
    while folders:
        prefix = folders.pop()
        try:
            entries = list(os.scandir(os.path.join(root, prefix)))
        except OSError:
            result.ignored.add(prefix.rstrip("/"))
            continue
        if not prefix or any(entry.name == ".git" for entry in entries):
            ignored |= {prefix + path for path in ignored_in(root / prefix, spare_git_dir)}
        for entry in entries:
            path = prefix + entry.name
            if entry.name == ".git":
                result.repositories.append(path)
            elif CACHE.fullmatch(entry.name) or entry.path == own_data:
                continue
            elif path in ignored and path not in watched:
                result.ignored.add(path)
            elif status := status_of(entry.path):
                result.found[path] = status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(path + "/")
                elif not status.st_mode & stat.S_IROTH and not os.access(entry.path, os.R_OK):
                    result.unreadable.append(path)
                elif status.st_size <= FILE_BYTES:
                    total += status.st_size
        if len(result.found) > MOST_FILES or total > TOTAL_BYTES:
            raise NotCovered(f"the workspace has over {MOST_FILES:,} files or {TOTAL_BYTES / 1e9:g} GB")
    return result


def status_of(path: str | Path) -> os.stat_result | None:
    """None if there is nothing, or only a pipe, socket or device."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else None


def statuses(root: Path, paths: Iterable[str]) -> dict[str, os.stat_result]:
    """Of those paths that exist. One that can be reached only through a link does not."""
    direct = (path for path in paths if os.path.realpath((root / path).parent) == str((root / path).parent))
    return {path: status for path in direct if (status := status_of(root / path))}


def ignored_in(folder: Path, spare_git_dir: Path) -> set[str]:
    """Git reads the ignore rules: in the user's repository if there is one, which knows what is tracked anyway."""
    query = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    listed = tools.git(folder, *query)
    if listed is None or listed.startswith("./"):  # no repository, or one that ignores this whole folder
        listed = tools.git(folder, f"--git-dir={spare_git_dir}", "--work-tree=.", *query)
    paths = {path.rstrip("/") for path in (listed or "").split("\0")} - {""}
    return paths - {path.rpartition("/")[0] for path in paths}  # a folder is listed too if all in it is ignored


def some_of(paths: list[str], most: int = 8) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")
