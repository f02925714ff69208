"""Gathers what was observed during a task, and gives it as fields of the result."""

import os
import threading
import time
from pathlib import Path

from agent_extras.commands.hidden_failures import PASSED, Finding
from agent_extras.files.versions import version_of
from agent_extras.undo import TaskChanges
from tools import Json


class Receipt:
    """One for each task. It can be used from several threads."""

    def __init__(self) -> None:
        self.mutex = threading.Lock()
        self.runs: dict[str, Json] = {}  # each command's last, in the order of those last runs
        self.failed_commands: list[str] = []
        self.failed_edits: dict[str, tuple[Path, object]] = {}  # by path, the file and its version at that time
        self.last_command = 0.0
        self.spent = 0.0
        self.price_is_known = True

    def add_command(
        self, command: str, exit_code: int | None, finding: Finding = PASSED, by_model: bool = True
    ) -> None:
        """Once the command has ended and undo has recorded it. None means that it timed out."""
        with self.mutex:
            self.runs.pop(command, None)
            self.runs[command] = {"command": command, "exit_code": exit_code} | doubts(exit_code, finding)
            self.last_command = time.monotonic()
            if by_model and exit_code != 0:
                self.failed_commands.append(command)

    def add_failed_edit(self, path: str, file: Path) -> None:
        with self.mutex:
            self.failed_edits[os.path.normpath(path)] = file, version_of(file)

    def add_edit(self, path: str) -> None:
        """An edit that worked, and so makes up for an earlier failure on that file."""
        with self.mutex:
            self.failed_edits.pop(os.path.normpath(path), None)

    def add_cost(self, usd: float | None) -> None:
        """None stands for a request whose price is unknown, which makes the sum unknown."""
        with self.mutex:
            self.price_is_known &= usd is not None
            self.spent += usd or 0.0

    @property
    def cost(self) -> float | None:
        return round(self.spent, 8) if self.price_is_known else None

    def fields(self, changes: TaskChanges | None) -> Json:
        """Without `changes`, nothing is said about files."""
        with self.mutex:
            # A script may have done what an edit could not, as for an Office file.
            unchanged = [path for path, (file, version) in self.failed_edits.items() if version_of(file) == version]
            fields: Json = {
                "commands": list(self.runs.values()),
                "failed_commands": list(self.failed_commands),
                "failed_edits": sorted(unchanged),
                "cost_usd": self.cost,
            }
            if changes is None:
                return fields

            changed_later = bool(self.runs and changes.changes) and changes.last_change > self.last_command
            return file_fields(changes) | {"changed_after_last_command": changed_later} | fields


def doubts(exit_code: int | None, finding: Finding) -> Json:
    """Further fields, where an exit code of 0 does not show that the work passed."""
    if exit_code != 0 or finding.passed:
        return {}
    return {"outcome": "failed", "cause": finding.failed_part} if finding.is_failure else {"outcome": "unknown"}


def file_fields(changes: TaskChanges) -> Json:
    return {
        "changed_files": changes.files,
        "changed_lines": {path: list(counts) for path, counts in changes.counts.items()},
        "changes_known": changes.known,
        "deleted": changes.paths("deleted"),
        "moved": {change.path: change.old_path for change in changes.changes if change.old_path},
        "edited": changes.paths("edited"),
        "created": changes.paths("created"),
        "not_undoable": [change.path for change in changes.changes if not change.covered],
        "changed_outside": changes.outside,
        "changed_between_calls": changes.meanwhile,
        "overlapped": changes.overlapped,
        "unwatched": changes.unwatched,
        "changes_unknown_because": changes.unknown,
    }
