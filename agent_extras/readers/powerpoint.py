"""A PowerPoint file as text: what each slide shows, its notes and its comments."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from agent_extras.readers.drawings import DrawingText
from agent_extras.readers.marks import comment
from agent_extras.readers.package import Package


def powerpoint_lines(package: Package, main_part: str) -> Iterator[str]:
    deck = DrawingText(package, main_part)
    people = [*deck.related_xml("commentAuthors"), *deck.related_xml("authors")]
    authors = {person.get("id"): person.get("name") for person in people}

    for number, entry in enumerate(package.xml(main_part).iterfind("sldIdLst/sldId"), 1):
        part = deck.target(entry)
        slide, root = DrawingText(package, part), package.xml(part)
        yield f"## Slide {number}" + (" (hidden)" if root.get("show") in ("0", "false") else "")
        yield from slide.joined(root).splitlines()
        yield from layout_lines(slide)

        for part in slide.related("notesSlide"):
            shapes = [shape for shape in shapes_of(package.xml(part)) if shape.find(".//ph[@type='sldNum']") is None]
            if notes := DrawingText(package, part).joined(shapes).strip():
                yield f"Notes: {notes}"
        for remark in slide.related_xml("comments").iterfind(".//*[@authorId]"):
            text = slide.joined(child for child in remark if child.tag in ("text", "txBody"))
            yield comment(authors.get(remark.get("authorId")), text)
        yield ""


def layout_lines(slide: DrawingText, kind: str = "slideLayout") -> Iterator[str]:
    """Words such as "Confidential" may stand on a layout or its master. They are given where they first appear."""
    for part in slide.package.unread.intersection(slide.related(kind)):
        layout = DrawingText(slide.package, part)
        shapes = (shape for shape in shapes_of(slide.package.xml(part)) if shape.find(".//ph") is None)
        if text := layout.joined(shapes).strip():
            yield f"On every slide with this layout: {text}"
        yield from layout_lines(layout, "slideMaster")


def shapes_of(slide: Element) -> list[Element]:
    return slide.findall("cSld/spTree/*")
