"""A call's arguments are checked against the tool's schema, forgiving what is clear."""

import json
from contextlib import suppress
from typing import Any

from tools import JSON_TYPES, Json, ToolError


def conform(value: Any, schema: Json, name: str) -> Any:
    """The value as the schema wants it: "5" and 5.0 stand for 5, and null for an argument that is not given."""
    if "anyOf" in schema:
        return conform_to_any(value, schema["anyOf"], name)

    kind = schema.get("type")
    if kind not in JSON_TYPES.values():
        return value

    if isinstance(value, str) and kind != "string":
        with suppress(ValueError):
            value = json.loads(value)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)

    given_kind = JSON_TYPES.get(type(value))
    if given_kind != kind and (given_kind, kind) != ("integer", "number"):
        raise ToolError(f"`{name}` must be of type {kind}, not {json.dumps(value)[:80]}.")
    if "enum" in schema and value not in schema["enum"]:
        raise ToolError(f"`{name}` must be one of {schema['enum']}.")

    if kind == "array":
        return [conform(item, schema.get("items", {}), name) for item in value]
    if kind == "object" and "properties" in schema:
        return conform_fields(value, schema, name)
    return value


def conform_to_any(value: Any, choices: list[Json], name: str) -> Any:
    """A choice of the value's own type comes first, so that "5" stays text where text is allowed."""
    for choice in sorted(choices, key=lambda choice: choice.get("type") != JSON_TYPES.get(type(value))):
        with suppress(ToolError):
            return conform(value, choice, name)
    raise ToolError(f"`{name}` must fit one of {json.dumps(choices)}, not {json.dumps(value)[:80]}.")


def conform_fields(fields: Json, schema: Json, name: str) -> Json:
    known, required = schema["properties"], schema.get("required", [])
    if set(fields) - set(known) or set(required) - set(fields):
        raise ToolError(f"`{name}` takes {list(known)} and needs {required}, but got {list(fields)}.")

    def is_given(key: str) -> bool:
        return fields[key] is not None or key in required or {"type": "null"} in known[key].get("anyOf", [])

    return {key: conform(fields[key], known[key], key) for key in fields if is_given(key)}
