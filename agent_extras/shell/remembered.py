"""The prefixes that a person has allowed for good in a workspace and its worktrees. They are kept outside."""

import json
import threading
from pathlib import Path

from agent import UsageError
from agent_extras.files.repositories import in_main_worktree
from agent_extras.folders import read_text, save_private, workspace_folder

VERSION = 1
Prefix = list[str]
Prefixes = list[Prefix]

changing = threading.Lock()  # Sessions in one workspace share the file


class RememberedPrefixes:
    """The file is read each time, so that what one session revokes is revoked in all."""

    def __init__(self, root: Path) -> None:
        root = Path(root).resolve()
        self.root = in_main_worktree(root)
        self.file = workspace_folder("allowed", self.root) / "prefixes.json"
        # Earlier releases kept a file for each worktree. What it holds still counts there, until it is revoked.
        self.files = dict.fromkeys([self.file, workspace_folder("allowed", root) / "prefixes.json"])

    def list(self) -> Prefixes:
        return [prefix for file in self.files for prefix in read_prefixes(file)]

    def add(self, words: Prefix) -> None:
        if not is_prefix(words):
            raise ValueError("A prefix is a list of one word or more.")
        with changing:
            if words not in self.list():
                self.save(self.file, [*read_prefixes(self.file), words])

    def remove(self, words: Prefix) -> bool:
        """False if it was not there."""
        with changing:
            holders = [file for file in self.files if words in read_prefixes(file)]
            for file in holders:
                self.save(file, [prefix for prefix in read_prefixes(file) if prefix != words])
            return bool(holders)

    def save(self, file: Path, prefixes: Prefixes) -> None:
        stored = {"version": VERSION, "workspace": str(self.root), "prefixes": prefixes}
        save_private(file, json.dumps(stored) + "\n")


def read_prefixes(file: Path) -> Prefixes:
    if not file.exists():
        return []
    try:
        stored = json.loads(read_text(file))
        version, prefixes = stored["version"], stored.get("prefixes")
    except (ValueError, TypeError, KeyError):
        version, prefixes = VERSION, None

    if version != VERSION:
        raise UsageError(f"{file} has version {version!r}, which this gemloop cannot read. Upgrade it.")
    if not isinstance(prefixes, list) or not all(map(is_prefix, prefixes)):
        raise UsageError(f"{file} is damaged. Mend it, or delete it to forget the allowed commands.")
    return prefixes


def is_prefix(words: object) -> bool:
    return isinstance(words, list) and bool(words) and all(isinstance(word, str) for word in words)
