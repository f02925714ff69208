"""Skills: folders with a SKILL.md. The model is told their names and purposes, and reads one when it needs it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tools
from agent import UsageError
from agent_extras.folders import read_text
from tools import Workspace

NAME_LENGTH, DESCRIPTION_LENGTH = 64, 1024  # the limits of the skills convention

# ---, lines of YAML, --- again, and the instructions.
SKILL_FILE = re.compile(r"\s*---[ \t]*\n(?P<front_matter>.*?\n)---[ \t]*(?:\n|\Z)(?P<body>.*)", re.DOTALL)

# "description: Fill forms." with any indented or blank lines that follow it.
FIELD = re.compile(r"^(?P<name>[\w-]+)[ \t]*:(?P<value>.*\n(?:(?:[ \t].*)?\n)*)", re.MULTILINE)


@dataclass
class Skill:
    name: str
    description: str
    file: Path  # with links resolved
    for_model: bool  # otherwise only a person can call it

    def task(self, words: str) -> str:
        """The message that `/its-name words` sends."""
        if self.file.is_symlink() or self.file.parent.resolve() != self.file.parent:
            raise UsageError(f"{self.file} has become a link since it was found, so it is not read.")

        text = read_text(self.file)
        parts = SKILL_FILE.fullmatch(text)
        instructions = (parts["body"] if parts else text).strip()

        heading = f"Follow the skill {self.name}. Its other files are in {self.file.parent}."
        message = f"{heading}\n\n<skill>\n{instructions.replace('$ARGUMENTS', words)}\n</skill>"
        return f"{message}\n\n{words}" if words and "$ARGUMENTS" not in instructions else message


def find_skills(workspace: Workspace, warn: Callable[[str], object], own: bool) -> dict[str, Skill]:
    """The workspace's skills, and with `own` the home folder's too. On a clash of names the workspace's wins."""
    home = Path(os.path.expanduser("~"))
    skills = {}
    for base in dict.fromkeys([home, workspace.root] if own else [workspace.root]):
        for file in sorted(base.glob(".agents/skills/*/SKILL.md")):
            if own and base == home:  # a workspace's skills need no grant, and a link in one must not earn it any
                workspace.readable.append(file.parent.resolve())

            try:
                if workspace.reach(str(file)) != "inside":
                    raise UsageError(f"{file} leads outside the workspace, or to a file that may hold secrets.")
                skill = read_skill(file)
            except UsageError as error:
                warn(f"A skill is left out: {error}")
            else:
                skills[skill.name] = skill
    return skills


def describe_skills(skills: dict[str, Skill]) -> str:
    """A paragraph for the system instruction, or "" if the model has no skill to choose."""
    lines = [f"- {skill.name} ({skill.file}): {skill.description}" for skill in skills.values() if skill.for_model]
    if not lines:
        return ""
    heading = "Skills. When one fits the task, first read its SKILL.md with read_file, and follow it:"
    return tools.scrub("\n".join([heading, *lines]))


def read_skill(file: Path) -> Skill:
    parts = SKILL_FILE.fullmatch(read_text(file))
    if not parts:
        raise UsageError(f"{file} does not begin with a name and a description between two --- lines.")

    fields = read_fields(parts["front_matter"])
    if not fields.get("description"):
        raise UsageError(f"{file} has no description between its --- lines.")

    name = fields.get("name") or file.parent.name
    return Skill(
        name="-".join(name.split())[:NAME_LENGTH],
        description=fields["description"][:DESCRIPTION_LENGTH],
        file=file.resolve(),
        for_model=fields.get("disable-model-invocation", "").lower() not in ("true", "yes", "on"),
    )


def read_fields(front_matter: str) -> dict[str, str]:
    """The fields that are text, each on one line."""
    fields = parse_yaml(front_matter)
    if not fields:
        # Many skills hold an unquoted colon, which is not YAML. Such a field is taken as it stands.
        for field in FIELD.finditer(front_matter):
            fields |= parse_yaml(field[0]) or {field["name"]: field["value"]}

    return {name: " ".join(value.split()) for name, value in fields.items() if isinstance(value, str)}


def parse_yaml(text: str) -> dict[str, object]:
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader)  # it builds only text, lists and dicts, so "name: 1.10" stays text
    except (yaml.YAMLError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
