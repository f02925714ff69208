"""Jupyter notebooks: shown as cells with short outputs, and edited by the text of a cell."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import tools
from agent_extras.readers.source import Source, page_of
from tools import Change, Document, Json, ToolError

FILE_BYTES = 50_000_000
OUTPUT_CHARACTERS = 2000  # of all the outputs of one cell

COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # such as \x1b[0;31m in a traceback
INLINE_DATA = re.compile(r";base64,[A-Za-z0-9+/=]{200,}")  # such as a picture pasted into a Markdown cell
BETWEEN_VALUES = re.compile(r"[\s,:]*")  # in JSON
DECODER = json.JSONDecoder()


def cells_of(data: bytes) -> list[Json] | None:
    """None if this is no sound notebook, say after a merge conflict. It is then read and mended as plain text."""
    try:
        cells: list[Json] = json.loads(data.decode("utf-8-sig"))["cells"]
        for cell in cells:
            joined(cell["source"])
    except (ValueError, LookupError, TypeError):
        return None
    return cells or None


def joined(text: str | list[str]) -> str:
    """A notebook holds text either whole or as a list of lines."""
    return "".join(text).replace("\r\n", "\n")


# Reading


def read_notebook(source: Source) -> str | None:
    source.refuse_over(FILE_BYTES, "Make a copy without outputs: `jupyter nbconvert --to script FILE`.")
    cells = cells_of(source.read_all())
    return page_of(cell_lines(cells), source.offset, source.limit) if cells else None


def cell_lines(cells: list[Json]) -> Iterator[str]:
    for number, cell in enumerate(cells, 1):
        yield f"[Cell {number}: {cell.get('cell_type')}]"
        yield INLINE_DATA.sub(";base64,[left out]", joined(cell["source"]))

        if outputs := cell.get("outputs"):
            yield f"[Output of cell {number}]"
            yield shortened("\n".join(output_text(output).rstrip() for output in outputs))
        yield ""


def output_text(output: Json) -> str:
    if "text" in output:
        return joined(output["text"])
    if "ename" in output:
        return "\n".join(output.get("traceback") or [f"{output['ename']}: {output.get('evalue')}"])

    forms = output.get("data", {})
    text = joined(forms.get("text/markdown") or forms.get("text/plain", ""))
    unseen = [kind for kind in forms if kind.startswith("image/") or not text]
    return f"{text} [{', '.join(unseen)} not shown]".lstrip() if unseen else text


def shortened(text: str) -> str:
    text = COLOUR_CODE.sub("", text)
    if len(text) <= OUTPUT_CHARACTERS:
        return text
    half = OUTPUT_CHARACTERS // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[-half:]}"


# Editing. Jupyter, Colab and editors each lay out the JSON in their own way, so it is never written anew as a whole.


@dataclass
class Span:
    """A JSON value, and where it stands in the file."""

    value: object
    start: int
    end: int


def edit_notebook(
    file: Path, data: bytes, old: str, new: str, replace_all: bool, explain_miss: Callable[[str, str], str] | None
) -> Change | None:
    cells = cells_of(data)
    if not cells:
        return None

    sources = [joined(cell["source"]) for cell in cells]
    # read_file ends a cell's last line with a line break, which the cell itself seldom has.
    if not any(old in source for source in sources) and old.endswith("\n") and old.strip():
        sources_as_shown = [source + "\n" for source in sources]
    else:
        sources_as_shown = sources

    numbers = [number for number, source in enumerate(sources_as_shown, 1) if old in source]
    if not numbers:
        hint = explain_miss("\n".join(cell_lines(cells)), old) if explain_miss else ""
        raise ToolError(
            f"The text `old` is not in the source of any cell of {file.name}. Copy it from one cell, without the "
            f"[Cell] line or outputs. To add, fill or remove a cell, use a script. {hint}".rstrip()
        )

    count = sum(source.count(old) for source in sources_as_shown)
    listed = ", ".join(f"cell {number}" for number in numbers[:20])
    places = f"{count} {'places' if count > 1 else 'place'}, in {listed}"

    first = sources_as_shown[numbers[0] - 1]
    if not replace_all and (numbers[1:] or first.find(old) != first.rfind(old)):
        raise ToolError(f"`old` occurs more than once in {file.name}: in {listed}. Give more lines, or replace_all.")
    tools.check_replacement(new, old, Document(old, "utf-8"))

    text = data.decode()
    spans = source_spans(text)
    for number in reversed(numbers):  # from the end, so that the earlier places stay true
        source = sources_as_shown[number - 1].replace(old, new)
        if sources_as_shown is not sources:
            source = source.removesuffix("\n")

        span = spans[number - 1]
        text = text[: span.start] + written_like(source, span, text) + text[span.end :]
    return Change(file, data, text.encode(), f"{places}. Outputs stay as they were until the notebook is run again")


def source_spans(text: str) -> list[Span]:
    cells = member(text, text.index("{"), "cells")
    return [member(text, cell.start, "source") for cell in items(text, cells.start)]


def items(text: str, start: int) -> Iterator[Span]:
    """What the array that opens at `start` holds. For an object, its keys and values in turn."""
    position = start + 1
    while True:
        gap = BETWEEN_VALUES.match(text, position)
        assert gap
        if text[gap.end()] in "]}":
            return
        value, position = DECODER.raw_decode(text, gap.end())
        yield Span(value, gap.end(), position)


def member(text: str, start: int, key: str) -> Span:
    spans = list(items(text, start))
    values = {name.value: value for name, value in zip(spans[::2], spans[1::2], strict=True)}
    return values[key]


def written_like(source: str, span: Span, text: str) -> str:
    """A cell's new source as JSON, laid out as the old one was. A line that stays keeps its very bytes."""
    escapes_accents = text.isascii() and "\\u" in text[span.start : span.end]
    if "\r\n" in "".join(span.value):  # type: ignore[arg-type]
        source = source.replace("\n", "\r\n")
    if isinstance(span.value, str):
        return json.dumps(source, ensure_ascii=escapes_accents)

    old_lines = list(items(text, span.start))
    spellings = {line.value: text[line.start : line.end] for line in old_lines}
    opening = text[span.start : old_lines[0].start]
    closing = text[old_lines[-1].end : span.end]
    separator = text[old_lines[0].end : old_lines[1].start] if old_lines[1:] else "," + opening[1:]

    *ended, last = source.split("\n")
    lines = [line + "\n" for line in ended] + ([last] if last else [])
    written = [spellings.get(line) or json.dumps(line, ensure_ascii=escapes_accents) for line in lines]
    return opening + separator.join(written) + closing if written else "[]"
