"""The figures of an Office chart, and the words of SmartArt."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from agent_extras.readers.cells import require_number_formats, value_text
from agent_extras.readers.source import table_row

TextOf = Callable[[Element], str]

# The last two are those of newer charts, such as the waterfall.
DIMENSIONS = {"cat": "", "xVal": "x", "val": "", "yVal": "y", "bubbleSize": "size", "strDim": "", "numDim": ""}


def chart_lines(chart: Element, text_of: TextOf) -> Iterator[str]:
    require_number_formats()
    kinds = [plot.tag.removesuffix("Chart") for plot in chart.iterfind(".//plotArea/*[ser]")]
    kinds += [series.get("layoutId", "") for series in chart.iter("series")]
    yield f"[Chart: {', '.join(kinds)}]"

    for words in (*chart.iter("rich"), *chart.iterfind(".//title/tx/strRef//v"), *chart.iterfind(".//txData/v")):
        yield words.text if words.tag == "v" and words.text else "".join(map(text_of, words)).strip()

    categories: list[str] = []
    for series in (*chart.iter("ser"), *chart.iterfind("chartData/data")):
        name = " ".join(part.text or "" for part in series.iterfind("tx//v")) or series.findtext("tx//f", "")
        for data in (child for child in series if child.tag in DIMENSIONS):
            if data.tag not in ("cat", "strDim"):
                yield from point_rows(f"{name} {DIMENSIONS[data.tag]}", data)
            elif (rows := point_rows("", data)) != categories:
                categories = rows
                yield from rows
    yield "[End of chart]"


def point_rows(name: str, data: Element) -> list[str]:
    """A row for each level of categories, or one of figures. A script's chart may have only the cells' address."""
    rows = []
    for level in data.iterfind(".//pt/.."):
        code = level.findtext("formatCode") or level.get("formatCode", "")
        points = {int(point.get("idx", 0)): point_text(point, code) for point in level.iter("pt")}
        indexes = range(max(points) + 1) if max(points) < len(points) + 10_000 else sorted(points)
        rows.append(table_row([name, *(points.get(index, "") for index in indexes)]))
    return rows or [table_row([name, data.findtext(".//f", "")])]


def point_text(point: Element, code: str) -> str:
    text = point.findtext("v") or point.text or ""
    with suppress(ValueError):
        return value_text(float(text), point.get("formatCode", code)) if code else text
    return text


def diagram_lines(diagram: Element, text_of: TextOf) -> Iterator[str]:
    """An outline, since who stands under whom is what an organisation chart says."""
    texts = {point.get("modelId"): "".join(map(text_of, point.iterfind("t/p"))).strip() for point in diagram.iter("pt")}
    children = defaultdict(list)
    for link in sorted(diagram.iter("cxn"), key=lambda link: int(link.get("srcOrd", 0))):
        if link.get("type", "parOf") == "parOf":
            children[link.get("srcId")].append(link.get("destId"))

    def outline(point: str | None, indent: str) -> Iterator[str]:
        if text := texts.pop(point, ""):
            yield f"{indent}- {text}"
        for child in children.pop(point, []):
            yield from outline(child, indent + "  " * bool(text))

    yield "[SmartArt]"
    for point in list(texts):
        yield from outline(point, "")
