"""Jupyter notebooks, shown as cells with short outputs."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from agent_extras.readers.source import Source, page_and_last_line
from tools import Json

FILE_BYTES = 50_000_000
OUTPUT_CHARACTERS = 2000  # of all the outputs of one cell

COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # such as \x1b[0;31m in a traceback
INLINE_DATA = re.compile(r";base64,[A-Za-z0-9+/=]{200,}")  # such as a picture pasted into a Markdown cell

HOW_TO_EDIT = "edit_file changes one cell's text. In `new`, a line [Cell: code] or [Cell: markdown] starts a new cell."


@dataclass
class Cells:
    """A page of a notebook, and what write_file must know of how much has been read."""

    text: str
    last_line: float
    version: int  # the hash of the file's bytes


def cells_of(data: bytes) -> list[Json] | None:
    """None if this is no sound notebook, say after a merge conflict. It is then read and mended as plain text."""
    try:
        cells: list[Json] = json.loads(data.decode("utf-8-sig"))["cells"]
        for cell in cells:
            joined(cell["source"])
            joined(cell["cell_type"])
    except (ValueError, LookupError, TypeError):
        return None
    return cells or None


def joined(text: str | list[str]) -> str:
    """A notebook holds text either whole or as a list of lines."""
    return "".join(text).replace("\r\n", "\n")


def source_of(cell: Json, number: int) -> str:
    """An empty cell has a text in its place, so that an edit can fill it."""
    source = joined(cell["source"])
    return source if source.strip() else f"[Cell {number} is empty]"


def read_notebook(source: Source) -> Cells | None:
    source.refuse_over(FILE_BYTES, "Make a copy without outputs: `jupyter nbconvert --to script FILE`.")
    data = source.read_all()
    cells = cells_of(data)
    if not cells:
        return None

    lines = chain(cell_lines(cells), [f"[{HOW_TO_EDIT}]"])
    text, last_line = page_and_last_line(lines, source.offset, source.limit)
    return Cells(text, last_line, hash(data))


def cell_lines(cells: list[Json]) -> Iterator[str]:
    for number, cell in enumerate(cells, 1):
        yield f"[Cell {number}: {cell['cell_type']}]"
        yield INLINE_DATA.sub(";base64,[left out]", source_of(cell, number))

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
