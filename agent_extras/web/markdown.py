"""A web page as Markdown."""

import re
import warnings
from contextlib import suppress
from urllib.parse import urljoin

from tools import ToolError

MOST_TAGS = 200_000  # time and memory grow with these, and hardly with the bytes between them

UNSEEN_TAGS = ("script", "style", "template", "svg", "iframe")
BLANK_LINES = re.compile(r"\n\s*\n")


def markdown_of(html: bytes, charset: str | None, url: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    if html.count(b"<") > MOST_TAGS:
        raise ToolError(f"{url} has over {MOST_TAGS:,} tags, which is the limit. A command can download it.")

    warnings.filterwarnings("ignore", message=".*Beautiful Soup|It looks like you're using an HTML parser")
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for tag in page.find_all(UNSEEN_TAGS):
        tag.decompose()

    # The model can follow a link only if it is whole, and can do nothing with a picture spelt out in base64.
    base = page.find("base", href=True)
    base_url = absolute(url, str(base["href"])) if base else url
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in page.find_all(name):
            if target := tag.get(attribute):
                tag[attribute] = absolute(base_url, str(target))

    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(page)
    except RecursionError:  # hundreds of tags that are never closed, as on old pages
        text = page.get_text("\n")
    return BLANK_LINES.sub("\n\n", text).strip() or "The page has no text. It may need JavaScript, which is not run."


def absolute(base_url: str, target: str) -> str:
    with suppress(ValueError):
        if not target.startswith(("data:", "javascript:")):
            return urljoin(base_url, target.strip())
    return ""
