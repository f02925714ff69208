"""What the system instruction says of the model's situation: the date, the branch, its files, and how commands run."""

import datetime
import re
from pathlib import Path

import tools
from agent_extras.files.repositories import git_folder, read_control_file, repository_top
from agent_extras.instructions.overview import overview

BRANCH_PREFIX = "ref: refs/heads/"
OLD_POWERSHELL = "This is Windows PowerShell 5.1, which has no && or ||. Write `a; if ($?) { b }`."


def briefing(root: Path) -> str:
    """For the system instruction."""
    commands = "Each command starts afresh: cd and variables do not last."
    if tools.shell_argv("", root)[0].endswith("powershell.exe"):
        commands += f" {OLD_POWERSHELL}"
    return "\n".join([situation(root), *overview(root), commands])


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
