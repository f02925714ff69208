"""Other agents' personal files. They were written for another provider, so they are named but never read."""

import os
from contextlib import suppress
from pathlib import Path

from agent import UsageError
from agent_extras.folders import read_text, save_private, settings_folder, state_folder

FOLDERS = (".claude", ".codex", ".gemini")  # in the home folder
INSTRUCTIONS = (".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md")
SKILLS = (".claude/skills", ".codex/skills", ".gemini/skills")
COMMANDS = (".claude/commands", ".codex/prompts", ".gemini/commands")


def is_personal(path: Path) -> bool:
    """This matters where the home folder is itself the workspace or the repository."""
    return any(path.is_relative_to(os.path.realpath(os.path.expanduser(f"~/{folder}"))) for folder in FOLDERS)


def unused_files() -> list[str]:
    """A line on each, with how to take it over. A kind of which the user has their own here is left out."""
    kinds = [
        (INSTRUCTIONS, settings_folder() / "AGENTS.md", "write the line @~/{name} in {ours}"),
        (SKILLS, Path(os.path.expanduser("~/.agents/skills")), "copy or link it to {ours}"),
        (COMMANDS, settings_folder() / "commands", "copy or link it to {ours}"),
    ]
    return [
        f"Found ~/{name}, which is not sent to the model. To use it, {advice.format(name=name, ours=ours)}"
        for names, ours, advice in kinds
        for name in names
        if os.path.exists(os.path.expanduser(f"~/{name}")) and not os.path.exists(ours)
    ]


def newly_found() -> list[str]:
    """Those lines that the user has not been shown before."""
    file = state_folder() / "other-agents.txt"
    shown = []
    with suppress(UsageError):
        shown = read_text(file).splitlines()

    if news := [line for line in unused_files() if line not in shown]:
        with suppress(OSError, UnicodeError):  # then they are shown again
            save_private(file, "\n".join([*shown, *news, ""]))
    return news
