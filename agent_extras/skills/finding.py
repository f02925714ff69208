"""Where skills and commands lie, and what the model is told of them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import tools
from agent import UsageError
from agent_extras.files.repositories import folders_from_top
from agent_extras.folders import is_personal, settings_folder
from agent_extras.skills.skill import Skill, read_skill
from tools import Workspace

# In each folder from the repository's top down to the workspace. On a clash of names the later one wins.
COMMAND_FOLDERS = {".gemini/commands": ".toml", ".claude/commands": ".md"}
SKILL_FOLDERS = (".gemini/skills", ".claude/skills", ".agents/skills")

Found = Iterator[tuple[Path, str]]  # a file, and the name that its place gives it


def find_skills(workspace: Workspace, warn: Callable[[str], object], own: bool) -> dict[str, Skill]:
    """The project's skills and commands, and with `own` the user's too. On a clash of names the project's wins."""
    folders = folders_from_top(workspace.root)
    users = dict(users_files()) if own else {}
    projects = {file: name for folder in folders for file, name in projects_files(folder) if not is_personal(file)}

    skills = {}
    for file, name in (users | projects).items():
        place = Path(os.path.realpath(file))
        try:
            if file not in users and (tools.is_secret(place) or not place.is_relative_to(folders[0])):
                raise UsageError(f"{file} leads outside the workspace, or to a file that may hold secrets.")
            skill = read_skill(file, name)
        except UsageError as error:
            warn(f"A skill or command is left out: {error}")
            continue

        skills[skill.name] = skill
        # The model reads a skill's folder unasked. A link in a project must not earn that for another folder.
        is_outside = not place.is_relative_to(workspace.root)
        if file.name == "SKILL.md" and is_outside and (file in users or place == file):
            workspace.readable.append(file.parent.resolve())
    return skills


def users_files() -> Found:
    yield from commands_in(settings_folder() / "commands", ".toml")
    yield from commands_in(settings_folder() / "commands", ".md")
    yield from skills_in(Path(os.path.expanduser("~/.agents/skills")))


def projects_files(folder: Path) -> Found:
    for name, suffix in COMMAND_FOLDERS.items():
        yield from commands_in(folder / name, suffix)
    for name in SKILL_FOLDERS:
        yield from skills_in(folder / name)


def commands_in(folder: Path, suffix: str) -> Found:
    """git/commit.md is /git:commit."""
    for file in sorted(folder.rglob(f"*{suffix}")) if os.path.isdir(folder) else []:
        if not file.name.startswith("."):  # such as the ._commit.md that a Mac leaves
            yield file, ":".join(file.relative_to(folder).with_suffix("").parts)


def skills_in(folder: Path) -> Found:
    for file in sorted(folder.glob("*/SKILL.md")) if os.path.isdir(folder) else []:
        yield file, file.parent.name


def describe_skills(skills: dict[str, Skill]) -> str:
    """A paragraph for the system instruction, or "" if the model has no skill to choose."""
    lines = [f"- {skill.name} ({skill.file}): {skill.description}" for skill in skills.values() if skill.for_model]
    if not lines:
        return ""
    heading = "Skills. When one fits the task, first read its SKILL.md with read_file, and follow it:"
    return tools.scrub("\n".join([heading, *lines]))
