"""A short view of the workspace, which saves the model its first step, and keeps it from reverting the user's work."""

import json
import os
import re
from pathlib import Path

from agent_extras.files.repositories import repository_top
from agent_extras.programs import git

LONGEST_LIST = 100  # bytes; every request pays for it
GIT_SECONDS = 1  # a slow repository must not hold up the start
RUNS_A_PROGRAM = re.compile(r"^(local|worktree)\t(filter\.|.*(promisor|partialclone))", re.MULTILINE)


def overview(root: Path) -> list[str]:
    lines = []
    if names := top_entries(root):
        lines.append(f"Top of the workspace: {as_list(names)}")
    if paths := uncommitted(root):
        lines.append(f"Earlier uncommitted work, not yours to revert unasked: {as_list(paths)}")
    return lines


def top_entries(root: Path) -> list[str]:
    """Names with a dot come last, as the list may be cut."""
    try:
        with os.scandir(root) as entries:
            names = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
    except OSError:
        return []
    return sorted(set(names) - {".git/"}, key=lambda name: (name.startswith("."), name))


def uncommitted(root: Path) -> list[str]:
    """Changed files, and then new ones. This runs unasked, so it skips a repository whose config names a program."""
    top = repository_top(root)
    settings = git(root, "config", "--list", "--show-scope", "--name-only", timeout=GIT_SECONDS) if top else None
    if not top or settings is None or RUNS_A_PROGRAM.search(settings):
        return []

    options = ["--porcelain", "-z", "--no-renames", "--ignore-submodules=all"]
    entries = (git(root, "status", *options, "--", ".", timeout=GIT_SECONDS) or "").split("\0")
    way_to_root = "".join(f"{name}/" for name in root.relative_to(top).parts)
    return [entry[3:].removeprefix(way_to_root) or "./" for entry in entries if entry]


def as_list(names: list[str]) -> str:
    """A name that is not plain is quoted, so that it cannot pass for an instruction."""
    shown: list[str] = []
    for name in names:
        text = name if re.fullmatch(r"[\w./@+-]+", name) else json.dumps(name, ensure_ascii=False)
        if len(json.dumps(" ".join([*shown, text]))) > LONGEST_LIST:
            return " ".join([*shown, f"(and {len(names) - len(shown):,} more)"])
        shown.append(text)
    return " ".join(shown)
