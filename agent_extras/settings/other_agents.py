"""Other agents' personal files. They were written for another provider, so they are named but never read."""

import os
from contextlib import suppress
from pathlib import Path

from agent import UsageError
from agent_extras.folders import read_text, save_private, settings_folder, state_folder

# In the home folder.
INSTRUCTIONS = (".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md")
SKILLS = (".claude/skills", ".codex/skills", ".gemini/skills")
COMMANDS = (".claude/commands", ".codex/prompts", ".gemini/commands")


def unused_files(root: Path) -> list[str]:
    """A line on each, with how to take it over, unless that is done."""
    kinds = [
        (INSTRUCTIONS, settings_folder() / "AGENTS.md", "write the line @~/{name} in {ours}"),
        (SKILLS, Path(os.path.expanduser("~/.agents/skills")), "copy or link it to {ours}"),
        (COMMANDS, settings_folder() / "commands", "copy or link it to {ours}"),
    ]
    lines = [
        f"Found ~/{name}, which is not sent to the model. To use it, {advice.format(name=name, ours=ours)}"
        for names, ours, advice in kinds
        for name in names
        if os.path.exists(os.path.expanduser(f"~/{name}")) and not is_taken_over(f"~/{name}", ours)
    ]
    if os.path.exists(local := root / "CLAUDE.local.md"):
        lines.append(f"Found {local}, which is sent to the model only if the project's instructions import it.")
    return lines


def is_taken_over(theirs: str, ours: Path) -> bool:
    """By a link or an import."""
    if os.path.realpath(os.path.expanduser(theirs)) == os.path.realpath(ours):
        return True
    with suppress(UsageError):
        return f"@{theirs}" in read_text(ours)
    return False


def newly_found(root: Path) -> list[str]:
    """Those lines that the user has not been shown before."""
    file = state_folder() / "other-agents.txt"
    shown = []
    with suppress(UsageError):
        shown = read_text(file).splitlines()

    if news := [line for line in unused_files(root) if line not in shown]:
        with suppress(OSError, UnicodeError):  # then they are shown again
            save_private(file, "\n".join([*shown, *news, ""]))
    return news
