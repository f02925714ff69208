"""OpenDocument texts, spreadsheets and slides, as LibreOffice saves them, in the notation of the Office readers.

All text in this format stands between the tags, and a cell stores what it shows. So the walk shows whatever it does not
know, and counts each unknown element that has no text.
"""

import posixpath
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from agent_extras.readers.cells import MOST_COLUMNS, sheet_row, with_exact
from agent_extras.readers.equations import mathml_equation
from agent_extras.readers.marks import (
    bullet,
    comment,
    drop_down,
    in_font,
    labelled,
    linked,
    marked,
    numeral,
    proposed,
    tick_box,
)
from agent_extras.readers.package import Package, is_set, value_at
from agent_extras.readers.source import table_row

SHEET_CONTAINERS = {"document-content", "body", "spreadsheet", "table", "table-rows", "table-columns"}
SHEET_CONTAINERS |= {"table-header-rows", "table-header-columns", "table-row-group", "table-column-group"}
PLAIN = ("#ffffff", "transparent")  # backgrounds
STORED_VALUE = re.compile(r"((boolean|string|date|time)-)?value")
FORMATTING = re.compile(
    r"[\w-]+-(decls|source|settings|mark(-start|-end)?|geometry)|bookmark[\w-]*|table-columns?|scripts"
    r"|table-header-columns|page-thumbnail|settings|database-ranges|table-protection|glue-point|number|par|theme|sheet-name"
)


def opendocument_lines(package: Package, is_spreadsheet: bool) -> Iterator[str]:
    reader = OpenText(package)
    styles = package.xml("styles.xml")
    reader.learn_styles(styles)

    if is_spreadsheet:
        yield from sheet_lines(reader)
    else:
        content = package.xml("content.xml")
        reader.learn_styles(content)
        yield from filter(None, (reader.text_of(block).rstrip() for block in content.iterfind("body/*/*")))

    used = {style.get("master-page-name") for style in reader.styles.values()}
    for master in styles.iterfind("master-styles/master-page"):
        edges = (edge for edge in master if not edge.get("class") and edge.get("display") != "false")
        if master.get("name") in used or not is_spreadsheet:
            text = "".join(reader.text_of(edge) for edge in edges if edge.tag != "notes").strip()
            yield from [f"\n[Header, footer or background]\n{text}"] if text else []


def sheet_lines(reader: "OpenText") -> Iterator[str]:
    rows = columns = 0
    hidden_columns: set[int] = set()
    for element in reader.package.stream("content.xml", SHEET_CONTAINERS):
        is_hidden = element.get("visibility", "visible") != "visible"
        if element.tag == "automatic-styles":
            reader.learn_styles(element)
        elif element.tag == "table":
            rows, columns, hidden_columns = 0, 0, set()
            yield f"\n## {element.get('name')}{' (hidden)' if 'hidden' in reader.formats_of(element) else ''}"
        elif element.tag == "table-column":
            span = range(columns + 1, min(columns + repeats(element, "columns"), MOST_COLUMNS) + 1)
            columns += len(span)
            hidden_columns.update(span if is_hidden else ())
            reader.column_styles.update(dict.fromkeys(span, element.get("default-cell-style-name", "")))
        elif element.tag == "table-row":
            first, rows = rows + 1, rows + repeats(element, "rows")
            number = f"{first}-{rows} (each)" if rows > first else first
            yield from sheet_row(number, reader.cells_of(element), is_hidden, hidden_columns)
        elif element.tag not in SHEET_CONTAINERS and (text := reader.text_of(element).strip()):
            yield text


def stored_value(element: Element) -> str:
    """A script may write a cell or a field without the text that it shows."""
    return next((value for name, value in element.items() if STORED_VALUE.fullmatch(name)), "")


def repeats(element: Element, kind: str) -> int:
    return int(element.get(f"number-{kind}-repeated", 1))


