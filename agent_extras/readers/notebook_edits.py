"""Editing a notebook by the text of its cells.

Jupyter, Colab and editors each lay out the JSON in their own way, so it is never written anew as a whole.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import tools
from agent_extras.readers.notebooks import HOW_TO_EDIT, cell_lines, cells_of, source_of
from tools import Change, Document, Json, ToolError

CELL_HEADING = re.compile(r"^\[Cell(?: \d+)?: (code|markdown|raw)\]$", re.MULTILINE)  # such as [Cell: code]
BETWEEN_VALUES = re.compile(r"[\s,:]*")  # in JSON
DECODER = json.JSONDecoder()


@dataclass
class Span:
    """A JSON value, and where it stands in the file."""

    value: object
    start: int
    end: int


def check_rewrite(before: str, after: str) -> None:
    """The model is shown cells and not the stored JSON, so a whole new text must not lose what that left out."""
    old_cells = cells_of(before.encode(errors="replace"))
    if not old_cells:
        return

    new_cells = cells_of(after.encode(errors="replace"))
    if not new_cells:
        raise ToolError(f"A notebook is stored as JSON with cells, and the new content is not that. {HOW_TO_EDIT}")

    for part in ("outputs", "attachments", "metadata"):
        kept = [cell.get(part) for cell in new_cells]
        for number, cell in enumerate(old_cells, 1):
            if cell.get(part) and cell[part] not in kept:
                raise ToolError(f"Replacing the whole notebook would lose the {part} of cell {number}. {HOW_TO_EDIT}")


def edit_notebook(
    file: Path, data: bytes, old: str, new: str, replace_all: bool, explain_miss: Callable[[str, str], str] | None
) -> Change | None:
    cells = cells_of(data)
    if not cells:
        return None

    sources = [source_of(cell, number) for number, cell in enumerate(cells, 1)]
    # read_file ends a cell's last line with a line break, which the cell itself seldom has.
    if not any(old in source for source in sources) and old.endswith("\n") and old.strip():
        sources_as_shown = [source + "\n" for source in sources]
    else:
        sources_as_shown = sources

    # What stands for an empty cell is not its text, so an edit takes all of it or none.
    for index, cell in enumerate(cells):
        if not "".join(cell["source"]).strip() and old != sources_as_shown[index]:
            sources_as_shown[index] = ""

    numbers = [number for number, source in enumerate(sources_as_shown, 1) if old in source]
    if not numbers:
        hint = explain_miss("\n".join(cell_lines(cells)), old) if explain_miss else ""
        raise ToolError(
            f"The text `old` is not in the source of any cell of {file.name}. Copy it from one cell, without the "
            f"[Cell] line or outputs. {HOW_TO_EDIT} To remove a cell, use a script. {hint}".rstrip()
        )

    count = sum(source.count(old) for source in sources_as_shown)
    listed = ", ".join(f"cell {number}" for number in numbers[:20])
    places = f"{count} {'places' if count > 1 else 'place'}, in {listed}"

    first = sources_as_shown[numbers[0] - 1]
    if not replace_all and (numbers[1:] or first.find(old) != first.rfind(old)):
        raise ToolError(f"`old` occurs more than once in {file.name}: in {listed}. Give more lines, or replace_all.")
    tools.check_replacement(new, old, Document(old, "utf-8"))

    text = data.decode()
    spans = list(items(text, member(text, text.index("{"), "cells").start))
    for number in reversed(numbers):  # from the end, so that the earlier places stay true
        source = sources_as_shown[number - 1].replace(old, new)
        if sources_as_shown is not sources:
            source = source.removesuffix("\n")

        span = spans[number - 1]
        if CELL_HEADING.search(sources[number - 1]):  # as the cell's own text, it starts no cell
            written = with_source(source, span, text)
        else:
            written = with_new_cells(source, cells[number - 1], span, text)
        text = text[: span.start] + written + text[span.end :]

    if added := len(json.loads(text.removeprefix("\ufeff"))["cells"]) - len(cells):
        places += f". Cells added: {added}"
    return Change(file, data, text.encode(), f"{places}. Outputs stay as they were until the notebook is run again")


def with_new_cells(source: str, cell: Json, span: Span, text: str) -> str:
    """The JSON that takes a cell's place: the cell, and one more for each heading in its new source."""
    first, *rest = CELL_HEADING.split(source)
    if not rest:
        return with_source(source, span, text)

    pieces = [(cell["cell_type"], first)] if first.strip() else []
    pieces += zip(rest[::2], rest[1::2], strict=True)
    pieces = [(kind, piece.strip("\n")) for kind, piece in pieces]

    heir = heir_of(cell, pieces)
    written = [
        with_source(piece, span, text) if index == heir else new_cell(kind, piece, cell, span, text, index)
        for index, (kind, piece) in enumerate(pieces)
    ]
    return ("," + margin_of(span, text)).join(written)


def heir_of(cell: Json, pieces: list[tuple[str, str]]) -> int | None:
    """Which piece keeps the cell's outputs and metadata: of its kind, the one with the most of its lines."""
    old_lines = set("".join(cell["source"]).splitlines())
    of_its_kind = [index for index, (kind, _) in enumerate(pieces) if kind == cell["cell_type"]]
    if not of_its_kind and (cell.get("outputs") or cell.get("attachments")):
        raise ToolError("That would change the cell's kind, and lose its outputs or pictures. Use a script.")
    return max(of_its_kind, key=lambda index: len(old_lines.intersection(pieces[index][1].split("\n"))), default=None)


def with_source(source: str, cell: Span, text: str) -> str:
    span = member(text, cell.start, "source")
    return text[cell.start : span.start] + written_like(source, span, text) + text[span.end : cell.end]


def new_cell(kind: str, source: str, neighbour: Json, span: Span, text: str, index: int) -> str:
    cell: Json = {"cell_type": kind, "metadata": {}, "source": lines_of(source)}
    if kind == "code":
        cell |= {"execution_count": None, "outputs": []}
    if "id" in neighbour:  # older formats forbid it. It is not random, so that what is saved is what was approved.
        cell["id"] = hashlib.sha256(f"{span.start} {index} {text}".encode()).hexdigest()[:8]

    margin = margin_of(span, text)
    indent = len(margin.lstrip("\r\n")) // 2 if "\n" in margin else None  # a cell is two levels deep
    return json.dumps(cell, indent=indent, sort_keys=True, ensure_ascii=False).replace("\n", margin)


def margin_of(span: Span, text: str) -> str:
    """The line break and the indentation before a value."""
    return text[len(text[: span.start].rstrip()) : span.start]


def lines_of(source: str) -> list[str]:
    *ended, last = source.split("\n")
    return [line + "\n" for line in ended] + ([last] if last else [])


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
    if not old_lines:
        return json.dumps(lines_of(source), ensure_ascii=False)

    spellings = {line.value: text[line.start : line.end] for line in old_lines}
    opening = text[span.start : old_lines[0].start]
    closing = text[old_lines[-1].end : span.end]
    separator = text[old_lines[0].end : old_lines[1].start] if old_lines[1:] else "," + opening[1:]

    written = [spellings.get(line) or json.dumps(line, ensure_ascii=escapes_accents) for line in lines_of(source)]
    return opening + separator.join(written) + closing if written else "[]"
