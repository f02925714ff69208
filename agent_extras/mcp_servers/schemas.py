"""A server's JSON Schema, reduced to the part that every provider takes."""

import json
from typing import Any

from tools import Json

KEPT_WORDS = ("type", "description", "enum", "required", "minimum", "maximum")
MOST_REFERENCES = 7  # within one another
MOST_PARTS, MOST_BYTES = 10_000, 50_000


def simplify(schema: Json) -> Json:
    """References are written out and recursion is cut off. Raises ValueError if the schema cannot be used."""
    try:
        simple = {"type": "object", "properties": {}} | Simplifier(schema).simplify(schema, ())
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is malformed: {error}") from None

    if len(json.dumps(simple)) > MOST_BYTES:
        raise ValueError("it is too large")
    return simple


class Simplifier:
    def __init__(self, root: Json) -> None:
        self.root = root
        self.parts = 0  # a few references to references can stand for millions

    def simplify(self, schema: object, within: tuple[str, ...]) -> Json:
        """`within` holds the references that led here."""
        self.parts += 1
        if self.parts > MOST_PARTS:
            raise ValueError("it is too large")
        if not isinstance(schema, dict):
            return {}

        if reference := schema.get("$ref"):
            if reference in within or len(within) >= MOST_REFERENCES:
                return {"type": "object"}
            beside = {word: value for word, value in schema.items() if word != "$ref"}
            return self.simplify(self.look_up(reference) | beside, (*within, reference))

        simple = {word: schema[word] for word in KEPT_WORDS if word in schema}
        if "const" in schema:
            simple["enum"] = [schema["const"]]
        if "properties" in schema:
            simple["properties"] = {name: self.simplify(one, within) for name, one in schema["properties"].items()}
        if "items" in schema or "array" in schema.get("type", ""):  # the type may be a list: ["array", "null"]
            simple["items"] = self.simplify(schema.get("items"), within)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            simple["anyOf"] = [self.simplify(choice, within) for choice in choices]
        for part in schema.get("allOf", []):
            simple = merge(simple, self.simplify(part, within))
        return simple

    def look_up(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise ValueError(f"it refers to {reference}")

        target: Any = self.root
        for key in reference.split("/")[1:]:
            target = target[int(key) if isinstance(target, list) else key.replace("~1", "/").replace("~0", "~")]
        return target


def merge(first: Json, second: Json) -> Json:
    """One schema that asks what both ask. Where they differ on a plain word, the first counts."""
    merged = second | first
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if "items" in first and "items" in second:
        merged["items"] = merge(first["items"], second["items"])
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = {name: merge(ours.get(name, {}), theirs.get(name, {})) for name in ours | theirs}
    return merged