class OpenText:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.styles: dict[str, Element] = {}
        self.list_styles: dict[str, Element] = {}
        self.column_styles: dict[int, str] = {}
        self.counts: dict[str, list[int]] = {}  # by a list's style, the latest number on each level
        self.changes: dict[str, Element] = {}
        self.controls: dict[str, Element] = {}
        self.slides = 0

    def learn_styles(self, root: Element) -> None:
        self.styles |= {style.get("name", ""): style for style in root.iter("style")}
        self.list_styles |= {style.get("name", ""): style for style in root.iter("list-style")}
        for style in root.iter("outline-style"):
            self.list_styles["outline"] = style

    def settings_of(self, element: Element, default_style: str = "") -> dict[str, str]:
        settings: dict[str, str] = {}
        name, seen = element.get("style-name", default_style), set()
        while name in self.styles and name not in seen:
            seen.add(name)
            for properties in self.styles[name]:
                settings = properties.attrib | settings
            name = self.styles[name].get("parent-style-name", "")
        return settings

    def formats_of(self, element: Element, default_style: str = "") -> list[str]:
        settings = self.settings_of(element, default_style)
        position = settings.get("text-position", "0%").split()[0]
        applies = {
            "subscript" if position.startswith(("sub", "-")) else "superscript": position not in ("0%", "0"),
            "struck": settings.get("text-line-through-style", "none") != "none",
            "white": element.tag == "span" and settings.get("color") == "#ffffff",
            "highlighted": element.tag == "span" and settings.get("background-color", "#ffffff") not in PLAIN,
            "hidden": settings.get("display") in ("none", "false") or settings.get("visibility") == "hidden",
        }
        return [name for name in applies if applies[name]] + ["hidden"] * (element.get("display") == "none")

    def inner_text(self, element: Element) -> str:
        texts = [element.text, *(text for child in element for text in (self.text_of(child), child.tail))]
        is_running_text = element.tag in ("p", "h", "span", "a")  # elsewhere, white space only indents the XML
        return "".join(text for text in texts if text and (is_running_text or text.strip()))

    def text_of(self, element: Element) -> str:
        match tag := element.tag:
            case "s":
                return " " * min(int(element.get("c", 1)), 100)
            case "tab" | "line-break":
                return "\t" if tag == "tab" else "\n"
            case "p" | "h":
                return self.paragraph_text(element)
            case "span" | "section":
                font = self.settings_of(element).get("font-name", "")
                return marked(in_font(self.inner_text(element), font), self.formats_of(element))
            case "a":
                return linked(self.inner_text(element), element.get("href", ""))
            case "list":
                return self.list_text(element, element.get("style-name", ""), 1)
            case "table-row":
                cells = self.cells_of(element)
                return table_row(cells.get(column, "") for column in range(1, max(cells, default=0) + 1)) + "\n"
            case "note":
                return labelled(f"Note {element.findtext('note-citation')}", "".join(map(self.text_of, element[1:])))
            case "annotation":
                body = (child for child in element if child.tag in ("p", "list"))
                return comment(element.findtext("creator"), "".join(map(self.text_of, body)))
            case "annotation-end":
                return "[End of the commented text]"
            case "fieldmark" | "fieldmark-start":
                return field_text(element)
            case "tracked-changes" if element.find("changed-region") is not None:
                self.changes |= {region.get("id", ""): region[0] for region in element if len(region)}
                return ""
            case "change" | "change-start" | "change-end":
                return self.change_text(element)
            case "forms":
                self.controls |= {control.get("id", ""): control for control in element.iter()}
                return ""
            case "control":
                return control_text(self.controls.get(element.get("control", ""), element))
            case "page":
                self.slides += 1
                hidden = " (hidden)" if "hidden" in self.formats_of(element) else ""
                return f"## Slide {self.slides}{hidden}\n{self.inner_text(element)}"
            case "notes" | "desc" | "title" | "hidden-text" | "hidden-paragraph":
                text = self.inner_text(element) or element.get("string-value", "")
                return labelled(tag.capitalize().replace("Desc", "Description"), text) if text.strip() else ""
            case "image" | "object":
                return self.embedded_text(element)
            case _ if FORMATTING.fullmatch(tag):
                return ""

        text = self.inner_text(element) or stored_value(element)
        if not text and ((element.attrib and not len(element)) or tag == "custom-shape"):
            self.package.left_out[f"<{tag}>"] += 1
        return text

    def paragraph_text(self, paragraph: Element, label: str | None = None) -> str:
        text = marked(self.inner_text(paragraph), self.formats_of(paragraph))
        depth = min(int(paragraph.get("outline-level", 1)), 10) if paragraph.tag == "h" else 0
        if label is None and depth and not is_set(paragraph, "is-list-header"):
            start = paragraph.get("start-value", "")
            if is_set(paragraph, "restart-numbering"):
                del self.counts.get("outline", [])[depth - 1 :]
            label = self.label("outline", depth, start if start.isdecimal() else None)
        return f"{'#' * depth}{' ' * bool(depth)}{label or ''}{text}\n" if text.strip() else ""

    def list_text(self, element: Element, style: str, depth: int) -> str:
        if depth == 1 and not is_set(element, "continue-numbering") and not element.get("continue-list"):
            self.counts.pop(style, None)

        texts = []
        for item in element:
            for child in item:
                if child.tag == "list":
                    texts.append(self.list_text(child, style, depth + 1))
                elif child is item[0] and item.tag == "list-item" and child.tag in ("p", "h"):
                    label = self.label(style, depth, item.get("start-value"))
                    texts.append(self.paragraph_text(child, "  " * (depth - 1) + label))
                else:
                    texts.append(self.text_of(child))
        return "".join(texts)

    def label(self, style: str, depth: int, start: str | None = None) -> str:
        """Counts an item, and gives its number or bullet."""
        levels = {int(level.get("level", 0)): level for level in self.list_styles.get(style, ())}
        chain = [levels.get(at, Element("level")) for at in range(1, depth + 1)]
        level, earlier = chain[-1], self.counts.get(style, [])
        counts = earlier[:depth] + [int(above.get("start-value", 1)) for above in chain[len(earlier) :]]
        counts[-1] = int(start) if start else counts[-1] + (len(earlier) >= depth)
        self.counts[style] = counts

        if not level.get("num-format"):
            sign = bullet(level.get("bullet-char", ""), value_at(level, "text-properties", "", "font-name"))
            return "" if "num-format" in level.attrib or style == "outline" else f"{sign} "
        numbers = [numeral(count, above.get("num-format", "1")) for count, above in zip(counts, chain, strict=True)]
        shown = ".".join(numbers[-int(level.get("display-levels", 1)) :])
        return f"{level.get('num-prefix', '')}{shown}{level.get('num-suffix', '')} "

    def cells_of(self, row: Element) -> dict[int, str]:
        cells, column = {}, 1
        for cell in row:
            text = self.inner_text(cell).strip() or marked(stored_value(cell), ["hidden"] if len(cell) else [])
            if cell.get("formula"):
                self.package.left_out["formulas behind results"] += 1
            if (moment := cell.get("date-value")) and moment != text:
                text += f" (={moment})"
            elif cell.get("value"):
                text = with_exact(text, float(cell.get("value", 0))).strip()

            end = min(column + repeats(cell, "columns"), MOST_COLUMNS + 1)
            if text := text or cell.get("formula", "").removeprefix("of:"):
                text = marked(text, self.formats_of(cell, self.column_styles.get(column, "")))
                cells.update(dict.fromkeys(range(column, end), text))
            column = end
        return cells

    def change_text(self, mark: Element) -> str:
        change = self.changes.get(mark.get("change-id", ""), Element("change"))
        author = change.findtext("change-info/creator")
        if mark.tag == "change":
            self.changes.pop(mark.get("change-id", ""), None)
            return proposed(change.tag, author, "".join(map(self.text_of, change[1:])))
        return proposed(change.tag, author).removesuffix("]") + ": " if mark.tag == "change-start" else "]"

    def embedded_text(self, element: Element) -> str:
        part = posixpath.normpath(element.get("href", "")).lower()
        if element.tag == "image":
            self.package.unread.discard(part)
            return "" if part.startswith("objectreplacements") else "[Picture]"

        content = next(element.iterfind("math"), self.package.xml(f"{part}/content.xml"))
        if content.tag == "math":
            return mathml_equation(content)
        if (chart := content.find("body/chart/chart")) is None:
            return "[Embedded object, not shown]"
        words = (*chart.iterfind(".//title/p"), *chart.iterfind("subtitle/p"), *chart.iterfind("table//table-row"))
        for description in chart.iterfind(".//table-cell/g"):  # the address of the cells that a figure came from
            description.clear()
        kind = chart.get("class", "").removeprefix("chart:")
        return f"[Chart: {kind}, without number formats]\n{''.join(map(self.text_of, words))}[End of chart]\n"


def field_text(field: Element) -> str:
    """A form field that came from Word."""
    settings = {setting.get("name"): setting.get("value", "") for setting in field}
    if choices := [entry.get("value", "") for entry in field if entry.get("name") == "Dropdown_ListEntry"]:
        return drop_down("".join(choices[int(settings.get("Dropdown_Selected", 0)) :][:1]), choices)
    return tick_box(settings.get("Checkbox_Checked") == "true") if "CHECKBOX" in field.get("type", "") else ""


def control_text(control: Element) -> str:
    if control.tag in ("checkbox", "radio"):
        is_ticked = control.get("current-state") == "checked" or is_set(control, "current-selected")
        return f"{tick_box(is_ticked)} {control.get('label', '')}"
    chosen = (option.get("label", "") for option in control if is_set(option, "current-selected"))
    return labelled("Form field", control.get("current-value") or ", ".join(chosen) or control.get("label", ""))
