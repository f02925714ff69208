"""--output-schema: the answer is JSON that has been validated.

The schema goes into a message and is checked here. That works with every provider, and together with tools.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent import UsageError
from agent_extras.folders import read_text
from agent_extras.optional import require
from tools import Json

LARGEST_SCHEMA = 100_000  # characters
MOST_PROBLEMS = 10
FENCED = re.compile(r"(?s)```(?:json)?\s*\n(.*)\n\s*```", re.IGNORECASE)  # a whole answer as one block of code


class OutputSchema:
    def __init__(self, source: str | Path | Json) -> None:
        require("jsonschema", "--output-schema")
        import jsonschema
        import referencing

        self.schema = source if isinstance(source, dict) else read_schema(Path(source).expanduser())
        self.text = json.dumps(self.schema, ensure_ascii=False)
        if len(self.text) > LARGEST_SCHEMA:
            raise UsageError(f"The schema is over {LARGEST_SCHEMA:,} characters.")

        try:
            jsonschema.Draft7Validator({"properties": {"$schema": {"type": "string"}}}).validate(self.schema)
            kind = jsonschema.validators.validator_for(self.schema, jsonschema.Draft202012Validator)
            kind.check_schema(self.schema)
        except (jsonschema.SchemaError, jsonschema.ValidationError) as error:
            raise UsageError(f"The schema is not valid at {error.json_path}: {error.message}") from None

        check_references(self.schema)
        # With a registry of its own, even an empty one, the validator fetches nothing.
        self.validator = kind(self.schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)

    @property
    def instruction(self) -> str:
        return f"[Work as usual. Then let your last reply be only JSON that fits this schema:]\n{self.text}"

    def parse(self, answer: str) -> Any:
        """The answer's value. Raises ValueError, which says what does not fit."""
        fenced = FENCED.fullmatch(answer.strip())
        try:
            value = json.loads(fenced[1] if fenced else answer, parse_float=finite, parse_constant=finite)
            errors = list(self.validator.iter_errors(value))
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not JSON ({error}).") from None
        except RecursionError:
            raise ValueError("it is nested too deeply, or the schema refers to itself without end.") from None

        if errors:
            raise ValueError("\n".join(f"{error.json_path}: {error.message[:300]}" for error in errors[:MOST_PROBLEMS]))
        return value


def finite(text: str) -> float:
    """Python reads NaN and Infinity, which are not JSON."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number.")
    return number


def read_schema(file: Path) -> Any:
    try:
        schema = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise UsageError(f"{file}, line {error.lineno}: {error.msg}.") from None
    if not isinstance(schema, dict):
        raise UsageError(f'{file} is not a JSON Schema, such as {{"type": "object", "properties": {{...}}}}.')
    return schema


def check_references(schema: Json) -> None:
    """Before the task, so that none is paid for in vain."""
    import referencing
    import referencing.exceptions
    from referencing.jsonschema import DRAFT202012

    def references(resource: Any, resolver: Any) -> Iterator[tuple[str, Any]]:
        resolver = resolver.in_subresource(resource)
        for key in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and key in resource.contents:
                yield resource.contents[key], resolver
        for inner in resource.subresources():
            yield from references(inner, resolver)

    root = referencing.Resource.from_contents(schema, default_specification=DRAFT202012)
    registry: Any = referencing.Registry()
    for reference, resolver in references(root, registry.resolver_with_root(root)):
        try:
            resolver.lookup(reference)
        except referencing.exceptions.Unresolvable:
            raise UsageError(
                f"The schema refers to {reference}, which is not in it. A $ref is never fetched."
            ) from None
