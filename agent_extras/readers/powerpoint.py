"""A PowerPoint file as text: what each slide says, and its notes."""

import io
from collections.abc import Iterator
from typing import Any

from agent_extras.optional import require
from agent_extras.readers.source import table_row


def powerpoint_lines(package: io.BytesIO) -> Iterator[str]:
    require("pptx", "Reading a PowerPoint file", "python-pptx")
    from pptx import Presentation

    for number, slide in enumerate(Presentation(package).slides, 1):
        yield f"## Slide {number}"
        yield from shape_lines(slide.shapes)

        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            yield f"Notes: {notes.text}"
        yield ""


def shape_lines(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):  # a group
            yield from shape_lines(shape.shapes)
        elif shape.has_text_frame and shape.text_frame.text.strip():
            yield shape.text_frame.text.replace("\v", "\n")
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                yield table_row(cell.text for cell in row.cells)
        elif getattr(shape, "has_chart", False):
            yield f"[Chart: {shape.name}]"
        elif shape.element.tag.endswith("}pic"):
            yield f"[Picture: {shape.name}]"
        elif shape.element.tag.endswith("}graphicFrame"):  # such as SmartArt, or an embedded workbook
            yield f"[Not shown: {shape.name}]"
