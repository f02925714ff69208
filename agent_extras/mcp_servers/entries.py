"""One server's entry, brought from the many forms in which programs write it into ours, with variables filled in."""

import json
import os
import re
from pathlib import Path
from typing import Any

import tools
from agent import UsageError
from tools import Json

# Each field of ours, and its type.
FIELDS: dict[str, type] = {
    "command": str,
    "args": list,
    "env": dict,
    "cwd": str,
    "url": str,
    "headers": dict,
    "type": str,
    "timeout": float,
    "includeTools": list,
    "excludeTools": list,
}
TYPE_WORDS = {str: "text", list: "a list of texts", dict: "a table of texts", float: "a number above 0"}

OTHER_NAMES = {
    "httpUrl": "url",
    "serverUrl": "url",
    "environment": "env",
    "working_directory": "cwd",
    "transport": "type",
    "transportType": "type",
    "tools": "includeTools",
    "enabled_tools": "includeTools",
    "disabled_tools": "excludeTools",
    "disabledTools": "excludeTools",
}
NEED_NO_ACTION = {"name", "description", "enabled", "disabled"}

PLACEHOLDER = re.compile(r"\$\{(?P<braced>[^}]*)\}|\$(?P<bare>[A-Za-z_]\w*)", re.ASCII)  # ${...} or $HOME
VARIABLE = re.compile(r"(?:env:)?(?P<name>\w+)(?::-(?P<default>.*))?")  # HOME, env:HOME or PORT:-8000


def is_entry(value: object) -> bool:
    """Whether this describes one server, and is not a table of several."""
    if not isinstance(value, dict):
        return False
    return any(OTHER_NAMES.get(key, key) in ("command", "url") and not isinstance(value[key], dict) for key in value)


def is_switched_off(entry: Json) -> bool:
    disabled = str(entry.get("disabled")).lower() in ("true", "yes", "1")
    return disabled or str(entry.get("enabled")).lower() in ("false", "no", "0")


def prepare_entry(written: Json, root: Path) -> tuple[Json, list[str]]:
    """The entry with only our FIELDS, and remarks on what could not be honoured. UsageError if it must not start."""
    entry: Json = {}
    ignored = []
    for key, value in written.items():
        field = OTHER_NAMES.get(key, key)
        if field == "command" and isinstance(value, list) and value:
            entry["command"], *entry["args"] = convert(key, value, list)
        elif field in FIELDS and value is not None:
            converted = convert(key, value, FIELDS[field])
            entry[field] = entry.get(field, []) + converted if FIELDS[field] is list else converted
        elif value and key not in NEED_NO_ACTION:
            ignored.append(f'"{key}"')

    if not entry.get("command") and not entry.get("url"):
        raise UsageError('It has neither "command" nor "url".')
    if entry.get("timeout", 0) >= 1000:  # most programs count milliseconds here, and a few seconds
        entry["timeout"] /= 1000

    variables = Variables(root)
    variables.fill_entry(entry)
    remarks = [f"gemloop does not use {', '.join(ignored)}."] if ignored else []
    return entry, remarks + variables.remarks


def convert(key: str, value: object, kind: type) -> Any:
    """A field's value as the type that it should have. A port or a switch may be written without quotes."""
    problem = UsageError(f'"{key}" must be {TYPE_WORDS[kind]}.')

    def text(item: object) -> str:
        if item is None or isinstance(item, list | dict):
            raise problem
        return item if isinstance(item, str) else json.dumps(item)

    if kind is list:
        return [text(item) for item in (value if isinstance(value, list) else [value])]
    if kind is dict and isinstance(value, dict):
        return {name: text(item) for name, item in value.items() if item is not None}
    if kind is str:
        return text(value)
    if kind is float and text(value).replace(".", "", 1).isdecimal() and float(text(value)) > 0:
        return float(text(value))
    raise problem


class Variables:
    """Fills in placeholders from the environment, which for servers holds none of our API keys."""

    def __init__(self, root: Path) -> None:
        editors = {"workspaceFolder": str(root), "userHome": os.path.expanduser("~")}
        self.values = tools.command_environment() | editors
        self.remarks: list[str] = []

    def fill_entry(self, entry: Json) -> None:
        for field in entry.keys() & {"command", "cwd", "url"}:
            entry[field] = self.fill(entry[field], may_be_empty=False)
        if "args" in entry:
            entry["args"] = [self.fill(argument, may_be_empty=False) for argument in entry["args"]]
        for field in entry.keys() & {"env", "headers"}:
            entry[field] = {name: self.fill(value, may_be_empty=True) for name, value in entry[field].items()}

    def fill(self, text: str, may_be_empty: bool) -> str:
        if text == "~" or text.startswith("~/"):
            text = "${userHome}" + text[1:]
        return PLACEHOLDER.sub(lambda placeholder: self.value_of(placeholder, may_be_empty), text)

    def value_of(self, placeholder: re.Match[str], may_be_empty: bool) -> str:
        variable = VARIABLE.fullmatch(placeholder["bare"] or placeholder["braced"])
        if not variable:
            raise UsageError(f"{placeholder[0]} is not understood. Put the value in a variable, and write ${{NAME}}.")

        name = variable["name"]
        if variable["default"] is not None:
            return self.values.get(name) or variable["default"]
        if name in self.values:
            return self.values[name]

        missing = f"{name} is never given to a server" if name in tools.KEY_NAMES else f"{name} is not set"
        if placeholder["bare"]:  # it may be part of a password, or meant for the server's own shell
            self.remarks.append(f"the variable {missing}, so ${name} stays as it is written.")
            return placeholder[0]
        if may_be_empty:
            self.remarks.append(f"the variable {missing}, so it is left empty.")
            return ""
        raise UsageError(f"The variable {missing}.")  # left empty, ${PROJECT}/data would name another folder
