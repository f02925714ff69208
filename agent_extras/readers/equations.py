"""Equations on one line, such as (x+a)^(2), from Office's markup or from MathML.

A construct that is not known here keeps its name, as in box(x), so that its parts never run together.
"""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from agent_extras.readers.marks import proposed
from agent_extras.readers.package import is_on, value_at

ATOM = re.compile(r"[\d.]+|[^\W\d]+|.?|\([^()]*\)")  # needs no brackets under a power

OFFICE_FORMS = {
    "f": "({num})/({den})",
    "sSup": "{base}{sup}",
    "sSub": "{base}{sub}",
    "sSubSup": "{base}{sub}{sup}",
    "sPre": "{sub}{sup}{base}",
    "func": "{fName} {e}",
    "limLow": "{base}_({lim})",
    "limUpp": "{base}^({lim})",
    "sub": "_({all})",
    "sup": "^({all})",
}
OFFICE_GROUPS = {"oMath", "r", "e", "num", "den", "deg", "fName", "lim", "box", "borderBox"}

MATHML_FORMS = {
    "mfrac": "({0})/({1})",
    "mroot": "({0})^(1/({1}))",
    **dict.fromkeys(("msup", "mover"), "{base}^({1})"),
    **dict.fromkeys(("msub", "munder"), "{base}_({1})"),
    **dict.fromkeys(("msubsup", "munderover"), "{base}_({1})^({2})"),
}
MATHML_GROUPS = {"math", "mrow", "mstyle", "mpadded", "mtd", "semantics", "mi", "mn", "mo", "ms", "mtext", "mspace"}


def office_equation(element: Element) -> str:
    tag = element.tag
    if tag in ("t", "delText"):
        return element.text or ""

    children = [child for child in element if not child.tag.endswith("Pr")]
    parts = [office_equation(child) for child in children]
    named = defaultdict(str, zip((child.tag for child in children), parts, strict=True))
    text = "".join(parts)

    def setting(name: str, default: str) -> str:
        return value_at(element, f"{tag}Pr/{name}", default)

    match tag:
        case _ if not text and tag != "d":
            return ""
        case "f" if setting("type", "bar") == "noBar":
            return f"{named['num']} atop {named['den']}"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts) + setting("endChr", ")")
        case "nary":
            return f"{setting('chr', '∫')}{named['sub']}{named['sup']} {named['e']}"
        case "rad" if named["deg"] and not is_on(element.find("radPr/degHide")):
            return f"({named['e']})^(1/({named['deg']}))"
        case "rad":
            return f"√({named['e']})"
        case "acc":
            return grouped(text) + setting("chr", "\u0302")
        case "m":
            return f"[{'; '.join(parts)}]"
        case "mr" | "eqArr" | "oMathPara":
            return (", " if tag == "mr" else "; ").join(filter(None, parts))
        case "ins" | "del":
            return proposed("insertion" if tag == "ins" else "deletion", element.get("author"), text)
        case _ if tag in OFFICE_FORMS:
            return OFFICE_FORMS[tag].format_map(named | {"base": grouped(named["e"]), "all": text})
    return text if tag in OFFICE_GROUPS else f"{tag}({', '.join(parts)})"


def mathml_equation(element: Element) -> str:
    tag = element.tag
    parts = [mathml_equation(child) for child in element if not child.tag.startswith("annotation")]
    text = (element.text or "").strip() + "".join(parts)

    match tag:
        case "mfrac" if re.fullmatch(r"0[a-z]*", element.get("linethickness", "")):
            return " atop ".join(parts)
        case "msqrt":
            return f"√({text})"
        case "mfenced":
            return element.get("open", "(") + element.get("separators", ",")[:1].join(parts) + element.get("close", ")")
        case "mtable":
            return f"[{'; '.join(parts)}]"
        case "mtr":
            return ", ".join(parts)
        case _ if tag in MATHML_FORMS and len(parts) == MATHML_FORMS[tag].count("{"):
            return MATHML_FORMS[tag].format(*parts, base=grouped(parts[0]))
    return text if tag in MATHML_GROUPS else f"{tag}({', '.join(parts) or text})"


def grouped(text: str) -> str:
    return text if ATOM.fullmatch(text) else f"({text})"
