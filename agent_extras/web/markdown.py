"""A web page as Markdown."""

import re
import time
import warnings
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urljoin

from agent_extras.readers.source import not_shown
from agent_extras.web.meaning import spell_out
from tools import ToolError

MOST_TAGS = 200_000  # time and memory grow with these, and hardly with the bytes between them
SECONDS = 10  # for the conversion, which for a long numbered list takes the square of its length

UNSEEN_TAGS = ("script", "style", "template")
LITTLE_TEXT = 200  # characters; a page with scripts and no more than this is likely to be built by them
MOST_COLUMNS = 50  # that are kept in line below a merged cell

CODE_OR_BLANK_LINES = re.compile(r"(^```\n.*?^```$)|\n\s*\n", re.DOTALL | re.MULTILINE)
REFRESH = re.compile("refresh", re.IGNORECASE)
REFRESH_TARGET = re.compile(r"""url\s*=\s*["']?([^"']+)""", re.IGNORECASE)  # such as: 0; url=/latest/


def markdown_of(html: bytes, charset: str | None, url: str) -> str:
    from bs4 import BeautifulSoup

    if html.count(b"<") > MOST_TAGS:
        raise ToolError(f"{url} has over {MOST_TAGS:,} tags, which is the limit. A command can download it.")

    warnings.filterwarnings("ignore", message=".*Beautiful Soup|It looks like you're using an HTML parser")
    # HTML lets a page leave out </td> and </li>. Python's own parser then puts each cell inside the one before.
    page = BeautifulSoup(html, "lxml" if find_spec("lxml") else "html.parser", from_encoding=charset)
    has_scripts = page.find("script") is not None
    for tag in page.find_all(UNSEEN_TAGS):
        tag.decompose()

    # The model can follow a link only if it is whole, and can do nothing with a picture spelt out in base64.
    base = page.find("base", href=True)
    base_url = absolute(url, str(base["href"])) if base else url
    for name, attribute in (("a", "href"), ("img", "src"), ("iframe", "src")):
        for tag in page.find_all(name):
            if target := tag.get(attribute):
                tag[attribute] = absolute(base_url, str(target))

    left_out = spell_out(page)
    for table in page.find_all(("table", "thead", "tbody")):
        fill_row_spans(table, page)

    try:
        text = convert(page)
    except (RecursionError, TimeoutError):  # the first from hundreds of tags that are never closed, as on old pages
        text = page.get_text("\n")

    text = CODE_OR_BLANK_LINES.sub(lambda match: match[1] or "\n\n", text)  # code keeps its blank lines
    text = f"{refresh_note(page, base_url)}\n{text.strip()}".strip()
    if not text:
        return "The page has no text. It may need JavaScript, which is not run."
    if has_scripts and len(" ".join((page.body or page).get_text().split())) < LITTLE_TEXT:
        text += "\n[The page has little text. It may need JavaScript, which is not run.]"
    return "\n".join([text, *not_shown(left_out)])


def fill_row_spans(table: Any, page: Any) -> None:
    """Put empty cells below a cell that spans rows, so that the values beside them stay under their headings."""
    last_rows: dict[int, int] = {}  # by column, the last row that a cell above covers

    for number, row in enumerate(table.find_all("tr", recursive=False)):
        column = 0
        for cell in row.find_all(("td", "th"), recursive=False):
            gap = 0
            while last_rows.get(column + gap, -1) >= number:
                gap += 1
            if gap:
                cell.insert_before(page.new_tag("td", colspan=str(gap)))
                column += gap

            end = column + span_of(cell, "colspan")
            for covered in range(column, min(end, MOST_COLUMNS)):
                last_rows[covered] = number + span_of(cell, "rowspan") - 1
            column = end


def span_of(cell: Any, attribute: str) -> int:
    span = cell.get(attribute, "")[:9]
    return max(1, int(span)) if span.isdecimal() else 1


def refresh_note(page: Any, base_url: str) -> str:
    """Static sites, such as many manuals, redirect with a tag and not with a status."""
    tag = page.find("meta", attrs={"http-equiv": REFRESH})
    target = REFRESH_TARGET.search(tag.get("content", "")) if tag else None
    return f"[The page sends a browser on to {absolute(base_url, target[1])}]" if target else ""


def convert(page: Any) -> str:
    from markdownify import MarkdownConverter

    deadline = time.monotonic() + SECONDS

    class TimedConverter(MarkdownConverter):
        def process_tag(self, *arguments: Any, **options: Any) -> Any:
            if time.monotonic() > deadline:
                raise TimeoutError
            return super().process_tag(*arguments, **options)  # type: ignore[misc]

        def convert_td(self, cell: Any, text: str, parent_tags: object) -> Any:
            return super().convert_td(cell, text.replace("|", r"\|"), parent_tags)  # type: ignore[misc]

        def convert_img(self, picture: Any, text: str, parent_tags: set[str]) -> Any:
            """markdownify would drop a picture in a cell or a heading, though it may be the tick that answers."""
            return super().convert_img(picture, text, parent_tags - {"_inline"})  # type: ignore[misc]

        convert_th = convert_td

    return TimedConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False).convert_soup(page)


def absolute(base_url: str, target: str) -> str:
    with suppress(ValueError):
        if not target.startswith(("data:", "javascript:")):
            return urljoin(base_url, target.strip())
    return ""
