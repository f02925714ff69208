"""Where a git repository keeps its files, found without starting git."""

import os
import stat
from pathlib import Path

CONTROL_FILE_BYTES = 1_000_000


def read_control_file(file: str | Path) -> str:
    """The text of a file such as HEAD or .gitignore, or "" if it is missing, too large, or a pipe that would block."""
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode) or status.st_size > CONTROL_FILE_BYTES:
            return ""
        return Path(file).read_bytes().decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError):
        return ""


def repository_top(folder: Path) -> Path | None:
    """The nearest folder that holds a .git, from this one upwards."""
    for candidate in (folder, *folder.parents):
        if os.path.exists(candidate / ".git"):
            return candidate
    return None


def folders_from_top(folder: Path) -> list[Path]:
    """From the repository's top down to this folder. Outside a repository, it alone."""
    top = repository_top(folder) or folder
    return [one for one in (*reversed(folder.parents), folder) if one.is_relative_to(top)]


def git_folder(top: Path) -> Path:
    """Where HEAD and the index are. In a worktree or a submodule, .git is a file that names the place."""
    pointer = read_control_file(top / ".git")
    if pointer.startswith("gitdir:"):
        return top / pointer.removeprefix("gitdir:").strip()
    return top / ".git"


def common_git_folder(top: Path) -> Path:
    """Where the files are that all worktrees of a repository share, such as info/exclude."""
    own = git_folder(top)
    return own / read_control_file(own / "commondir").strip()


def in_main_worktree(folder: Path) -> Path:
    """The same folder in the repository's main worktree, or the folder itself if it is in no linked one."""
    top = repository_top(folder)
    if not top:
        return folder

    # Anyone can write a .git file that names a repository, so the repository must name this worktree in turn.
    entry = Path(os.path.realpath(git_folder(top)))
    named = os.path.realpath(entry / read_control_file(entry / "gitdir").strip())
    if entry.parent.name != "worktrees" or Path(named) != top / ".git":
        return folder

    common = entry.parent.parent
    return (common.parent if common.name == ".git" else common) / folder.relative_to(top)
