"""Which reader a file goes to. Its first bytes decide, and its name only where they cannot."""

import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from agent import UsageError
from agent_extras.cancelling import interruptibly
from agent_extras.readers import images, notebook_edits, notebooks, pdfs
from agent_extras.readers.marks import rejoined
from agent_extras.readers.source import Source, page_of, script_advice, short_lines
from tools import PAGE_LINES, Change, Failure, ToolError

Reader = Callable[[Source], object]

HEAD_BYTES = 1024
BARE_WORKBOOKS = (b"\t\0", b"\t\2", b"\t\4", b"\t\x08")  # as Excel 2 to 4 saved, and some exporters still do
ZIP = b"PK\3\4"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def read_special(file: Path, offset: int, limit: int, cancelled: threading.Event) -> object | None:
    """What read_file gives for an image or a document, or the Cells of a notebook. None for any other file."""
    with file.open("rb") as stream:
        reader = choose_reader(stream.read(HEAD_BYTES), file.name)
        if not reader:
            return None

        source = Source(file.name, stream, os.fstat(stream.fileno()).st_size, offset, limit)
        return interruptibly(lambda: run_reader(reader, source), cancelled)  # a large workbook takes many seconds


def read_bytes(data: bytes, name: str, offset: int = 1, limit: int = PAGE_LINES) -> object | None:
    """The same for what is not on disk, such as a download."""
    reader = choose_reader(data[:HEAD_BYTES], name)
    if not reader:
        return None

    content = run_reader(reader, Source(name, io.BytesIO(data), len(data), offset, limit))
    return content.text if isinstance(content, notebooks.Cells) else content


def edit_special(
    file: Path,
    data: bytes,
    old: str,
    new: str,
    replace_all: bool = False,
    explain_miss: Callable[[str, str], str] | None = None,
) -> Change | None:
    """An edit of a notebook's cells, or None if the file is to be edited as text.

    `explain_miss(text, old)` quotes the file, so give it only if the file may be read unasked.
    """
    reader = choose_reader(data[:HEAD_BYTES], file.name)
    if reader is notebooks.read_notebook:
        return notebook_edits.edit_notebook(file, data, old, new, replace_all, explain_miss)
    if reader:
        raise ToolError(f"{file.name} is binary, so it cannot be edited as text. {script_advice()}")
    return None


def choose_reader(head: bytes, name: str) -> Reader | None:
    name = name.lower()

    if images.is_image(head):
        return images.read_image
    if head.startswith(b"%PDF-") or (name.endswith(".pdf") and b"%PDF-" in head):
        return pdfs.read_pdf
    if head.startswith((ZIP, COMPOUND_FILE)) or (name.endswith(".xls") and head.startswith(BARE_WORKBOOKS)):
        return read_office
    if name.endswith(".ipynb"):
        return notebooks.read_notebook
    return None


def read_office(source: Source) -> str | None:
    lines = office_lines(source)
    return page_of(lines, source.offset, source.limit) if lines else None


def office_lines(source: Source) -> Iterator[str] | None:
    from agent_extras.readers import office

    source.stream.seek(0)
    lines = office.archive_lines(source) if source.stream.read(4) == ZIP else office.compound_file_lines(source)
    return map(rejoined, lines) if lines else None


def document_sections(stream: BinaryIO, name: str) -> Iterator[tuple[str, Iterable[str]]]:
    """All the lines of an Office file, or of each page of a PDF with its place. Any other file is an error."""
    source = Source(name, stream, stream.seek(0, os.SEEK_END), 1, PAGE_LINES)
    stream.seek(0)
    reader = choose_reader(stream.read(HEAD_BYTES), name)

    if reader is pdfs.read_pdf:
        source.refuse_over(pdfs.FILE_BYTES, pdfs.TRY_A_COMMAND)
        with pdfs.open_pdf(stream, name) as pdf:
            for number, page in enumerate(pdf.pages, 1):
                yield f" (page {number})", list(short_lines([pdfs.text_of_page(page)]))
    elif reader is read_office and (lines := office_lines(source)):
        yield "", short_lines(lines)
    else:
        raise ToolError(f"{name} is not a document.")


def run_reader(reader: Reader, source: Source) -> object | None:
    source.stream.seek(0)
    try:
        return reader(source)
    except (ToolError, UsageError) as error:
        return Failure(error)
    except Exception as error:  # a damaged file can make a parser raise anything
        cause = f"{type(error).__name__}: {error}"[:200]
        return Failure(
            f"{source.name} is not text, and seems damaged or cut short ({cause}). "
            "Ask for another copy, or try to convert it with a command."
        )
