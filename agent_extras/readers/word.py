"""A Word file as text, with Markdown's signs for headings, lists, tables and links."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from agent_extras.readers.drawings import DrawingText
from agent_extras.readers.marks import comment, drop_down, in_font, labelled, linked, marked, proposed, tick_box
from agent_extras.readers.package import Package, is_on, is_set, value_at
from agent_extras.readers.source import table_row
from agent_extras.readers.word_styles import WordStyles, formats_of

CHARACTERS = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-"}
CHANGES = {"ins": "insertion", "del": "deletion", "moveTo": "move to here", "moveFrom": "move from here"}
BOOKKEEPING = re.compile(r"\w+Range(Start|End)|(bookmark|perm)(Start|End)|proofErr|background")
OTHER_CHANGES = re.compile(r"\w+Change|cell(Ins|Del|Merge)")
POWER = re.compile(r"[-−]?\d{1,2}")
LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"?([^"\\\s][^"]*)')
MOST_OPEN_COMMENTS = 50  # each copies the text
MOST_COLUMNS = 63  # as in Word


@dataclass
class Annotations:
    """What the text refers to. A comment is taken out as it is shown, and a note is numbered as it is met."""

    comments: dict[str, str] = field(default_factory=dict)
    note_labels: dict[str, dict[str, str]] = field(default_factory=lambda: {"footnote": {}, "endnote": {}})

    def note_label(self, kind: str, note: Element) -> str:
        labels = self.note_labels[kind]
        return labels.setdefault(note.get("id", ""), f"[^{'end' * (kind == 'endnote')}{len(labels) + 1}]")


def word_lines(package: Package, main_part: str) -> Iterator[str]:
    main, document = DrawingText(package, main_part), package.xml(main_part)
    styles = WordStyles(main.related_xml("styles"), main.related_xml("numbering"))
    annotations = Annotations()

    subjects = commented_texts(document)
    resolved = {entry.get("paraId") for entry in main.related_xml("commentsExtended") if is_set(entry, "done")}
    for part in main.related("comments"):
        reader = WordText(package, part, styles, annotations)
        for remark in package.xml(part):
            key, text = remark.get("id", ""), reader.joined(remark).strip()
            if any(paragraph.get("paraId", "") in resolved for paragraph in remark):
                text += " (resolved)"
            annotations.comments[key] = comment(remark.get("author"), text, subjects[key])

    body = WordText(package, main_part, styles, annotations)
    yield from filter(None, (body.text_of(block).rstrip() for block in document.iterfind("body/*")))

    unused = unused_headers(main, document)
    for kind in ("header", "footer", "footnotes", "endnotes"):
        for part in main.related(kind):
            if text := WordText(package, part, styles, annotations).joined(package.xml(part)).strip():
                yield f"\n[{kind.capitalize()}{' (hidden)' * (part in unused)}]\n{text}"
    yield from annotations.comments.values()
    package.left_out.update("proposed changes of format" for it in document.iter() if OTHER_CHANGES.fullmatch(it.tag))


def unused_headers(main: DrawingText, document: Element) -> set[str]:
    """Word keeps the header and footer of first or even pages when they are turned off."""
    switches = {"first": document.find(".//titlePg"), "even": main.related_xml("settings").find("evenAndOddHeaders")}
    kinds = [kind for kind in switches if not is_on(switches[kind])]
    return {main.target(entry) for entry in document.iterfind(".//sectPr/*") if entry.get("type") in kinds}


def commented_texts(document: Element) -> dict[str, str]:
    texts: dict[str, str] = defaultdict(str)
    open_ranges: set[str] = set()
    for element in document.iter():
        if element.tag == "commentRangeStart" and len(open_ranges) < MOST_OPEN_COMMENTS:
            open_ranges.add(element.get("id", ""))
        elif element.tag == "commentRangeEnd":
            open_ranges.discard(element.get("id", ""))
        elif element.tag in ("t", "delText", "p"):
            for key in open_ranges:
                texts[key] += " " if element.tag == "p" else element.text or ""
    return texts


class WordText(DrawingText):
    def __init__(self, package: Package, part: str, styles: WordStyles, annotations: Annotations) -> None:
        super().__init__(package, part)
        self.styles = styles
        self.annotations = annotations
        self.field_code = ""

    def text_of(self, element: Element) -> str:
        match tag := element.tag:
            case "p":
                return self.paragraph_text(element)
            case "r":
                return self.styled_run_text(element)
            case "delText":
                return element.text or ""
            case "sym":
                return in_font(chr(int(element.get("char", "20"), 16)), element.get("font", ""))
            case "tr":
                return f"{table_row(self.cells_of(element))}{row_changes(element)}\n"
            case "hyperlink":
                anchor = f"#{element.get('anchor')}" if element.get("anchor") and self.target(element) else ""
                return linked(self.joined(element), self.target(element) + anchor)
            case "sdt":
                return self.control_text(element)
            case "instrText" | "delInstrText":
                self.field_code += element.text or ""
                return ""
            case "fldChar":
                return self.field_text(element)
            case "fldSimple":
                link = LINK_FIELD.match(element.get("instr", ""))
                return linked(self.joined(element), link[1] if link else "")
            case "commentReference":
                return self.annotations.comments.pop(element.get("id", ""), "")
            case "footnoteReference" | "endnoteReference":
                return self.annotations.note_label(tag.removesuffix("Reference"), element)
            case "footnote" | "endnote":
                text = self.joined(element).lstrip()
                return f"{self.annotations.note_label(tag, element)}: {text}" if text else ""
            case "rt":  # how the characters after it are pronounced
                return f"({self.joined(element)})"
            case "imagedata":
                self.account_for(element)
                return labelled("Picture", element.get("title", ""))
            case "textpath":
                return labelled("Watermark or WordArt", element.get("string", ""))
            case "txBody":  # a drawing's own text, which is not in Word's markup
                return DrawingText(self.package, "").text_of(element)
            case _ if tag in CHANGES:
                text = self.joined(element)
                return proposed(CHANGES[tag], element.get("author"), text) if text.strip() else text
            case _ if tag in CHARACTERS or BOOKKEEPING.fullmatch(tag):
                return CHARACTERS.get(tag, "")
        return super().text_of(element)

    def paragraph_text(self, paragraph: Element) -> str:
        chain = self.styles.with_styles(paragraph, "pPr/pStyle")
        mark = self.styles.mark_of(chain)
        text = marked(self.joined(paragraph), formats_of(chain[1:]))
        return f"{mark}{text.rstrip()}\n" if text.strip() or re.search(r"\w", mark) else ""

    def styled_run_text(self, run: Element) -> str:
        font = value_at(run, "rPr/rFonts", "", "ascii")
        text = "".join(in_font(child.text or "", font) if child.tag == "t" else self.text_of(child) for child in run)
        formats = formats_of(self.styles.with_styles(run, "rPr/rStyle"))
        if text.startswith("[^"):  # a note's sign is raised, and is no power
            return text
        if POWER.fullmatch(text) and re.match(r"[4-9]|\d\d", value_at(run, "rPr/position")):  # in half points
            formats.append("superscript")
        if (change := run.find("rPr/rPrChange")) is not None and formats_of([change]) != formats_of([run]):
            return proposed("change of format", change.get("author"), marked(text, formats))
        return marked(text, formats)

    def cells_of(self, row: Element) -> Iterator[str]:
        """One for each column, so that a value after merged cells stays under its heading."""
        yield from [""] * min(int(value_at(row, "trPr/gridBefore", "0")), MOST_COLUMNS)
        for cell in row:
            if cell.tag in ("sdtContent", "customXml") or cell.find("sdtContent/tc[2]") is not None:
                yield from self.cells_of(cell)
            elif (text := self.text_of(cell)) or cell.tag in ("tc", "sdt"):
                yield text
                yield from [""] * (min(int(value_at(cell, "tcPr/gridSpan", "1")), MOST_COLUMNS) - 1)

    def control_text(self, control: Element) -> str:
        text = self.joined(control)
        line_end = "\n" if text.endswith("\n") else ""
        if control.find("sdtPr/checkbox") is not None:
            box = tick_box(is_on(control.find("sdtPr/checkbox/checked")))
            return text if box in text else box + text.lstrip("☐☒")
        if is_on(control.find("sdtPr/showingPlcHdr")):
            return labelled("Not filled in", text) + line_end
        choices = [item.get("displayText") or item.get("value", "") for item in control.iterfind("sdtPr/*/listItem")]
        return drop_down(text, choices) + line_end if choices else text

    def field_text(self, boundary: Element) -> str:
        """A field is a code and then, usually, its result as ordinary text."""
        code, self.field_code = self.field_code.strip(), ""
        if (box := boundary.find("ffData/checkBox")) is not None:
            return tick_box(is_on(box.find("default" if box.find("checked") is None else "checked")))
        if choices := [entry.get("val", "") for entry in boundary.iterfind("ffData/ddList/listEntry")]:
            chosen = int(value_at(boundary, ".//result") or value_at(boundary, ".//default", "0"))
            return drop_down("".join(choices[chosen : chosen + 1]), choices)
        if link := LINK_FIELD.match(code):
            return labelled("Link", link[1])
        has_no_result = boundary.get("fldCharType") == "end" and code and not code.startswith(("FORM", "XE "))
        return labelled("Field", code) if has_no_result else ""


def row_changes(row: Element) -> str:
    changes = (change for change in row.iterfind("trPr/*") if change.tag in CHANGES)
    return "".join(proposed(f"{CHANGES[change.tag]} of this row", change.get("author")) for change in changes)
