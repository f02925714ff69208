"""One skill or command: a SKILL.md, a Markdown file as Claude Code has them, or a TOML file as gemini-cli has."""

import re
from dataclasses import dataclass
from pathlib import Path

from agent import UsageError
from agent_extras.folders import read_text, read_toml
from agent_extras.skills.templates import MARKDOWN_SNIPPET, TOML_SNIPPET, Placeholders, Prompt

NAME_LENGTH, DESCRIPTION_LENGTH = 64, 1024  # the limits of the skills convention

# ---, lines of YAML, --- again, and the instructions.
SKILL_FILE = re.compile(r"\s*---[ \t]*\n(?P<front_matter>(?:.*?\n)??)---[ \t]*(?:\n|\Z)(?P<body>.*)", re.DOTALL)

# "description: Fill forms." with any indented or blank lines that follow it.
FIELD = re.compile(r"^(?P<name>[\w-]+)[ \t]*:(?P<value>.*\n(?:(?:[ \t].*)?\n)*)", re.MULTILINE)


@dataclass
class Skill:
    name: str
    description: str
    file: Path  # with links resolved
    for_model: bool  # otherwise only a person can call it
    hint: str  # at its arguments

    def prompt(self, words: str) -> Prompt:
        """What `/its-name words` sends. The file is read anew."""
        if self.file.is_symlink() or self.file.parent.resolve() != self.file.parent:
            raise UsageError(f"{self.file} has become a link since it was found, so it is not read.")
        fields, template = read_file(self.file)

        if self.file.suffix == ".toml":
            placeholders = Placeholders(words, "{{args}}")
            prompt = placeholders.fill(template, TOML_SNIPPET)
        else:
            placeholders = Placeholders(words, "$ARGUMENTS")
            placeholders.values["${CLAUDE_SKILL_DIR}"] = str(self.file.parent)
            # The skills convention has no $1, so there it is part of a script, unless the skill names arguments.
            if self.file.parent.parts[-3:-1] != (".agents", "skills") or fields.keys() & {"argument-hint", "arguments"}:
                placeholders.add_positions(template, re.findall(r"\w+", fields.get("arguments", "")))
            prompt = placeholders.fill(template, MARKDOWN_SNIPPET)

        if self.file.name == "SKILL.md":
            heading = f"Follow the skill {self.name}. Its other files are in {self.file.parent}."
            prompt.text = f"{heading}\n\n<skill>\n{prompt.text}\n</skill>"
        if words and not re.search(rf"{re.escape(placeholders.for_all)}(?!\[\d)", template):  # so that none is lost
            prompt.text += f"\n\n{words}"
        prompt.text = prompt.text.strip()  # as a front end does, whose task must still be known for this one
        return prompt


def read_skill(file: Path, name: str) -> Skill:
    """`name` is the one that its place gives it."""
    fields, template = read_file(file)
    is_skill = file.name == "SKILL.md"
    if is_skill and ".agents" in file.parts[-4:] and not fields.get("description"):  # Claude Code asks for none
        raise UsageError(f"{file} does not begin with a name and a description between two --- lines.")
    if not template and not is_skill:
        raise UsageError(f"{file} has no prompt.")

    name = (fields.get("name") if is_skill else "") or name
    is_kept_from_model = fields.get("disable-model-invocation", "").lower() in ("true", "yes", "on")
    return Skill(
        name="-".join(name.split())[:NAME_LENGTH],
        description=(fields.get("description") or template.partition("\n")[0].strip("# "))[:DESCRIPTION_LENGTH],
        file=file.resolve(),
        for_model=is_skill and not is_kept_from_model,
        hint=fields.get("argument-hint") or "[words]",
    )


def read_file(file: Path) -> tuple[dict[str, str], str]:
    """Its fields and its template."""
    if file.resolve().suffix == ".toml":
        fields = {name: value for name, value in read_toml(file).items() if isinstance(value, str)}
        return fields, fields.get("prompt", "").strip()

    text = read_text(file)
    parts = SKILL_FILE.fullmatch(text)
    return (read_fields(parts["front_matter"]), parts["body"].strip()) if parts else ({}, text.strip())


def read_fields(front_matter: str) -> dict[str, str]:
    """The fields that are text or lists, each on one line."""
    fields = parse_yaml(front_matter)
    if not fields:
        # Many skills hold an unquoted colon, which is not YAML. Such a field is taken as it stands.
        for field in FIELD.finditer(front_matter):
            fields |= parse_yaml(field[0]) or {field["name"]: field["value"]}

    texts = {}
    for name, value in fields.items():
        if isinstance(value, list):  # such as argument-hint: [message]
            value = " ".join(f"[{item}]" for item in value if isinstance(item, str))
        if isinstance(value, str):
            texts[name] = " ".join(value.split())
    return texts


def parse_yaml(text: str) -> dict[str, object]:
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader)  # it builds only text, lists and dicts, so "name: 1.10" stays text
    except (yaml.YAMLError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
