"""What the model is told beyond the system instruction: the date, the branch, and the instructions of sub-folders."""

import datetime
import os
import re
from pathlib import Path

import tools
from agent_extras.commands import SERVER_ADVICE
from agent_extras.files.repositories import git_folder, read_control_file, repository_top
from agent_extras.files.text import decode, read_start
from tools import ToolError, Workspace

FILE_NAMES = ("AGENTS.md", "GEMINI.md")

# A word of a command, such as apps/till, "my app" or my\ app. Loose on purpose: a wrong guess names no folder.
COMMAND_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\ |[^\s"'=;&|<>()`,])+""")
MOST_WORDS = 200
BRANCH_PREFIX = "ref: refs/heads/"


class FolderInstructions:
    """Gives each sub-folder's AGENTS.md once. Those of the root and above are in the system instruction."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.given: set[Path] = set()

    def for_path(self, path: Path) -> str:
        """Those not given yet, of the folders from the root down to this path, which need not exist."""
        root = self.workspace.root
        try:
            place = Path(os.path.realpath(root / path))
        except (OSError, ValueError):  # such as a link that is not ours to read
            return ""
        if not place.is_relative_to(root):
            return ""

        texts = []
        folder = root
        for name in place.relative_to(root).parts:
            folder /= name
            if folder not in self.given and (text := self.read(folder)):
                self.given.add(folder)
                texts.append(text)
        return "\n\n".join(texts)

    def for_command(self, command: str) -> str:
        """Those of the folders that a command names, alone or within a path."""
        texts = []
        current_folder = self.workspace.root
        previous_word = ""

        for quoted in COMMAND_WORD.findall(command.replace("\0", ""))[:MOST_WORDS]:
            word = quoted.replace("\\ ", " ").replace('"', "").replace("'", "")
            if len(word) < 1000:
                texts.append(self.for_path(current_folder / word))
            if previous_word == "cd":
                current_folder /= word
            previous_word = word
        return "\n\n".join(filter(None, texts))

    def forget(self) -> None:
        """For when the conversation no longer holds what was given."""
        self.given.clear()

    def read(self, folder: Path) -> str:
        file = next(filter(os.path.isfile, (folder / name for name in FILE_NAMES)), None)
        if not file or self.workspace.reach(str(file)) != "inside":  # it may be a link to a secret
            return ""

        name = file.relative_to(self.workspace.root).as_posix()
        try:
            document = decode(read_start(file)[0])
        except (OSError, ToolError):
            document = None

        if not document:
            return f"{name} should hold this folder's instructions, but cannot be read as text. Tell the user."
        if not document.plain.strip():
            return ""
        return f"The project's instructions for this folder, from {name}:\n{tools.limit_result(document.plain.strip())}"


def briefing(root: Path) -> str:
    """For the system instruction."""
    return f"{situation(root)}\nEach command starts afresh: cd and variables do not last. {SERVER_ADVICE}"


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
