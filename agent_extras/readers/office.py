"""Word, Excel and PowerPoint files as text. Each is a zip archive of XML."""

import datetime
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from agent_extras.optional import require
from agent_extras.readers.source import Source, page_of
from tools import ToolError

FILE_BYTES = 500_000_000  # mostly pictures and video, which are never unpacked
UNPACKED_BYTES = 15_000_000
UNPACKED_SHEET_BYTES = 50_000_000  # sheets are parsed row by row, and so take less memory
EXCEL_ROWS = 1_048_576

XML_SUFFIXES = (".xml", ".rels")
USE_A_SCRIPT = "Take the part that you need with a script, or convert it with a command."
CONVERT_IT = "Convert it with a command such as `soffice --headless --convert-to pdf FILE` (or docx, or xlsx)."


def read_office(source: Source) -> str | None:
    """None for an archive of any other kind."""
    import zipfile

    source.refuse_over(FILE_BYTES, USE_A_SCRIPT)
    with zipfile.ZipFile(source.stream) as archive:
        names = archive.namelist()
        folders = {name.partition("/")[0] for name in names} if "[Content_Types].xml" in names else set()

        if "word" in folders:
            lines = word_lines(unpack_xml(archive, source, UNPACKED_BYTES))
        elif "xl" in folders:
            lines = excel_lines(unpack_xml(archive, source, UNPACKED_SHEET_BYTES))
        elif "ppt" in folders:
            lines = powerpoint_lines(unpack_xml(archive, source, UNPACKED_BYTES))
        elif "mimetype" in names and "content.xml" in names:
            raise ToolError(f"{source.name} is not text, but an OpenDocument file. {CONVERT_IT}")
        else:
            return None

    return page_of(lines, source.offset, source.limit)


def refuse_old_office(source: Source) -> None:
    raise ToolError(f"{source.name} is not text. It is in an old Office format, or has a password. {CONVERT_IT}")


def unpack_xml(archive: Any, source: Source, most_bytes: int) -> io.BytesIO:
    """A copy with everything but the XML emptied. The libraries unpack all that they are given, with no limit."""
    import zipfile

    members = archive.infolist()
    unpacked = sum(member.file_size for member in members if member.filename.endswith(XML_SUFFIXES))
    if unpacked > most_bytes:
        limit = f"the limit of {most_bytes // 10**6} MB"
        raise ToolError(f"{source.name} unpacks to {unpacked:,} bytes of XML, over {limit}. {USE_A_SCRIPT}")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is packed in a way that Office does not use")

    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for member in {member.filename: member for member in members}.values():
            # Without a size, read() would unpack everything before it noticed that the stated size was false.
            wanted = member.file_size if member.filename.endswith(XML_SUFFIXES) else 0
            with archive.open(member) as stream:
                target.writestr(member.filename, stream.read(wanted))
    return copy


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.strip().replace("\n", " / ").replace("|", r"\|") for cell in cells) + " |"


# Word

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
LINK_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
WORD_SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
WORD_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
WORD_UNSEEN = ("pPr", "del", "moveFrom", "Fallback")  # formatting, tracked deletions, a text box's second copy


def word_lines(package: io.BytesIO) -> Iterator[str]:
    require("docx", "Reading a Word file", "python-docx")
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(package)
    styles = {style.style_id: style.name or "" for style in document.styles}

    body = WordText(document.part, styles)
    for block in document.element.body:
        if text := body.text_of(block).rstrip():
            yield text

    for relation in document.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if kind in WORD_SIDE_PARTS:
            part = relation.target_part
            if text := WordText(part, styles).text_of(parse_xml(part.blob)).strip():
                yield f"\n[{kind.capitalize()}]\n{text}"


class WordText:
    """Walks the XML, because python-docx's own `text` leaves out tracked insertions, form fields and text boxes."""

    def __init__(self, part: Any, styles: dict[str, str]) -> None:
        self.links = {key: relation.target_ref for key, relation in part.rels.items() if relation.is_external}
        self.styles = styles

    def text_of(self, element: Any) -> str:
        tag = tag_of(element)
        if tag == "t":
            return element.text or ""
        if tag in WORD_UNSEEN:
            return ""
        if tag in WORD_CHARACTERS:
            return WORD_CHARACTERS[tag]
        if tag in ("footnoteReference", "endnoteReference"):
            return f"[^{element.get(WORD + 'id')}]"
        if tag == "tr":
            return table_row(self.text_of(cell) for cell in element if tag_of(cell) in ("tc", "sdt")) + "\n"

        text = "".join(map(self.text_of, element))
        if not text.strip():
            return "" if tag == "p" else text
        if tag == "p":
            return f"{self.mark_of(element)}{text}\n"
        if tag in ("footnote", "endnote"):
            return f"[^{element.get(WORD + 'id')}]: {text}"
        if tag == "hyperlink" and element.get(LINK_ID) in self.links:
            return f"[{text}]({self.links[element.get(LINK_ID)]})"
        return text

    def mark_of(self, paragraph: Any) -> str:
        """Markdown's sign for a heading or for an item of a list."""
        style = self.styles.get(paragraph.style, "")
        if style.startswith("Heading ") and style[-1].isdecimal():
            return "#" * int(style[-1]) + " "
        if style.startswith("List ") or paragraph.find(f"{WORD}pPr/{WORD}numPr") is not None:
            return "- "
        return ""


def tag_of(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


# Excel


def excel_lines(package: io.BytesIO) -> Iterator[str]:
    require("openpyxl", "Reading an Excel file")
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module=r"openpyxl\.")  # of features that it would lose, were it to save

    # openpyxl gives a formula or its last result, never both. A file that a script wrote has no results.
    with (
        closing(load_workbook(package, read_only=True, data_only=True, keep_links=False)) as results,
        closing(load_workbook(io.BytesIO(package.getvalue()), read_only=True, keep_links=False)) as formulas,
    ):
        yield "Sheets: " + ", ".join(map(describe_sheet, results.worksheets))

        for sheet in results.worksheets:
            yield f"\n## {sheet.title}"
            rows = zip(rows_of(sheet), rows_of(formulas[sheet.title]), strict=True)
            for number, (result_row, formula_row) in enumerate(rows, 1):
                cells = list(map(cell_text, result_row, formula_row))
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield f"{number} {table_row(cells)}"


def describe_sheet(sheet: Any) -> str:
    """With the counts of rows, the model can guess the offset of a later sheet."""
    hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
    rows = f" ({sheet.max_row:,} rows)" if (sheet.max_row or 0) > 1 else ""
    return f"{sheet.title}{hidden}{rows}"


def rows_of(sheet: Any) -> Iterator[tuple[object, ...]]:
    sheet.reset_dimensions()  # some programs state a wrong size, and openpyxl would stop there
    for _, row in zip(range(EXCEL_ROWS), sheet.iter_rows(values_only=True), strict=False):
        yield row


def cell_text(result: object, formula: object) -> str:
    if result is None:
        return "" if formula is None else str(getattr(formula, "text", formula))
    if isinstance(result, datetime.datetime) and result.time() == datetime.time():
        return result.date().isoformat()
    if isinstance(result, float):
        return f"{result:.15g}"  # as precise as Excel is, so 0.1 + 0.2 shows as 0.3
    return str(result)


# PowerPoint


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
        elif tag_of(shape.element) == "pic":
            yield f"[Picture: {shape.name}]"
