"""Searching Office files and PDFs. They are slow to read, so they come after all other files, and time may run out."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

SECONDS = 25  # so that the process ends before it is stopped, and can say what it left
MOST_NAMES = 20
MOST_LINES = 10_000  # more than a result can hold

# A few PDFs in a repository must not slow down every search of its code.
CODE_FILES_FOR_EACH_DOCUMENT = 5
SECONDS_AMONG_CODE = 1
MUCH_CODE = 100  # files
NOT_CODE = (".txt", ".md", ".csv", ".eml", ".msg", ".jpg", ".jpeg", ".png", ".heic", ".tif", ".mp3", ".mp4", ".mov")

NOT_REACHED = "Documents not searched, or not to the end, for lack of time. Narrow the path or glob to them"
UNREADABLE = "Documents that could not be searched. read_file says why"
SCANS = "PDFs with pages that have no text to search, such as scans"

Matches = Callable[[str, Iterable[tuple[int, str]]], Iterator[str]]


class DocumentSearch:
    """Sets documents aside while the other files are searched."""

    def __init__(self, name_of: Callable[[str], str], matches: Matches) -> None:
        self.name_of = name_of
        self.matches = matches
        self.deadline = time.monotonic() + SECONDS
        self.files: list[str] = []
        self.code_files = 0
        self.left_out: dict[str, list[str]] = defaultdict(list)  # names, by cause

    def others(self, files: Iterable[str], is_document: Callable[[str], bool]) -> Iterator[str]:
        for file in files:
            if is_document(file):
                self.files.append(file)
            else:
                self.code_files += not file[-5:].lower().endswith(NOT_CODE)
                yield file

    def results(self, found_any: bool) -> Iterator[str]:
        if self.code_files > CODE_FILES_FOR_EACH_DOCUMENT * len(self.files):
            allowed = 0 if found_any and self.code_files >= MUCH_CODE else SECONDS_AMONG_CODE
            self.deadline = min(self.deadline, time.monotonic() + allowed)

        # The smallest first, so that one huge file does not cost all the others.
        sizes = {file: os.path.getsize(file) for file in self.files if os.path.exists(file)}
        for file in sorted(sizes, key=sizes.__getitem__):
            found: list[str] = []
            if cause := self.search_in_time(file, found):
                self.left_out[cause].append(self.name_of(file))
            yield from list(found)

    def search_in_time(self, file: str, found: list[str]) -> str:
        """A parser cannot be stopped, so it has a thread that can be left behind."""
        causes = [NOT_REACHED]
        if (seconds := self.deadline - time.monotonic()) > 0:
            reader = threading.Thread(target=lambda: causes.append(self.search(file, found)), daemon=True)
            reader.start()
            reader.join(seconds)
        return causes[-1]

    def search(self, file: str, found: list[str]) -> str:
        """Adds to `found` as it goes. Returns why some of the file was not searched, if so."""
        from agent_extras.readers import document_sections
        from agent_extras.readers.pdf_text import NO_TEXT

        cause = ""
        try:
            with open(file, "rb") as stream:
                for place, lines in document_sections(stream, file):
                    if isinstance(lines, list) and lines[0].startswith(NO_TEXT):
                        cause = SCANS
                    for line in self.matches(self.name_of(file) + place, enumerate(lines, 1)):
                        found.append(line)
                        if len(found) > MOST_LINES:
                            return ""
        except Exception:  # a damaged file can make a parser raise anything
            return UNREADABLE
        return cause

    def notes(self) -> Iterator[str]:
        for cause, names in self.left_out.items():
            more = f" and {len(names) - MOST_NAMES:,} more" if names[MOST_NAMES:] else ""
            yield f"[{cause}: {', '.join(names[:MOST_NAMES])}{more}]"
