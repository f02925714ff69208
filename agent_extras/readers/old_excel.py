"""An .xls file, as Excel saved them until 2007, in the form of any other workbook."""

import io
import struct
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agent_extras.readers.cells import require_number_formats, sheet_row, value_text
from agent_extras.readers.marks import comment, in_font, labelled, marked
from agent_extras.readers.package import check_time
from agent_extras.readers.source import not_shown
from tools import ToolError

OBJECT_RECORD = 0x5D
OBJECTS = {5: "charts", 6: "text boxes", 8: "pictures or embedded objects", 11: "tick boxes", 25: ""}  # 25: a comment
RECORDS = {0x06: "formulas behind results", 0x1B0: "conditional formats", 0x1BE: "input rules", 0xB0: "pivot tables"}
PRINTED_EDGES = (0x14, 0x15)


def old_excel_lines(data: bytes) -> Iterator[str]:
    require_number_formats()
    import xlrd  # type: ignore[import-untyped, unused-ignore]

    started = time.monotonic()
    try:
        options = {"formatting_info": True, "on_demand": True, "ragged_rows": True}
        book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO(), **options)
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise ToolError("The workbook has a password. Ask the user for a copy without one.") from None
        raise

    yield "Sheets: " + ", ".join(book.sheet_names())
    for index in range(book.nsheets):
        yield from sheet_lines(book.sheet_by_index(index), started)
        book.unload_sheet(index)
    yield from not_shown(Counter(filter(None, features_left_out(book, data))))


def sheet_lines(sheet: Any, started: float) -> Iterator[str]:
    from xlrd import cellname

    yield f"\n## {sheet.name}{' (hidden)' if sheet.visibility else ''}"
    hidden_columns = {column + 1 for column, about in sheet.colinfo_map.items() if about.hidden}
    for row in range(sheet.nrows):
        check_time(started)
        cells = {column + 1: cell_text(sheet, row, column) for column in range(sheet.row_len(row))}
        yield from sheet_row(row + 1, cells, row in sheet.rowinfo_map and sheet.rowinfo_map[row].hidden, hidden_columns)

    merged = [f"{cellname(top, left)}:{cellname(end - 1, right - 1)}" for top, end, left, right in sheet.merged_cells]
    if merged:
        yield labelled("Merged", ", ".join(merged))
    for link in sheet.hyperlink_list:
        yield labelled(f"Link at {cellname(link.frowx, link.fcolx)}", str(link.url_or_path or link.textmark))
    for place, note in sheet.cell_note_map.items():
        yield f"At {cellname(*place)}: {comment(note.author, note.text)}"


def cell_text(sheet: Any, row: int, column: int) -> str:
    import xlrd

    book, cell = sheet.book, sheet.cell(row, column)
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value))
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    if cell.value == "":
        return ""

    style = book.xf_list[cell.xf_index]
    runs = [(0, style.font_index), *sheet.rich_text_runlist_map.get((row, column), [])]
    code = getattr(book.format_map.get(style.format_key), "format_str", None) or ""
    text = cell.value if runs[1:] else value_text(cell.value, code, bool(book.datemode))

    pieces = []
    for (start, index), (end, _) in zip(runs, [*runs[1:], (None, None)], strict=True):
        font = book.font_list[index]
        formats = [{1: "superscript", 2: "subscript"}.get(font.escapement, ""), "struck" * font.struck_out]
        pieces.append(marked(in_font(text[start:end], font.name), formats))
    return "".join(pieces)


def features_left_out(book: Any, data: bytes) -> Iterator[str]:
    """xlrd passes over these records without a word. Each begins with its kind and its length."""
    position, end = book.base, book.base + book.stream_len
    while position + 10 <= end:
        kind, length, _, _, object_kind = struct.unpack_from("<5H", book.mem or data, position)
        if kind in PRINTED_EDGES and length > 3:
            yield "printed headers or footers"
        yield OBJECTS.get(object_kind, "shapes or controls") if kind == OBJECT_RECORD else RECORDS.get(kind, "")
        position += 4 + length
