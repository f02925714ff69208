"""One server's entry, brought from the many forms in which programs write it into ours."""

import json
from typing import Any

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

# In lower case and without separators, since programs differ in those too.
OTHER_NAMES = {field.lower(): field for field in FIELDS} | {
    "httpurl": "url",
    "serverurl": "url",
    "httpheaders": "headers",
    "environment": "env",
    "workingdirectory": "cwd",
    "transport": "type",
    "transporttype": "type",
    "tools": "includeTools",
    "enabledtools": "includeTools",
    "allowedtools": "includeTools",
    "disabledtools": "excludeTools",
    "blockedtools": "excludeTools",
}
NEED_NO_ACTION = {"name", "description", "enabled", "disabled"}

# Most programs count a timeout in milliseconds, and a few in seconds, up to an hour.
LEAST_MILLISECONDS, MOST_SECONDS = 1000, 3600


def field_of(key: str) -> str | None:
    return OTHER_NAMES.get(key.lower().replace("_", "").replace("-", ""))


def is_entry(value: object) -> bool:
    """Whether this describes one server, and is not a table of several."""
    if not isinstance(value, dict):
        return False
    return any(field_of(key) in ("command", "url") and not isinstance(value[key], dict) for key in value)


def is_switched_off(entry: Json) -> bool:
    disabled = str(entry.get("disabled")).lower() in ("true", "yes", "1")
    return disabled or str(entry.get("enabled")).lower() in ("false", "no", "0")


def read_entry(written: Json) -> tuple[Json, list[str]]:
    """The entry with only our FIELDS, and remarks on what could not be honoured. UsageError if it must not start."""
    if isinstance(command := written.get("command"), dict):  # Zed's {"path": ..., "args": ...}
        written = written | {"command" if key == "path" else key: value for key, value in command.items()}

    entry: Json = {}
    ignored = []
    for key, value in written.items():
        field = field_of(key)
        if field == "command" and isinstance(value, list) and value:
            entry["command"], *arguments = convert(key, value, list)
            entry["args"] = arguments + entry.get("args", [])
        elif field and value is not None:
            converted = convert(key, value, FIELDS[field])
            entry[field] = entry.get(field, []) + converted if FIELDS[field] is list else converted
        elif value and key not in NEED_NO_ACTION:
            ignored.append(f'"{key}"')

    if not entry.get("command") and not entry.get("url"):
        raise UsageError('It has neither "command" nor "url".')

    remarks = [f"gemloop does not use {', '.join(ignored)}."] if ignored else []
    if (timeout := entry.get("timeout", 0)) >= LEAST_MILLISECONDS:
        entry["timeout"] = timeout / 1000
        if timeout <= MOST_SECONDS:
            remarks.append(f'"timeout" is read as milliseconds. For {timeout:g} seconds, write {timeout * 1000:.0f}.')
    return entry, remarks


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
