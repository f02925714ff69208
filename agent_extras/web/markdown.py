"""A web page as Markdown."""

import re
import time
import warnings
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urljoin

from tools import ToolError

MOST_TAGS = 200_000  # time and memory grow with these, and hardly with the bytes between them
SECONDS = 10  # for the conversion, which for a long numbered list takes the square of its length

UNSEEN_TAGS = ("script", "style", "template", "svg", "iframe")
BLANK_LINES = re.compile(r"\n\s*\n")


def markdown_of(html: bytes, charset: str | None, url: str) -> str:
    from bs4 import BeautifulSoup

    if html.count(b"<") > MOST_TAGS:
        raise ToolError(f"{url} has over {MOST_TAGS:,} tags, which is the limit. A command can download it.")

    warnings.filterwarnings("ignore", message=".*Beautiful Soup|It looks like you're using an HTML parser")
    # HTML lets a page leave out </td> and </li>. Python's own parser then puts each cell inside the one before.
    page = BeautifulSoup(html, "lxml" if find_spec("lxml") else "html.parser", from_encoding=charset)
    for tag in page.find_all(UNSEEN_TAGS):
        tag.decompose()

    # The model can follow a link only if it is whole, and can do nothing with a picture spelt out in base64.
    base = page.find("base", href=True)
    base_url = absolute(url, str(base["href"])) if base else url
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in page.find_all(name):
            if target := tag.get(attribute):
                tag[attribute] = absolute(base_url, str(target))

    try:
        text = convert(page)
    except (RecursionError, TimeoutError):  # the first from hundreds of tags that are never closed, as on old pages
        text = page.get_text("\n")
    return BLANK_LINES.sub("\n\n", text).strip() or "The page has no text. It may need JavaScript, which is not run."


def convert(page: Any) -> str:
    from markdownify import MarkdownConverter

    deadline = time.monotonic() + SECONDS

    class TimedConverter(MarkdownConverter):
        def process_tag(self, *arguments: Any, **options: Any) -> Any:
            if time.monotonic() > deadline:
                raise TimeoutError
            return super().process_tag(*arguments, **options)  # type: ignore[misc]

    return TimedConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False).convert_soup(page)


def absolute(base_url: str, target: str) -> str:
    with suppress(ValueError):
        if not target.startswith(("data:", "javascript:")):
            return urljoin(base_url, target.strip())
    return ""
