"""The prefixes that a person has allowed for good in one workspace. They are kept outside it."""

import json
import threading
from pathlib import Path

from agent import UsageError
from agent_extras.folders import read_text, save_private, workspace_folder

VERSION = 1
Prefix = list[str]
Prefixes = list[Prefix]

changing = threading.Lock()  # Sessions in one workspace share the file


class RememberedPrefixes:
    """The file is read each time, so that what one session revokes is revoked in all."""

    def __init__(self, root: Path) -> None:
        self.root = Path(root).resolve()
        self.file = workspace_folder("allowed", self.root) / "prefixes.json"

    def list(self) -> Prefixes:
        if not self.file.exists():
            return []
        try:
            stored = json.loads(read_text(self.file))
            version, prefixes = stored["version"], stored.get("prefixes")
        except (ValueError, TypeError, KeyError):
            version, prefixes = VERSION, None

        if version != VERSION:
            raise UsageError(f"{self.file} has version {version!r}, which this gemloop cannot read. Upgrade it.")
        if not isinstance(prefixes, list) or not all(map(is_prefix, prefixes)):
            raise UsageError(f"{self.file} is damaged. Mend it, or delete it to forget the allowed commands.")
        return prefixes

    def add(self, words: Prefix) -> None:
        if not is_prefix(words):
            raise ValueError("A prefix is a list of one word or more.")
        with changing:
            prefixes = self.list()
            if words not in prefixes:
                self.save([*prefixes, words])

    def remove(self, words: Prefix) -> bool:
        """False if it was not there."""
        with changing:
            prefixes = self.list()
            if words in prefixes:
                self.save([prefix for prefix in prefixes if prefix != words])
            return words in prefixes

    def save(self, prefixes: Prefixes) -> None:
        stored = {"version": VERSION, "workspace": str(self.root), "prefixes": prefixes}
        save_private(self.file, json.dumps(stored) + "\n")


def is_prefix(words: object) -> bool:
    return isinstance(words, list) and bool(words) and all(isinstance(word, str) for word in words)
