"""Which reader a file goes to. Its first bytes decide, and its name only where they cannot."""

import io
import os
import threading
from collections.abc import Callable
from pathlib import Path

from agent import UsageError
from agent_extras.cancelling import interruptibly
from agent_extras.readers import images, notebook_edits, notebooks, office, pdfs
from agent_extras.readers.source import Source
from tools import PAGE_LINES, Change, Failure, ToolError

Reader = Callable[[Source], object]

HEAD_BYTES = 1024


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
        raise ToolError(f"{file.name} is binary, so it cannot be edited as text. Use a script, with a library for it.")
    return None


def choose_reader(head: bytes, name: str) -> Reader | None:
    name = name.lower()

    if images.is_image(head):
        return images.read_image
    if head.startswith(b"%PDF-") or (name.endswith(".pdf") and b"%PDF-" in head):
        return pdfs.read_pdf
    if head.startswith(b"PK\3\4"):
        return office.read_office
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return office.refuse_old_office
    if name.endswith(".ipynb"):
        return notebooks.read_notebook
    return None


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
