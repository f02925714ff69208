"""--output-schema: the answer is JSON that has been validated.

The schema goes into a message and is checked here. That works with every provider, and together with tools.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

from agent import UsageError
from agent_extras.folders import read_text
from agent_extras.optional import require
from tools import Json

LARGEST_SCHEMA = 100_000  # characters
MOST_PROBLEMS = 10
EXAMPLE = '{"type": "object", "properties": {...}}'
# Notes, containers, and keywords that are checked as part of another.
NEEDS_NO_CHECK = re.compile(
    r"\$.*|x-.*|id|title|description|default|examples?|deprecated|(read|write)Only|definitions|components|discriminator"
    r"|then|else|(min|max)Contains|exclusiveM(in|ax)imum"
)
OPENING_FENCE = re.compile(r"`{3,}(?:json)?", re.IGNORECASE)


class OutputSchema:
    def __init__(self, source: str | Path | Json) -> None:
        """Raises UsageError for a bad schema: before the task, so that none is paid for in vain."""
        require("jsonschema", "--output-schema")
        try:
            schema = source if isinstance(source, dict) else read_schema(Path(source).expanduser())
            self.text = json.dumps(schema, ensure_ascii=False)
            if len(self.text) > LARGEST_SCHEMA:
                raise UsageError(f"The schema is over {LARGEST_SCHEMA:,} characters.")
            self.validator, self.unchecked = make_validator(schema)
        except RecursionError:
            raise UsageError("The schema is nested too deeply, or refers to itself without end.") from None

    @property
    def instruction(self) -> str:
        return f"[Work as usual. Then let your last reply be only JSON that fits this schema:]\n{self.text}"

    @property
    def warning(self) -> str:
        """For the user, before the task."""
        return (
            f"The answer cannot be checked for this in the schema: {', '.join(self.unchecked)}."
            if self.unchecked
            else ""
        )

    def parse(self, answer: str) -> Any:
        """The answer's value. Raises ValueError, which says what does not fit."""
        try:
            value = parse_json(without_fence(answer.strip()))
            errors = list(self.validator.iter_errors(value))
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not JSON ({error}).") from None
        except re.error as error:  # unevaluatedProperties reads patternProperties in Python's dialect alone
            raise ValueError(f"the schema's pattern {error.pattern!r} cannot be applied to it.") from None
        except RecursionError:
            raise ValueError("it is nested too deeply.") from None

        if errors:
            raise ValueError("\n".join(map(describe_misfit, errors[:MOST_PROBLEMS])))
        return value


def without_fence(answer: str) -> str:
    """Models like to give a whole answer as one block of code."""
    opening = OPENING_FENCE.match(answer)
    return answer[opening.end() :].rstrip("`") if opening else answer


def parse_json(text: str) -> Any:
    return json.loads(text, parse_float=finite, parse_constant=finite)


def finite(text: str) -> float:
    """Python reads NaN and Infinity, which are not JSON."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number.")
    return number


def describe_misfit(error: Any) -> str:
    """A message begins with the value, however long that is, and ends with what is wrong."""
    message = error.message if len(error.message) <= 300 else f"{error.message[:100]} … {error.message[-200:]}"
    return f"{error.json_path}: {message}"


def read_schema(file: Path) -> Json:
    try:
        schema = parse_json(read_text(file))
    except json.JSONDecodeError as error:
        found = repr(error.doc[error.pos : error.pos + 30]) if error.doc[error.pos :] else "the end of the file"
        advice = "It must be plain JSON, without comments or trailing commas."
        raise UsageError(f"{file}, line {error.lineno}: {error.msg}, at {found}. {advice}") from None
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None

    if not isinstance(schema, dict):
        raise UsageError(f"{file} is not a JSON Schema, such as {EXAMPLE}.")
    return schema


def make_validator(schema: Json) -> tuple[Any, list[str]]:
    """The validator, and what in the schema it cannot check."""
    import referencing
    from referencing.jsonschema import specification_with

    from agent_extras.session.schema_keywords import adapted

    draft = adapted(draft_of(schema), prefers_javascript="$schema" in schema)  # zod names a draft, and pydantic none
    check_form(schema, draft)
    if schema and not schema.keys() & draft.VALIDATORS.keys():  # as when a sample of the answer is given
        raise UsageError(f"The schema has no keyword that checks anything. A JSON Schema looks like {EXAMPLE}.")

    # With a registry of its own, even an empty one, the validator fetches nothing.
    registry: Any = referencing.Registry()
    # At a $ref to a root that names its draft, jsonschema would go back to its own keywords.
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    validator = draft(schema, registry=registry, format_checker=draft.FORMAT_CHECKER)
    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    root = registry.resolver_with_root(specification.create_resource(schema))

    parts, targets = check_references(schema, root, specification, draft)
    for target in targets:
        # References that lead round in a circle raise RecursionError on any value.
        list(validator.descend(None, target.contents, resolver=target.resolver))
    return validator, sorted({name for part in parts for name in unchecked_in(part, draft)})


def unchecked_in(part: Json, draft: Any) -> list[str]:
    unchecked = [key for key in part if key not in draft.VALIDATORS and not NEEDS_NO_CHECK.fullmatch(key)]
    if "format" in part and part["format"] not in draft.FORMAT_CHECKER.checkers:
        unchecked.append(f"format {part['format']}")
    # zod spells out its own formats and encodings in patterns.
    if any(isinstance(one, dict) and "pattern" in one for one in [part, *part.get("allOf", [])]):
        return [name for name in unchecked if not name.startswith(("format", "contentEncoding"))]
    return unchecked


def draft_of(schema: Json) -> Any:
    """The validator's class for the draft that $schema names, with http or https. By default, the latest."""
    from jsonschema.validators import Draft202012Validator, validator_for

    draft: Any = Draft202012Validator
    address = str(schema.get("$schema")).partition("://")[2]
    for scheme in ("http", "https"):
        draft = validator_for({"$schema": f"{scheme}://{address}"}, default=draft)
    return draft


def check_form(schema: object, draft: Any) -> None:
    from jsonschema import SchemaError

    try:
        draft.check_schema(schema, format_checker=draft.FORMAT_CHECKER)
    except SchemaError as error:
        cause = error.context[0] if error.context else error  # of several allowed forms, the usual one comes first
        raise UsageError(f"The schema is not valid at {describe_misfit(cause)}") from None


def check_references(schema: Json, resolver: Any, specification: Any, draft: Any) -> tuple[list[Json], list[Any]]:
    """Returns every subschema, and the references' targets. No keyword need mark one as a schema: take #/parts/a."""
    targets = []
    waiting = [(schema, resolver)]
    seen: dict[int, Json] = {}
    while waiting:
        part, resolver = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen[id(part)] = part

        for inner in specification.create_resource(part).subresources():
            if isinstance(inner.contents, dict):
                waiting.append((inner.contents, resolver.in_subresource(inner)))
        for key in part.keys() & {"$ref", "$dynamicRef"}:
            target = look_up(str(part[key]), resolver)
            targets.append(target)
            if id(target.contents) not in seen:
                check_form(target.contents, draft)
                waiting.append((target.contents, target.resolver))
    return list(seen.values()), targets


def look_up(reference: str, resolver: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        return resolver.lookup(reference)
    except (Unresolvable, ValueError, TypeError):  # the last two, for a pointer into a list or a number
        raise UsageError(f"The schema refers to {reference}, which is not in it. A $ref is never fetched.") from None
