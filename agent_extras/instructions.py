"""What the model is told beyond the system instruction: the date, the branch, and the instructions of sub-folders."""

import datetime
import os
import re
from collections.abc import Iterator
from pathlib import Path

import tools
from agent import ToolCall, text_of
from agent_extras.commands import SERVER_ADVICE
from agent_extras.files.repositories import git_folder, read_control_file, repository_top
from agent_extras.files.text import decode, read_start
from tools import Json, ToolError, Workspace

FILE_NAMES = ("AGENTS.md", "GEMINI.md")
INSTALLED_PACKAGES = {"node_modules", "site-packages"}  # what their authors wrote is not the project's word

# A word of a command, such as apps/till, "my app" or my\ app. Loose on purpose: a wrong guess names no folder.
COMMAND_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\ |[^\s"'=;&|<>()`,])+""")
MOST_WORDS = 200
LONGEST_WORD = 1000
BRANCH_PREFIX = "ref: refs/heads/"

# For small local models, which need to be told to call a tool, and told last.
USE_THE_TOOLS = (
    "You have access to these files. If the task needs a tool, start with the tool call, with no text before it."
)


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
        """Below the root, down to the path itself, which need not exist."""
        root = self.workspace.root
        try:
            place = self.workspace.resolve(str(path))
        except (OSError, ValueError):  # such as a link that is not ours to read
            return []
        return [folder for folder in (*reversed(place.parents), place) if root in folder.parents]

    def read(self, folder: Path) -> str:
        file = next(filter(os.path.isfile, (folder / name for name in FILE_NAMES)), None)
        if not file or self.workspace.reach(str(file)) != "inside":  # it may be a link to a secret
            return ""

        name = file.relative_to(self.workspace.root).as_posix()
        if INSTALLED_PACKAGES.intersection(name.split("/")):
            return ""

        try:
            document = decode(read_start(file)[0])
        except (OSError, ToolError):
            document = None

        if not document:
            return f"[{name} should hold its folder's instructions, but cannot be read as text. Tell the user.]"
        if not document.plain.strip():
            return ""
        return tools.limit_result(
            f"[The project's instructions for one folder, from {name}:]\n{document.plain.strip()}"
        )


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


def briefing(root: Path) -> str:
    """For the system instruction."""
    commands = f"Each command starts afresh: cd and variables do not last. {SERVER_ADVICE}"
    return "\n".join([situation(root), commands, USE_THE_TOOLS])


def situation(root: Path) -> str:
    """Such as "Today is Monday 2027-03-01. Git branch: main". It has no time of day, which would spoil the cache."""
    today = f"Today is {datetime.date.today():%A %Y-%m-%d}."
    top = repository_top(root)
    head = read_control_file(git_folder(top) / "HEAD").strip() if top else ""

    # A branch's name holds no spaces, and ".invalid" stands where git keeps its references in tables.
    if re.fullmatch(rf"{BRANCH_PREFIX}[^\s.]\S{{0,199}}", head):
        return f"{today} Git branch: {tools.scrub(head.removeprefix(BRANCH_PREFIX))}"
    if re.fullmatch(r"[0-9a-f]{40,64}", head):
        return f"{today} Git: detached HEAD at {head[:7]}"
    return today
