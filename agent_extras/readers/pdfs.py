"""PDFs. Gemini is sent the pages themselves, so it sees tables and scans. Other providers get their text."""

from __future__ import annotations

import hashlib
import io
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from agent_extras.optional import require
from agent_extras.readers.pdf_text import NO_TEXT, PageText
from agent_extras.readers.source import Source
from tools import PAGE_BYTES, Image, ToolError, scrub

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

FILE_BYTES = 100_000_000
UNPACKED_BYTES = 10_000_000  # of one stream, such as a page's drawing commands
SENT_BYTES = 8_000_000
SENT_PAGES = 50  # at about 530 tokens each
TEXT_SECONDS = 20
CACHED_TEXTS = 200

FIRST_PAGE = "/GemloopFirstPage"  # in an excerpt's metadata, so that its text is numbered as the whole file is
TRY_A_COMMAND = "Try a command such as `pdftotext -f 1 -l 20 FILE -`, or `pdftoppm` for pictures of pages."

texts: dict[bytes, str] = {}  # by digest, so that the cache keeps no document alive


def read_pdf(source: Source) -> tuple[str, Image] | str:
    """offset and limit count pages."""
    source.refuse_over(FILE_BYTES, TRY_A_COMMAND)

    with open_pdf(source.stream, source.name) as reader:
        total = len(reader.pages)
        if source.offset > total:
            raise ToolError(f"offset {source.offset} is past the end: {source.name} has {total} pages.")

        first = source.offset
        count = min(source.limit, SENT_PAGES, total - first + 1)
        if count == total and source.size <= SENT_BYTES and not reader.is_encrypted:
            data = source.read_all()
            if data.startswith(b"%PDF-") and b"%%EOF" in data[-1024:]:
                return f"[{source.name}: PDF, pages 1-{total} of {total}.]", Image("application/pdf", data)

        count = min(count, max(1, SENT_BYTES * total // source.size))  # as many as fit, if pages are alike in size
        data = excerpt(reader, first, count)
        while len(data) > SENT_BYTES and count > 1:
            count //= 2
            data = excerpt(reader, first, count)

        last = first + count - 1
        more = f" For more, use offset={last + 1}." if last < total else ""
        note = f"[{source.name}: PDF, pages {first}-{last} of {total}.{more}]"
        if len(data) > SENT_BYTES:
            warning = f"[This page alone is over the limit of 8 MB, so only its text is shown. {TRY_A_COMMAND}]"
            return "\n".join([note, warning, *page_texts([reader.pages[first - 1]], first)])

    return note, Image("application/pdf", data)


@contextmanager
def open_pdf(stream: BinaryIO, name: str) -> Iterator[PdfReader]:
    require("pypdf", "Reading a PDF")
    import logging

    import pypdf

    logger = logging.getLogger("pypdf")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())  # or each flaw that it works around is printed

    with pypdf.apply_configuration(
        zlib_maximum_output_length=UNPACKED_BYTES,
        lzw_maximum_output_length=UNPACKED_BYTES,
        brotli_maximum_output_length=UNPACKED_BYTES,
        run_length_maximum_output_length=UNPACKED_BYTES,
        array_based_stream_maximum_output_length=UNPACKED_BYTES,
    ):
        reader = pypdf.PdfReader(stream)
        # Many a bank statement is encrypted only to forbid changes, and opens with the empty password.
        if reader.is_encrypted and not reader.decrypt(""):
            raise ToolError(f"{name} needs a password. Ask the user for a copy without one.")
        yield reader


def excerpt(reader: PdfReader, first: int, count: int) -> bytes:
    from pypdf import PdfWriter

    writer = PdfWriter()
    writer.append(reader, pages=(first - 1, first - 1 + count), import_outline=False)
    writer.add_metadata({FIRST_PAGE: str(first)})

    stream = io.BytesIO()
    writer.write(stream)
    return stream.getvalue()


def text_of_pdf(data: bytes) -> str:
    """For a model that takes no documents. It is asked for at every request, so it is cached, and never raises."""
    key = hashlib.sha256(data).digest()
    if text := texts.get(key):
        return text

    try:
        with open_pdf(io.BytesIO(data), "The PDF") as reader:
            first = int(reader.metadata.get(FIRST_PAGE, 1)) if reader.metadata else 1
            text = scrub("\n\n".join(page_texts(reader.pages, first))) or "[The PDF has no pages.]"
    except Exception as error:  # a damaged file can make a parser raise anything
        text = f"[The PDF's text cannot be read: {str(error)[:300]} {TRY_A_COMMAND}]"

    if len(texts) >= CACHED_TEXTS:
        texts.clear()
    texts[key] = text
    return text


def page_texts(pages: Iterable[PageObject], first: int) -> Iterator[str]:
    deadline = time.monotonic() + TEXT_SECONDS
    room = PAGE_BYTES

    for number, page in enumerate(pages, first):
        text = text_of_page(page)
        encoded = scrub(text).encode()
        room -= len(encoded) + 20  # with its heading

        if number > first and (room < 0 or time.monotonic() > deadline):
            yield f"[Only the text before page {number} is shown. For more, use offset={number}.]"
            return
        if room < 0:
            text = encoded[:PAGE_BYTES].decode(errors="ignore") + f"\n[The page is cut. {TRY_A_COMMAND}]"
        yield f"[Page {number}]\n{text}"


def text_of_page(page: PageObject) -> str:
    try:
        return "\n".join(PageText(page).lines())
    except Exception as error:  # one odd font, or one page over the limit, must not cost the other pages
        return f"{NO_TEXT} This page cannot be read: {str(error)[:200]}]"
