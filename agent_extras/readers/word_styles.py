"""What a Word file's styles and lists make of its text. The number of a clause is stored nowhere, and is counted."""

import re
from xml.etree.ElementTree import Element

from agent_extras.readers.marks import bullet, numeral
from agent_extras.readers.package import is_on, value_at

MOST_ANCESTORS = 20
NUMBER_STYLES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}


class WordStyles:
    def __init__(self, styles: Element, numbering: Element) -> None:
        self.styles = {style.get("styleId", ""): style for style in styles.iter("style")}
        self.lists = {entry.get("numId", ""): entry for entry in numbering.iter("num")}
        self.designs = {entry.get("abstractNumId", ""): entry for entry in numbering.iter("abstractNum")}
        self.counts: dict[Element, dict[int, int]] = {}  # by design and level
        self.begun: set[tuple[str, int]] = set()

    def with_styles(self, element: Element, path: str) -> list[Element]:
        """A paragraph or a run, then its style, then what that is based on."""
        chain = [element]
        name = value_at(element, path)
        while name in self.styles and len(chain) < MOST_ANCESTORS:
            chain.append(self.styles[name])
            name = value_at(chain[-1], "basedOn")
        return chain

    def mark_of(self, chain: list[Element]) -> str:
        """Markdown's sign for a heading, and the paragraph's number or bullet."""
        name = value_at(chain[1], "name").lower() if chain[1:] else ""
        heading = re.fullmatch(r"heading (\d)", name)
        depth = int(heading[1]) if heading else int(inherited(chain, "pPr/outlineLvl") or 9) + 1
        return ("#" * depth + " " if depth <= 9 else "") + self.label_of(chain)

    def label_of(self, chain: list[Element]) -> str:
        list_id = inherited(chain, "pPr/numPr/numId")
        if list_id not in self.lists:
            return ""
        entry, design = self.lists[list_id], self.design_of(list_id)
        levels = {int(level.get("ilvl", 0)): level for level in (*design.iter("lvl"), *entry.iter("lvl"))}
        style_ids = [style.get("styleId") for style in chain]
        by_style = (at for at, level in levels.items() if value_at(level, "pStyle") in style_ids)
        depth = min(int(inherited(chain, "pPr/numPr/ilvl") or next(by_style, 0)), 8)
        level = levels.get(depth, Element("lvl"))

        def start(at: int) -> int:
            return int(value_at(levels.get(at, level), "start", "0"))

        # Lists of one design count on from each other, unless one says where it starts.
        counts = self.counts.setdefault(design, {})
        counts[depth] = counts.get(depth, start(depth) - 1) + 1
        restart = value_at(entry, f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart and (list_id, depth) not in self.begun:
            counts[depth] = int(restart)
        self.begun.add((list_id, depth))
        for at, other in levels.items():
            if at < depth:
                counts.setdefault(at, start(at))
            elif at > depth and depth < int(value_at(other, "lvlRestart", "9")):
                counts.pop(at, None)

        def number(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            style = "" if is_on(level.find("isLgl")) else value_at(levels.get(at, level), ".//numFmt")
            return "" if style == "none" else numeral(counts.get(at, 1), NUMBER_STYLES.get(style, "1"))

        label = value_at(level, "lvlText")[:100]
        if value_at(level, "numFmt", "bullet") == "bullet" and "%" not in label:
            return f"{'  ' * depth}{bullet(label, value_at(level, 'rPr/rFonts', '', 'ascii'))} "
        label = re.sub(r"%(\d)", number, label)
        return f"{'  ' * depth}{label} " if label else ""

    def design_of(self, list_id: str) -> Element:
        design = self.designs.get(value_at(self.lists[list_id], "abstractNumId"), Element("abstractNum"))
        if link := value_at(design, "numStyleLink"):
            return next((other for other in self.designs.values() if value_at(other, "styleLink") == link), design)
        return design


def inherited(chain: list[Element], path: str) -> str:
    return next(filter(None, (value_at(element, path) for element in chain)), "")


def formats_of(chain: list[Element]) -> list[str]:
    """Those that change what a run means. The nearest setting wins."""
    settings = {setting.tag: setting for element in reversed(chain) for setting in element.iterfind("rPr/*")}
    formats = [settings["vertAlign"].get("val", "")] if "vertAlign" in settings else []
    names = {"strike": "struck", "dstrike": "struck", "vanish": "hidden", "highlight": "highlighted"}
    if "color" in settings and settings["color"].get("val", "").upper() == "FFFFFF":
        formats.append("white")
    return formats + [name for tag, name in names.items() if is_on(settings.get(tag))]
