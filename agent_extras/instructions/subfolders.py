"""The instructions of the workspace's sub-folders, which are given when the model first goes there."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from agent import ToolCall, UsageError, text_of
from agent_extras.instructions.files import within_repository
from tools import Json, Workspace

INSTALLED_PACKAGES = {"node_modules", "site-packages"}  # what their authors wrote is not the project's word

# A word of a command, such as apps/till, "my app" or my\ app. Loose on purpose: a wrong guess names no folder.
COMMAND_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\ |[^\s"'=;&|<>()`,])+""")
MOST_WORDS = 200
LONGEST_WORD = 1000


class FolderInstructions:
    """Gives each sub-folder's AGENTS.md once. Those of the root and above are in the system instruction.

    They go in a message, since the model is told that a tool's result is data, and a long result is cut.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.given: set[Path] = set()
        self.waiting: dict[Path, str] = {}  # for the next request

    def visit(self, path: str | Path, history: list[Json]) -> bool:
        """Look in the folders from the root down to this path. True if the model has yet to see one's instructions."""
        unseen = False
        for folder in self.folders_to(path):
            if folder not in self.given and folder not in self.waiting and (text := self.read(folder)):
                if is_told(text, history):  # before the conversation was resumed or compacted
                    self.given.add(folder)
                else:
                    self.waiting[folder] = text
            unseen = unseen or folder in self.waiting
        return unseen

    def visit_call(self, call: ToolCall, history: list[Json]) -> bool:
        """The same for the path that a call is given, or for all that its command names."""
        path, command = call.arguments.get("path"), call.arguments.get("command")
        paths = [Path(path)] if isinstance(path, str) else []
        paths += paths_in(command) if isinstance(command, str) else []

        unseen = [self.visit(one, history) for one in paths]
        return any(unseen)

    def take(self) -> list[str]:
        """The messages that are due, those of outer folders first."""
        texts = list(self.waiting.values())
        self.given.update(self.waiting)
        self.waiting.clear()
        return texts

    def forget(self) -> None:
        """For when the conversation may no longer hold what was given."""
        self.given.clear()
        self.waiting.clear()

    def folders_to(self, path: str | Path) -> list[Path]:
        """Those that exist below the root, on the way down to the path itself."""
        root = self.workspace.root
        try:
            place = self.workspace.resolve(str(path))
        except (OSError, ValueError):  # such as a link that is not ours to read
            return []
        if not place.is_relative_to(root):
            return []
        way = itertools.accumulate(place.parts[len(root.parts) :], Path.joinpath, initial=root)
        return list(filter(os.path.isdir, way))[1:]

    def read(self, folder: Path) -> str:
        root = self.workspace.root
        instructions = within_repository(root)
        file = instructions.file_of(folder)
        if not file or folder.name == ".claude":  # its CLAUDE.md belongs to the folder above
            return ""

        name = file.relative_to(root).as_posix()
        if INSTALLED_PACKAGES.intersection(name.split("/")):
            return ""

        try:
            instructions.add(file, f"[The project's instructions for one folder, from {name}:]")
        except UsageError:
            return f"[{name} should hold its folder's instructions, but cannot be read as text. Tell the user.]"
        return instructions.text


def paths_in(command: str) -> Iterator[Path]:
    """Each word of a command as a path, from the folder that a `cd` before it leads to."""
    current_folder = Path()
    previous_word = ""

    for quoted in COMMAND_WORD.findall(command)[:MOST_WORDS]:
        word = quoted.replace("\\ ", " ").replace('"', "").replace("'", "")
        if len(word) < LONGEST_WORD:
            yield current_folder / word
            if previous_word == "cd":
                current_folder /= word
        previous_word = word


def is_told(text: str, history: list[Json]) -> bool:
    return any(step["type"] == "user_input" and text_of([step]) == text for step in history)
