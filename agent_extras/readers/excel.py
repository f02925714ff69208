"""An Excel file as text: each sheet in turn, a line for each row.

Rows are streamed. openpyxl's own streaming gives no hidden rows, comments, links or drawings, and loads no Strict file.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from agent_extras.readers.cells import MOST_COLUMNS, require_number_formats, sheet_row, value_text
from agent_extras.readers.drawings import DrawingText
from agent_extras.readers.marks import comment, in_font, labelled, marked, tick_box
from agent_extras.readers.package import Package, is_on, is_set, value_at
from agent_extras.readers.word_styles import formats_of

CONTAINERS = ("worksheet", "chartsheet", "dialogsheet", "macrosheet", "sheetData")
LAYOUT = re.compile(
    r"\w+Pr|dimension|\w*[sS]heetViews|\w+Protection|page\w+|printOptions|\w+Breaks|sortState|ignoredErrors|tableParts"
    r"|autoFilter"
)
STATED_ROWS = re.compile(rb'dimension ref="\w+:[A-Z]+(\d+)"')
ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")  # such as _x000D_
OLD_CONTROL = re.compile(rb'ObjectType="(?!Note)(\w+)"')
HEADER_CODE = re.compile(r'&(?:(&)|"[^"]*"|K\w{6}|\d+|[A-Z])')  # such as &C for the centre, and && for &


def excel_lines(package: Package, main_part: str) -> Iterator[str]:
    require_number_formats()
    book = Workbook(package, main_part)
    sheets = [(entry, book.parts.target(entry)) for entry in book.xml.iterfind("sheets/sheet")]

    # With the counts of rows, the model can guess the offset of a later sheet.
    sizes = (STATED_ROWS.search(package.start_of(part, 4000)) for _, part in sheets)
    rows = (f" ({int(size[1]):,} rows)" if size and size[1] != b"1" else "" for size in sizes)
    yield "Sheets: " + ", ".join(title_of(entry) + count for (entry, _), count in zip(sheets, rows, strict=True))

    for entry, part in sheets:
        yield f"\n## {title_of(entry)}"
        yield from Sheet(book, part).lines() if part else []
    for name in book.xml.iterfind("definedNames/*"):
        if not is_set(name, "hidden") and not name.get("name", "").startswith("_xl"):
            yield labelled(f"Name {name.get('name')}", name.text or "")


def title_of(sheet: Element) -> str:
    return sheet.get("name", "") + ("" if sheet.get("state", "visible") == "visible" else " (hidden)")


class Workbook:
    """What the sheets share."""

    def __init__(self, package: Package, part: str) -> None:
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        self.package = package
        self.parts = DrawingText(package, part)
        self.xml = package.xml(part)
        self.from_1904 = any(is_set(settings, "date1904") for settings in self.xml.iter("workbookPr"))
        # XlsxWriter, and so often pandas, cannot calculate, and stores 0 as the result of every formula.
        self.is_calculated = not any(is_set(settings, "fullCalcOnLoad") for settings in self.xml.iter("calcPr"))
        self.people = {person.get("id"): person.get("displayName") for person in self.parts.related_xml("person")}

        self.strings: list[str] = []
        for strings in package.unread.intersection(self.parts.related("sharedStrings")):
            self.strings += (rich_text(entry) for entry in package.stream(strings, ["sst"]) if entry.tag == "si")

        styles = self.parts.related_xml("styles")
        codes = {str(key): code for key, code in BUILTIN_FORMATS.items()}
        codes |= {str(key): "yyyy-mm-dd" for key in (*range(27, 37), *range(50, 59))}  # East Asian dates
        codes |= {code.get("numFmtId", ""): code.get("formatCode", "") for code in styles.iterfind("numFmts/*")}
        fonts = {str(index): font for index, font in enumerate(styles.iterfind("fonts/*"))}

        self.styles: dict[str, tuple[str, str, list[str]]] = {}  # the number format, the font, and what marks apply
        for index, style in enumerate(styles.iterfind("cellXfs/*")):
            font = fonts.get(style.get("fontId", ""), Element("font"))
            formats = [value_at(font, "vertAlign"), "struck" * is_on(font.find("strike"))]
            if style.get("fillId", "0") == "0" and value_at(font, "color", "", "rgb").upper().endswith("FFFFFF"):
                formats.append("white")
            self.styles[str(index)] = codes.get(style.get("numFmtId", ""), ""), value_at(font, "name"), formats

    def cell_text(self, cell: Element) -> str:
        kind, value, formula = cell.get("t", "n"), cell.findtext("v", ""), cell.findtext("f")
        code, font, formats = self.styles.get(cell.get("s", "0"), ("", "", []))
        if formula is not None:
            if (not value and kind != "str") or (value in ("0", "") and not self.is_calculated):
                return f"={formula}" if formula else "[A copied formula, not calculated]"
            self.package.left_out["formulas behind results"] += 1

        if kind == "inlineStr":
            text = value_text("".join(map(rich_text, cell.iter("is"))), code)
        elif not value:
            return ""
        elif kind == "n":
            text = value_text(float(value), code, self.from_1904)
        elif kind == "b":
            text = str(value in ("1", "true"))
        else:
            text = value_text(self.strings[int(value)] if kind == "s" else value, code)

        if formula and "HYPERLINK(" in formula:
            text += f" (={formula})"
        if cell.get("vm"):
            text += "[A picture or linked data, not shown]"
        return marked(in_font(text, font), formats)


def rich_text(text: Element) -> str:
    whole = text.findtext("t", "")
    for run in text.iter("r"):
        whole += marked(in_font(run.findtext("t", ""), value_at(run, "rPr/rFont")), formats_of([run]))
    return ESCAPE.sub(lambda code: chr(int(code[1], 16)), whole).replace("\r", "")


class Sheet:
    def __init__(self, book: Workbook, part: str) -> None:
        self.book = book
        self.part = part
        self.parts = DrawingText(book.package, part)
        self.hidden_columns: set[int] = set()

        # A thread is stored a second time, as a note for older programs.
        self.comments: dict[str, str] = defaultdict(str)
        for remark in self.parts.related_xml("threadedComment"):
            author = book.people.get(remark.get("personId"))
            self.comments[remark.get("ref", "")] += comment(author, remark.findtext("text", ""))
        notes = self.parts.related_xml("comments")
        authors = {str(index): author.text for index, author in enumerate(notes.iter("author"))}
        for note in notes.iter("comment"):
            text = "".join(map(rich_text, note.iter("text")))
            self.comments.setdefault(note.get("ref", ""), comment(authors.get(note.get("authorId", "")), text))

    def lines(self) -> Iterator[str]:
        number = 0
        for element in self.book.package.stream(self.part, CONTAINERS):
            if element.tag == "row":
                number = int(element.get("r", number + 1))
                is_hidden = is_set(element, "hidden") or float(element.get("ht", 1)) == 0
                yield from sheet_row(number, self.cells_of(element), is_hidden, self.hidden_columns)
            elif element.tag not in CONTAINERS and not LAYOUT.fullmatch(element.tag):
                yield from filter(None, self.lines_beside_rows(element))
        yield from (f"At {place}: {text}" for place, text in self.comments.items())

    def cells_of(self, row: Element) -> dict[int, str]:
        from openpyxl.utils import column_index_from_string

        cells, column = {}, 0
        for cell in row.iterfind("c"):
            place = cell.get("r", "")
            column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
            cells[column] = (self.book.cell_text(cell) if len(cell) else "") + self.comments.pop(place, "")
        return cells

    def lines_beside_rows(self, element: Element) -> Iterator[str]:
        package = self.book.package
        match element.tag:
            case "cols":
                for span in (span for span in element if is_set(span, "hidden")):
                    last = min(int(span.get("max", 0)), MOST_COLUMNS)
                    self.hidden_columns.update(range(max(int(span.get("min", 1)), 1), last + 1))
            case "mergeCells":
                yield labelled("Merged", ", ".join(area.get("ref", "") for area in element))
            case "hyperlinks":
                for link in element:
                    address = "#".join(filter(None, [self.parts.target(link), link.get("location")]))
                    yield labelled(f"Link at {link.get('ref')}", address)
            case "headerFooter":
                texts = (HEADER_CODE.sub(lambda code: code[1] or " ", edge.text or "").strip() for edge in element)
                yield from (labelled("Printed header or footer", text) for text in texts if text)
            case "drawing":
                part = self.parts.target(element)
                drawing = DrawingText(package, part)
                for anchor in package.xml(part):
                    if text := drawing.text_of(anchor).strip():
                        row = anchor.findtext(".//from/row")
                        yield f"At row {int(row) + 1}: {text}" if row else text
            case "AlternateContent" | "controls" if element.find(".//control") is not None:
                for control in element.iter("control"):
                    yield self.control_text(control)
            case "legacyDrawing":  # it is not always well-formed XML, and may only repeat the comments and controls
                kinds = OLD_CONTROL.findall(package.start_of(self.parts.target(element), package.most_bytes))
                package.left_out.update([] if self.parts.related("ctrlProp") else map(bytes.decode, kinds))
            case "extLst":
                package.left_out.update(f"<{feature.tag}>" for feature in element.iterfind("ext/*"))
            case tag:
                package.left_out[f"<{tag}>"] += 1

    def control_text(self, control: Element) -> str:
        part = self.parts.target(control)
        state = self.book.package.xml(part if part.endswith(".xml") else "")
        kind = state.get("objectType", "Control")
        box = tick_box(state.get("checked") == "Checked") if kind in ("CheckBox", "Radio") else "its value is not shown"
        return labelled(f"{kind} {control.get('name')!r} at row {int(control.findtext('.//from/row', '0')) + 1}", box)
