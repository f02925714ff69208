"""What every reader is given, and how it gives text back."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import BinaryIO

from tools import ToolError, take_page

LINE_CHARACTERS = 10_000  # so that any line fits on a page, at four bytes a character

USE_A_SCRIPT = f"Take the part that you need with a script, run by {shlex.quote(sys.executable)}."
LIBRARIES = {"docx": "python-docx", "openpyxl": "openpyxl", "pptx": "python-pptx", "pypdf": "pypdf"}


@dataclass
class Source:
    """A file or a download, and the part of it that is wanted. Readers take only what they need from the stream."""

    name: str
    stream: BinaryIO
    size: int
    offset: int
    limit: int

    def refuse_over(self, most_bytes: int, advice: str) -> None:
        if self.size > most_bytes:
            raise ToolError(
                f"{self.name} has {self.size:,} bytes, over the limit of {most_bytes // 10**6} MB. {advice}"
            )

    def read_all(self) -> bytes:
        self.stream.seek(0)
        return self.stream.read(self.size)


def script_advice() -> str:
    """Said only when it is needed. The `python` on the PATH is seldom the one that gemloop was installed into."""
    present = ", ".join(package for module, package in LIBRARIES.items() if find_spec(module))
    if not present:
        return "Use a script, or write HTML or CSV. With gemloop[documents] installed, you would have Office libraries."
    return (
        f"Use a script, run by {shlex.quote(sys.executable)}, which has {present}. "
        "For a new PDF, convert a .docx if `soffice` is there, or write HTML for the user to print."
    )


def page_of(paragraphs: Iterable[str], offset: int, limit: int) -> str:
    """One page of converted text. No paragraph after that page is asked for, so a long document starts at once."""
    page, _ = page_and_last_line(paragraphs, offset, limit)
    return page if page.strip() else "There is no text here."


def page_and_last_line(paragraphs: Iterable[str], offset: int, limit: int) -> tuple[str, float]:
    return take_page(enumerate(short_lines(paragraphs), 1), offset, limit)


def short_lines(paragraphs: Iterable[str]) -> Iterator[str]:
    """A very long line counts as several, since no search or command could fetch the rest of a cut one."""
    for paragraph in paragraphs:
        for line in paragraph.split("\n"):
            line += "\n"
            for start in range(0, len(line), LINE_CHARACTERS):
                yield line[start : start + LINE_CHARACTERS]


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.strip().replace("\n", " / ").replace("|", r"\|") for cell in cells) + " |"


def not_shown(counts: Counter[str]) -> list[str]:
    """The closing line of a document, if it needs one."""
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in counts.items())
    return [f"[Not shown: {listed}]"] if counts else []
