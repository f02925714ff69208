"""What Word, Excel and PowerPoint share: shapes and their text, pictures, tables, charts and equations.

Nothing is dropped for being unknown. The walk goes into every element, and counts each one that it can neither show
nor recognise as formatting.
"""

import re
from collections.abc import Iterable
from itertools import chain
from xml.etree.ElementTree import Element

from agent_extras.readers.charts import chart_lines, diagram_lines
from agent_extras.readers.equations import office_equation
from agent_extras.readers.marks import bullet, in_font, labelled, linked, marked, numeral
from agent_extras.readers.package import Package, is_set, value_at
from agent_extras.readers.source import table_row

FORMATTING = re.compile(
    r"""(?x) \w*Pr(Ex)? | xfrm | style | lstStyle | tblGrid | clrMapOvr | bg | transition | timing | creationId | modId
    | simplePos | position[HV] | sizeRel[HV] | extent | effectExtent | wrap\w* | from | to | pos | ext | clientData
    | custDataLst | (row|col)Id | stroke | fill | path | formulas | lock | shadow | shapetype | handles | anchorlock"""
)
FILE_NAME = re.compile(r"image\d*\.\w+")  # which libraries give as a picture's description
PRIVATE_SIGN = re.compile("[\uf000-\uf0ff]")
SHAPES = ("sp", "wsp", "cxnSp", "grpSp", "pic", "graphicFrame", "inline", "anchor")
BULLETS = ("buNone", "buAutoNum", "buChar", "buBlip")
NUMBER_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
NUMBER_FORMS = {"ParenBoth": "({}) ", "ParenR": "{}) ", "Plain": "{} "}


class DrawingText:
    """The text of one part of a package."""

    def __init__(self, package: Package, part: str) -> None:
        self.package = package
        self.relations = package.relations(part)

    def related(self, kind: str) -> list[str]:
        return [relation.target for relation in self.relations.values() if relation.kind == kind]

    def related_xml(self, kind: str) -> Element:
        return self.package.xml(next(iter(self.related(kind)), ""))

    def target(self, element: Element | None, attribute: str = "r:id") -> str:
        relation = None if element is None else self.relations.get(element.get(attribute, ""))
        return relation.target if relation else ""

    def account_for(self, element: Element) -> None:
        """The parts that an element refers to are named where it stands, so the closing line need not count them."""
        for inner in element.iter():
            self.package.unread -= {self.target(inner, key) for key in inner.attrib if key.startswith("r:")}

    def joined(self, elements: Iterable[Element]) -> str:
        return "".join(map(self.text_of, elements))

    def text_of(self, element: Element) -> str:
        match element.tag:
            case "t" | "text":
                return element.text or ""
            case "br":
                return "\n"
            case "r" | "fld":
                return self.run_text(element)
            case "txBody":
                return self.numbered_paragraphs(element)
            case "p":
                text = self.joined(element)
                return f"{text}\n" if text.strip() else ""
            case "tr":
                return table_row(map(self.joined, element.iterfind("tc"))) + "\n"
            case "oMath" | "oMathPara":
                return office_equation(element)
            case "AlternateContent":  # the same thing twice: for new programs, and for old ones
                self.account_for(element)
                return next(filter(None, map(self.joined, element)), "")
            case "chart" | "relIds":
                return self.figure_text(element)
            case "oleObj" | "OLEObject" | "oleObject":
                self.account_for(element)
                return labelled("Embedded object, not shown", element.get("progId") or element.get("ProgID", ""))
            case "ext" if element.get("uri"):  # where newer programs put what they add
                return self.joined(element)
            case tag if tag in SHAPES:
                return self.shape_text(element)
            case tag if FORMATTING.fullmatch(tag):
                return ""

        if not len(element) and (element.attrib or (element.text or "").strip()):
            self.package.left_out[f"<{element.tag}>"] += 1
        return self.joined(element)

    def run_text(self, run: Element) -> str:
        formats = []
        if value_at(run, "rPr", "noStrike", "strike") != "noStrike":
            formats.append("struck")
        if run.find("rPr/highlight") is not None:
            formats.append("highlighted")
        if rise := float(value_at(run, "rPr", "0", "baseline").removesuffix("%")):
            formats.append("superscript" if rise > 0 else "subscript")

        font, sign_font = (value_at(run, f"rPr/{use}", "", "typeface") for use in ("latin", "sym"))
        text = in_font(PRIVATE_SIGN.sub(lambda sign: in_font(sign[0], sign_font), self.joined(run)), font)
        return linked(marked(text, formats), self.target(run.find("rPr/hlinkClick")))

    def numbered_paragraphs(self, body: Element) -> str:
        lines = []
        counts: dict[int, int] = {}
        for paragraph in body:
            if not (text := self.text_of(paragraph)):
                continue
            level = min(int(value_at(paragraph, "pPr", "0", "lvl")), 8)
            settings = [*paragraph.iterfind("pPr"), *body.iterfind(f"lstStyle/lvl{level + 1}pPr")]
            nearest = next((one for one in settings if any(entry.tag in BULLETS for entry in one)), Element("pPr"))
            scheme = value_at(nearest, "buAutoNum", "", "type")
            counts = {above: counts[above] for above in counts if above < level or (above == level and scheme)}
            if scheme:
                counts[level] = counts.get(level, int(value_at(nearest, "buAutoNum", "1", "startAt")) - 1) + 1
                form = next((form for end, form in NUMBER_FORMS.items() if scheme.endswith(end)), "{}. ")
                text = form.format(numeral(counts[level], NUMBER_STYLES.get(scheme[:7], "1"))) + text
            elif letter := value_at(nearest, "buChar", "", "char"):
                text = f"{bullet(letter, value_at(nearest, 'buFont', '', 'typeface'))} {text}"
            lines.append("  " * level + text)
        return "".join(lines)

    def shape_text(self, shape: Element) -> str:
        about = next(chain(shape.iterfind("docPr"), shape.iterfind("*/cNvPr")), Element("cNvPr"))
        if shape.tag == "pic":
            self.account_for(shape)
            is_media = any(shape.find(f".//{kind}File") is not None for kind in ("video", "audio"))
            text = labelled("Video or sound" if is_media else "Picture", about.get("name", ""))
        else:
            text = self.joined(shape).rstrip()

        description = " ".join(filter(None, [about.get("title"), about.get("descr")]))
        if description and not FILE_NAME.fullmatch(description):
            text += labelled("Description", description)
        if not text and shape.tag in ("sp", "wsp", "cxnSp", "graphicFrame") and shape.find(".//ph") is None:
            self.package.left_out["shapes and lines without text"] += 1

        text = linked(text, self.target(about.find("hlinkClick")))
        if is_set(about, "hidden") and about.find(".//compatExt") is None:  # that is the label of a visible control
            text = marked(text, ["hidden"])
        return f"{text}\n" if text else ""

    def figure_text(self, reference: Element) -> str:
        part = self.target(reference, "r:id" if reference.tag == "chart" else "r:dm")
        figure, inside = self.package.xml(part), DrawingText(self.package, part)
        for workbook in figure.iter("externalData"):  # the same figures again
            inside.account_for(workbook)
        lines = (chart_lines if reference.tag == "chart" else diagram_lines)(figure, inside.text_of)
        return "\n".join(filter(None, lines)) + "\n"
