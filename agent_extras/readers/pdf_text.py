"""A PDF's page as text, with its form fields, links and comments, and a count of what text cannot show."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agent_extras.readers.marks import by, comment, labelled, marked, rejoined, tick_box
from agent_extras.readers.source import not_shown

PAINTING = {b"S", b"s", b"f", b"f*", b"B", b"B*", b"b", b"b*", b"sh"}
INVISIBLE = 3  # a mode of drawing text
MOST_RULES = 500  # each is compared with all the text; a page with more is a drawing
NO_TEXT = "[No text."


@dataclass
class Fragment:
    text: str
    baseline: float
    size: float
    left: float

    def is_crossed_by(self, left: float, right: float, height: float) -> bool:
        """pypdf gives no widths, so the line must begin with the text, and be about as long."""
        most_width = self.size * len(self.text.strip())
        fits = abs(left - self.left) < 1 and 0.25 * most_width < right - left < 0.8 * most_width
        return fits and 0.15 * self.size < height - self.baseline < 0.45 * self.size


class PageText:
    def __init__(self, page: Any) -> None:
        self.page = page
        self.fragments: list[Fragment] = []
        self.left_out: Counter[str] = Counter()
        self.has_invisible_text = False
        self.pen = [0.0, 0.0]
        self.rules: list[tuple[float, float, float]] = []  # level lines: left, right and height

    def lines(self) -> Iterator[str]:
        text = self.page.extract_text(visitor_text=self.note_text, visitor_operand_before=self.note_operator)
        text = rejoined(self.with_marks(text)).strip()
        yield text or f"{NO_TEXT} It may be a scan: `pdftoppm` makes a picture of it.]"
        if self.has_invisible_text:
            yield "[Some of this text is invisible on the page, as that of a scan is.]"
        for reference in self.page.annotations or ():
            if annotation := reference.get_object():
                yield from filter(None, [self.annotation_text(annotation)])
        yield from not_shown(self.left_out)

    def note_text(self, text: str, page_matrix: list[float], matrix: list[float], _: object, size: float) -> None:
        from pypdf import mult

        _, _, slant, height, left, baseline = mult(matrix, page_matrix)
        if text:
            self.fragments.append(Fragment(text, baseline, size * math.hypot(slant, height), left))

    def note_operator(self, operator: bytes, operands: Any, matrix: list[float], *_: object) -> None:
        if operator in (b"m", b"l", b"re"):
            with suppress(ValueError, TypeError):  # a flawed drawing must not cost the text
                self.note_path(operator, [float(number) for number in operands], matrix)
        elif operator in (b"Do", b"INLINE IMAGE"):
            self.left_out["pictures or figures"] += 1
        elif operator in PAINTING:
            self.left_out["drawn lines and shapes"] += 1
        elif operator == b"Tr" and operands == [INVISIBLE]:
            self.has_invisible_text = True

    def note_path(self, operator: bytes, numbers: list[float], matrix: list[float]) -> None:
        """Text is struck out by a level line or a thin rectangle, which is all that the file knows of it."""
        from pypdf import mult

        x, y, width, height = [*numbers, 0, 0][:4]
        start = mult([1, 0, 0, 1, x, y], matrix)[4:] if operator == b"re" else self.pen
        self.pen = mult([1, 0, 0, 1, x + width, y + height], matrix)[4:]
        if operator != b"m" and abs(start[1] - self.pen[1]) < 1.5 and abs(start[0] - self.pen[0]) > 3:
            self.rules.append((min(start[0], self.pen[0]), max(start[0], self.pen[0]), (start[1] + self.pen[1]) / 2))

    def with_marks(self, text: str) -> str:
        """A power or an index is only smaller type, a little off the line."""
        pieces, position = [], 0
        line = Fragment("", 0, 0, 0)
        for fragment in self.fragments:
            words = fragment.text.strip()
            start = text.find(words, position)
            if not words or start < 0:
                continue

            rise = fragment.baseline - line.baseline
            if fragment.size < 0.85 * line.size and 0.08 * line.size < abs(rise) < 0.6 * line.size:
                pieces += [text[position:start].strip(), marked(words, ["superscript" if rise > 0 else "subscript"])]
            else:
                is_struck = any(fragment.is_crossed_by(*rule) for rule in self.rules[:MOST_RULES])
                pieces += [text[position:start], labelled("Struck out, all or most", words) if is_struck else words]
                line = fragment
            position = start + len(words)
        return "".join(pieces) + text[position:]

    def annotation_text(self, annotation: Any) -> str:
        kind = str(annotation.get("/Subtype", "/Annotation"))[1:]
        if kind == "Widget":
            return field_text(annotation)
        if kind == "Popup":  # the window of another annotation
            return ""

        bottom, top = sorted(map(float, entry(annotation, "/Rect", [0] * 4)[1::2]))
        beside = " ".join("".join(part.text for part in self.fragments if bottom <= part.baseline <= top).split())
        if kind == "Link":
            address = entry(entry(annotation, "/A", {}), "/URI")
            return labelled(f'Link in the line "{beside[:100]}"', str(address)) if address else ""

        author, remark = entry(annotation, "/T"), str(entry(annotation, "/Contents"))
        if kind in ("Text", "FreeText"):
            return comment(author, remark, beside)
        return labelled(f"{kind} mark{by(author)}" + (f' within "{beside[:300]}"' if beside else ""), remark)


def entry(dictionary: Any, key: str, default: Any = "") -> Any:
    """Unlike `get`, indexing follows a reference to another object."""
    return dictionary[key] if key in dictionary else default  # noqa: SIM401


def field_text(widget: Any) -> str:
    """What was typed or ticked in a form is not part of the page's text."""
    field = widget if "/T" in widget else entry(widget, "/Parent", widget)
    value = field.get_inherited("/V", "")
    if field.get_inherited("/FT") == "/Btn":
        state = entry(widget, "/AS", value or "/Off")
        value = tick_box(state != "/Off") + ("" if state in ("/Off", "/Yes", "/On") else f" {str(state)[1:]}")
    elif isinstance(value, dict):
        value = "[Signed]" if field.get_inherited("/FT") == "/Sig" else "[Not shown]"
    return f"{entry(field, '/T')}: {value or '[Not filled in]'}"
