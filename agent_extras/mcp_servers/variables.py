"""Placeholders in a server's entry, such as ${TOKEN}, filled in from the environment less our API keys."""

import os
import re
from pathlib import Path

from agent import UsageError
from tools import KEY_NAMES, Json

# $HOME, or ${...}, which may hold further ones, as in ${DATA:-${HOME}/data}.
PLACEHOLDER = re.compile(r"\$\{(?P<braced>(?:[^{}]|\{[^{}]*\})*)\}|\$(?P<bare>[A-Za-z_]\w*)", re.ASCII)
VARIABLE = re.compile(r"(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?")  # HOME, env:HOME or PORT:-8000
EDITORS_FORMS = ("input:", "config:", "command:")  # which only VS Code can fill in


def fill_variables(entry: Json, root: Path) -> list[str]:
    """Changes the entry, and returns remarks on what is not set. Raises UsageError if the server must not start."""
    variables = Variables(root)

    for field in ("env", "headers"):
        if field in entry:
            entry[field] = {name: variables.fill(value, may_be_empty=True) for name, value in entry[field].items()}
        # Manuals often put a token in "env", and use it in "args".
        variables.values |= {name: value for name, value in entry.get("env", {}).items() if value}

    for field in ("command", "cwd", "url"):
        if field in entry:
            entry[field] = variables.fill(entry[field], may_be_empty=False)
    if "args" in entry:
        entry["args"] = [variables.fill(argument, may_be_empty=False) for argument in entry["args"]]

    return list(dict.fromkeys(variables.remarks))


class Variables:
    def __init__(self, root: Path) -> None:
        self.values = {name: value for name, value in os.environ.items() if name not in KEY_NAMES}
        self.values |= {"workspaceFolder": str(root), "userHome": os.path.expanduser("~")}
        self.remarks: list[str] = []

    def fill(self, text: str, may_be_empty: bool) -> str:
        if text == "~" or text.startswith("~/"):
            text = "${userHome}" + text[1:]
        return PLACEHOLDER.sub(lambda placeholder: self.value_of(placeholder, may_be_empty), text)

    def value_of(self, placeholder: re.Match[str], may_be_empty: bool) -> str:
        variable = VARIABLE.fullmatch(placeholder["bare"] or placeholder["braced"])
        if not variable and (placeholder["braced"] or "").startswith(EDITORS_FORMS):
            raise UsageError(f"{placeholder[0]} is not understood. Put the value in a variable, and write ${{NAME}}.")
        if not variable:  # such as ${file%.txt}, which is meant for the server's own shell
            return placeholder[0]

        name = variable["name"]
        if variable["default"] is not None:
            return self.values.get(name) or self.fill(variable["default"], may_be_empty)
        if name in self.values:
            return self.values[name]

        missing = f"{name} is never given to a server" if name in KEY_NAMES else f"{name} is not set"
        if placeholder["bare"]:  # it may be part of a password, or meant for the server's own shell
            self.remarks.append(f"the variable {missing}, so ${name} stays as it is written.")
            return placeholder[0]
        if may_be_empty:
            self.remarks.append(f"the variable {missing}, so it is left empty.")
            return ""
        raise UsageError(f"The variable {missing}.")  # left empty, ${PROJECT}/data would name another folder
