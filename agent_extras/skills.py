"""Skills: folders with a SKILL.md. The model is told their names and purposes, and reads one when it needs it."""

import os
import re
from pathlib import Path

import tools
from agent import App, UsageError
from agent_extras._folders import read_text


def attach(app: App) -> None:
    workspace, home = app.agent.workspace, Path(os.path.expanduser("~"))
    skills = {}
    for base in dict.fromkeys([home, workspace.root]):  # on a clash of names the workspace's wins
        for file in sorted(base.glob(".agents/skills/*/SKILL.md")):
            if base == home:  # a workspace's own need no grant, and a link in one must not earn it any
                workspace.readable.append(file.parent.resolve())
            try:
                if reason := workspace.why_private(str(file)):
                    raise UsageError(f"{file} leads to a place that {reason}.")
                text = read_text(file)
                if not (description := front_matter(text, "description")):
                    raise UsageError(f"{file} has no description between its --- lines.")
            except UsageError as error:
                app.terminal.say(f"A skill is left out: {error}", "yellow")
                continue
            name = front_matter(text, "name")[:64] or file.parent.name
            skills[name] = f"- {name} ({file}): {description[:1024]}"
    if skills:
        heading = "Skills. When one fits the task, first read its SKILL.md with read_file, and follow it:"
        app.agent.system += tools.scrub("\n".join(["\n", heading, *skills.values()]))


def front_matter(text: str, key: str) -> str:
    """One text field. Skills often hold an unquoted colon, for which a YAML parser would reject the whole file."""
    block = re.match(r"(?s)\s*---[ \t]*\n(.*?\n)---", text)
    field = block and re.search(rf"(?m)^{key}[ \t]*:[ \t]*(?:[>|][-+]?)?(.*\n(?:(?:[ \t].*)?\n)*)", block[1])
    value = " ".join(field[1].split()) if field else ""
    return value[1:-1] if re.fullmatch(r"""(["']).*\1""", value) else value
