"""A Word file as text, with Markdown's signs for headings, lists, tables and links."""

import io
from collections.abc import Iterator
from typing import Any

from agent_extras.optional import require
from agent_extras.readers.source import table_row

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
LINK_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
WORD_SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
WORD_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
WORD_UNSEEN = ("pPr", "del", "moveFrom", "Fallback")  # formatting, tracked deletions, a text box's second copy
PICTURES = ("pic", "imagedata", "chart")
EQUATION_PARTS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})"}
RUN_FORMATS = {"strike": "~~{}~~", "dstrike": "~~{}~~", "superscript": "^({})", "vanish": "[Hidden: {}]"}
MOST_COLUMNS = 63  # as in Word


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
        if tag in PICTURES:
            return "[Picture]"
        if tag in ("footnoteReference", "endnoteReference"):
            return f"[^{element.get(WORD + 'id')}]"
        if tag == "tr":
            return table_row(self.cells_of(element)) + "\n"

        text = "".join(map(self.text_of, element))
        if not text.strip():
            return "" if tag == "p" else text
        if tag == "p":
            return f"{self.mark_of(element)}{text}\n"
        if tag == "r" and element.find(WORD + "t") is not None:
            return with_formats(text, element)
        if tag in EQUATION_PARTS:  # or a half would read as 12
            return EQUATION_PARTS[tag].format(text)
        if tag in ("footnote", "endnote"):
            return f"[^{element.get(WORD + 'id')}]: {text}"
        if tag == "hyperlink" and element.get(LINK_ID) in self.links:
            return f"[{text}]({self.links[element.get(LINK_ID)]})"
        return text

    def cells_of(self, row: Any) -> Iterator[str]:
        """One for each column, so that a value after merged cells stays under its heading."""
        yield from [""] * column_count(row, f"{WORD}trPr/{WORD}gridBefore")
        for cell in row:
            if tag_of(cell) in ("tc", "sdt"):
                yield self.text_of(cell)
                yield from [""] * (column_count(cell, f"{WORD}tcPr/{WORD}gridSpan") - 1)

    def mark_of(self, paragraph: Any) -> str:
        """Markdown's sign for a heading or for an item of a list."""
        style = self.styles.get(paragraph.style, "")
        if style.startswith("Heading ") and style[-1].isdecimal():
            return "#" * int(style[-1]) + " "
        if style.startswith("List ") or paragraph.find(f"{WORD}pPr/{WORD}numPr") is not None:
            return "- "
        return ""


def column_count(element: Any, path: str) -> int:
    setting = element.find(path)
    return 0 if setting is None else min(int(setting.get(WORD + "val")), MOST_COLUMNS)


def with_formats(text: str, run: Any) -> str:
    """Marks the formats that change what text means: a price that is struck out, or the 2 of 10²."""
    for setting in run.iterfind(f"{WORD}rPr/*"):
        tag, value = tag_of(setting), setting.get(WORD + "val")
        form = RUN_FORMATS.get(value if tag == "vertAlign" else tag)
        if form and value not in ("0", "false", "off"):
            text = form.format(text)
    return text


def tag_of(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
