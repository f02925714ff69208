"""Writes into a page, as text, the meaning that its conversion to Markdown would lose."""

import re
from collections import Counter
from typing import Any
from xml.etree.ElementTree import Element

from agent_extras.readers.equations import mathml_equation
from agent_extras.readers.marks import FORMS, drop_down, labelled, numeral, tick_box

TAG_FORMS = {"sup": FORMS["superscript"], "sub": FORMS["subscript"], "strike": FORMS["struck"], "ins": "[Inserted: {}]"}
TAG_FORMS |= {"rt": "({})", "button": "{} ", "option": "{} ", "mark": FORMS["highlighted"]}
STYLE_FORMS = {
    re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden"): FORMS["hidden"],
    re.compile(r"line-through"): FORMS["struck"],
}
EMBEDDED = ("iframe", "frame", "object", "embed", "canvas", "audio", "svg")
# markdownify would run the words of these into the next.
BLOCKS = ("summary", "details", "dialog", "nav", "header", "footer", "aside", "address", "legend", "textarea", "center")
MOST_DEPTH = 100


def spell_out(page: Any) -> Counter[str]:
    """Returns a count of what is neither shown nor named."""
    left_out: Counter[str] = Counter()
    for copy in page.find_all(class_="katex-html"):  # the equation again, as loose signs
        copy.extract()

    for tag in reversed(page.find_all(True)):  # what is inside a tag comes before the tag
        if (text := replacement(tag)) is not None:
            tag.clear()
            tag.append(text)
            tag.name = "span"
            if not text and tag.get("type") != "hidden":
                left_out["drawings or icons"] += 1
        elif "-" in tag.name and not tag.contents:
            left_out[f"<{tag.name}>"] += 1
        elif tag.name == "ol":
            number_items(tag)

        for form in forms_of(tag):
            is_table_part = tag.name in ("table", "thead", "tbody", "tfoot", "tr")
            for holder in tag.find_all(("td", "th")) if is_table_part else [tag]:
                if next(holder.stripped_strings, None):
                    before, _, after = form.partition("{}")
                    holder.insert(0, before)
                    holder.append(after)
        if tag.name in BLOCKS:
            tag.name = "div"
    return left_out


def forms_of(tag: Any) -> list[str]:
    is_hidden = tag.has_attr("hidden") or (tag.name == "dialog" and not tag.has_attr("open"))
    style = "display:none" if is_hidden else tag.get("style", "").lower()
    forms = [form for pattern, form in STYLE_FORMS.items() if pattern.search(style)]
    if tag.name in TAG_FORMS and not (tag.name == "sup" and tag.find("a")):  # a raised link is a footnote
        forms.append(TAG_FORMS[tag.name])
    return forms


def replacement(tag: Any) -> str | None:
    """The text for a tag whose meaning is in its attributes or its structure."""
    match tag.name, tag.get("type", "").lower():
        case "math", _:
            return mathml_equation(as_element(tag))
        case "input", "checkbox" | "radio":
            return f"{tick_box(tag.has_attr('checked'))} "
        case "input", "hidden":
            return ""
        case "input" | "progress" | "meter", _:
            return labelled("Field", tag.get("value") or tag.get("placeholder", ""))
        case "select", _:
            options = tag.find_all("option")
            chosen = [option for option in options if option.has_attr("selected")] or options[:1]
            return drop_down(", ".join(map(words_of, chosen)), list(map(words_of, options)))
        case name, _ if name in EMBEDDED:
            about = tag.get("aria-label") or tag.get("title") or words_of(tag)
            about = f"{about} {tag.get('src') or tag.get('data', '')}".partition("data:")[0].strip()
            return labelled(f"{name}, not shown", about) if about or name != "svg" else ""
    return None


def words_of(tag: Any) -> str:
    return " ".join(tag.stripped_strings)


def as_element(tag: Any, depth: int = 0) -> Element:
    element = Element(tag.name, tag.attrs)
    children = tag.find_all(True, recursive=False) if depth < MOST_DEPTH else []
    element.text = "" if children else tag.get_text()
    element.extend(as_element(child, depth + 1) for child in children)
    return element


def number_items(ordered_list: Any) -> None:
    """markdownify counts 1, 2, 3, whatever the list says. So any other list becomes bullets with its own numbers."""
    items = ordered_list.find_all("li", recursive=False)
    style, step = ordered_list.get("type", "1"), -1 if ordered_list.has_attr("reversed") else 1
    if style == "1" and step == 1 and not any(item.has_attr("value") for item in items):
        return

    ordered_list.name = "ul"
    number = integer(ordered_list.get("start"), 1 if step == 1 else len(items))
    for item in items:
        number = integer(item.get("value"), number)
        item.insert(0, f"{numeral(number, style)}. ")
        number += step


def integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"-?\d{1,9}", text) else default
