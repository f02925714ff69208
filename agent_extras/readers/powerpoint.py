"""A PowerPoint file as text: what each slide shows, its notes and its comments."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element, SubElement

from agent_extras.readers.drawings import DrawingText
from agent_extras.readers.marks import comment
from agent_extras.readers.package import Package, value_at

PLACEHOLDERS = ".//ph/../../.."


def powerpoint_lines(package: Package, main_part: str) -> Iterator[str]:
    deck = DrawingText(package, main_part)
    people = [*deck.related_xml("commentAuthors"), *deck.related_xml("authors")]
    authors = {person.get("id"): person.get("name") for person in people}
    shared_xml = cache(package.xml)
    masters_of = cache(lambda layout: DrawingText(package, layout).related("slideMaster"))

    for number, entry in enumerate(package.xml(main_part).iterfind("sldIdLst/sldId"), 1):
        part = deck.target(entry)
        slide, root = DrawingText(package, part), package.xml(part)
        yield f"## Slide {number}" + (" (hidden)" if root.get("show") in ("0", "false") else "")

        layouts = slide.related("slideLayout")
        layouts += [master for layout in layouts for master in masters_of(layout)]
        new_layouts = [layout for layout in layouts if layout in package.unread]
        for shape in root.iterfind(PLACEHOLDERS):
            inherit_lists(shape, list(map(shared_xml, layouts)))
        yield from slide.joined(root).splitlines()

        for part in new_layouts:  # words such as "Confidential" are given where they first appear
            shapes = [shape for shape in shapes_of(shared_xml(part)) if shape.find(".//ph") is None]
            if text := DrawingText(package, part).joined(shapes).strip():
                yield f"On every slide with this layout: {text}"

        for part in slide.related("notesSlide"):
            shapes = [shape for shape in shapes_of(package.xml(part)) if shape.find(".//ph[@type='sldNum']") is None]
            if notes := DrawingText(package, part).joined(shapes).strip():
                yield f"Notes: {notes}"
        for remark in slide.related_xml("comments").iterfind(".//*[@authorId]"):
            text = slide.joined(child for child in remark if child.tag in ("text", "txBody"))
            yield comment(authors.get(remark.get("authorId")), text)
        yield ""


def inherit_lists(shape: Element, layouts: list[Element]) -> None:
    """Gives a placeholder the list styles of its layout and its master, nearest first. They may number its text."""
    index = value_at(shape, ".//ph", "0", "idx")
    models = [model for layout in layouts[:1] for model in layout.iterfind(PLACEHOLDERS)]
    styles = [model.find("txBody/lstStyle") for model in models if value_at(model, ".//ph", "0", "idx") == index]
    if value_at(shape, ".//ph", "body", "type") in ("body", "obj"):
        styles += [master.find("txStyles/bodyStyle") for master in layouts[1:]]
    for body in shape.iterfind("txBody"):
        SubElement(body, "lstStyle").extend(level for style in styles if style is not None for level in style)


def shapes_of(slide: Element) -> list[Element]:
    return slide.findall("cSld/spTree/*")
