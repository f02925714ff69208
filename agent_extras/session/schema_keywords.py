"""The keywords in which jsonschema differs from pydantic and zod, which write most schemas and then read the answer."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from fractions import Fraction
from functools import cache, partial
from typing import Any

import pydantic
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator

from agent_extras.optional import require
from tools import Json, scrub

HOST = r"(?!-)[\w-]{1,63}(?<!-)(\.(?!-)[\w-]{1,63}(?<!-))"

# The shape of each format, and the type that then judges it. A time may lack its offset, as pydantic and zod allow.
FORMATS: dict[str, tuple[str, Any]] = {
    "date-time": (r"\d{4}-\d\d-\d\d[Tt]\d\d:.+", datetime),
    "time": (r"\d\d:.+", time),
    "duration": (r"-?P.+", timedelta),
    "uri": (r"\S+", pydantic.AnyUrl),
    "email": (rf"[^\s@.]+(\.[^\s@.]+)*@{HOST}+", str),
    "hostname": (rf"{HOST}*\.?", str),
    "ipvanyaddress": (".+", pydantic.IPvAnyAddress),
    **{
        f"uuid{n}": (rf"(?i)[\da-f]{{8}}-[\da-f]{{4}}-{n}[\da-f]{{3}}-[89ab][\da-f]{{3}}-[\da-f]{{12}}", str)
        for n in "1345678"
    },
    **dict.fromkeys(("path", "password", "binary"), ("(?s).*", str)),
}


def adapted(draft: Any, prefers_javascript: bool) -> Any:
    """A draft's validator class with these keywords and formats."""
    matcher = partial(matcher_for, prefers_javascript=prefers_javascript)

    def pattern(validator: Any, wanted: str, value: object, _: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matcher(wanted)(value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def pattern_properties(validator: Any, patterns: Json, value: object, _: Json) -> Iterator[ValidationError]:
        for key, member in value.items() if isinstance(value, dict) else ():
            for wanted in (wanted for wanted in patterns if matcher(wanted)(key)):
                yield from validator.descend(member, patterns[wanted], path=key)

    def additional_properties(validator: Any, allowed: object, value: object, schema: Json) -> Any:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", ())
            value = {key: value[key] for key in value if not any(matcher(wanted)(key) for wanted in patterns)}
        named = {"properties": schema.get("properties", {})}
        return draft.VALIDATORS["additionalProperties"](validator, allowed, value, named)

    formats = FormatChecker(())
    formats.checkers |= {
        name: Draft202012Validator.FORMAT_CHECKER.checkers[name] for name in ("date", "uuid", "ipv4", "ipv6")
    }
    formats.checks("regex", ValueError)(lambda value: not isinstance(value, str) or bool(matcher(value)))
    for name, (shape, kind) in FORMATS.items():
        formats.checks(name, ValueError)(partial(has_format, shape, kind))

    keywords = {"pattern": pattern, "patternProperties": pattern_properties, "multipleOf": multiple_of}
    keywords |= {"additionalProperties": additional_properties, "uniqueItems": unique_items}
    return validators.extend(draft, keywords, format_checker=formats)  # type: ignore[no-untyped-call]


@cache
def matcher_for(pattern: str, prefers_javascript: bool) -> Callable[[str], object]:
    r"""Each dialect has syntax of its own. Where both take a pattern they may still differ: is é a \w?"""
    dialects = [pydantic_matcher, python_matcher, javascript_matcher]
    for dialect in reversed(dialects) if prefers_javascript else dialects:
        if matcher := dialect(pattern):
            return matcher
    raise ValueError(f"{pattern} is not a regular expression")


def pydantic_matcher(pattern: str) -> Callable[[str], object] | None:
    """Its dialect is Rust's, which has [[:alpha:]] and no lookahead."""
    with suppress(SchemaError):
        fits = SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
        return lambda text: fits(scrub(text))
    return None


def python_matcher(pattern: str) -> Callable[[str], object] | None:
    with suppress(re.error):  # in pydantic, unlike Python, a final $ allows no line break after it
        return re.compile(re.sub(r"(?<!\\)\$\Z", r"\\Z", pattern)).search
    return None


def javascript_matcher(pattern: str) -> Callable[[str], object] | None:
    require("regress", "A JavaScript pattern in --output-schema")
    import regress

    # A schema has no flags. Without u, \p{L} would be mere letters; with it, the usual [\w-.] is an error.
    for flags in ("u", ""):
        with suppress(regress.RegressError):
            find = regress.Regex(pattern, flags).find
            return lambda text: find(scrub(text)) is not None  # noqa: B023
    return None


def has_format(shape: str, kind: Any, value: object) -> bool:
    if not isinstance(value, str):
        return True
    adapter_for(kind).validate_python(value)
    return bool(re.fullmatch(shape, value))


adapter_for = cache(pydantic.TypeAdapter)


def multiple_of(validator: Any, step: float, value: object, _: Json) -> Iterator[ValidationError]:
    """In decimal, as the numbers are written. In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def unique_items(validator: Any, wanted: bool, value: object, _: Json) -> Iterator[ValidationError]:
    """jsonschema compares every pair of objects."""
    if wanted and isinstance(value, list) and len(set(map(hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def hashable(value: object) -> object:
    if isinstance(value, dict):
        return frozenset((key, hashable(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(hashable, value))
    return (bool, value) if isinstance(value, bool) else value  # in JSON, true is not 1
