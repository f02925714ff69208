"""Diffs that stay quick on large files."""

import difflib
import io
import os
import time

from agent_extras.files.text import WIDE_CODECS, DecodedText, decode

SECONDS = 2
DOCUMENT_TEXT_BYTES = 1_000_000
LONG_RUN = 20  # lines; a common start or end of this length needs no search


class TimedMatcher(difflib.SequenceMatcher[str]):
    """difflib can take minutes. Out of time, this finds no more common lines: the diff is longer, and still exact."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self.old, self.new = old, new
        self.deadline = time.monotonic() + SECONDS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        old, new = self.old[alo:ahi], self.new[blo:bhi]
        head = len(os.path.commonprefix([old, new]))
        tail = len(os.path.commonprefix([old[::-1], new[::-1]]))

        if max(head, tail) <= LONG_RUN and time.monotonic() < self.deadline:
            return super().find_longest_match(alo, ahi, blo, bhi)
        if tail > head:
            return difflib.Match(alo + len(old) - tail, blo + len(new) - tail, tail)
        return difflib.Match(alo, blo, head)


def unified_diff(before: bytes | None, after: bytes) -> str:
    """The difference between two versions of a text file, with no file header."""
    old, new = lines_of(before or b"", after)
    lines = []
    for hunk in TimedMatcher(old, new).get_grouped_opcodes():
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        lines.append(f"@@ -{span(old_start, old_end)} +{span(new_start, new_end)} @@\n")

        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                lines += [" " + line for line in old[old_start:old_end]]
            else:
                lines += ["-" + line for line in old[old_start:old_end]]
                lines += ["+" + line for line in new[new_start:new_end]]

    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def document_diff(before: bytes, after: bytes, name: str, deadline: float) -> str | None:
    """The difference in the text of an Office file or a PDF. None if it cannot be read, or is too large or slow."""
    old, new = document_text(before, name, deadline), document_text(after, name, deadline)
    if old is None or new is None:
        return None
    return unified_diff(old, new) or ("" if before == after else "(changed, but not in its text)\n")


def document_text(data: bytes, name: str, deadline: float) -> bytes | None:
    from agent_extras.readers import document_sections

    if time.monotonic() > deadline:
        return None

    text = bytearray()
    try:
        for _, lines in document_sections(io.BytesIO(data), name) if data else ():
            for line in lines:
                text += line.replace("\0", "").encode(errors="replace")
                if len(text) > DOCUMENT_TEXT_BYTES or time.monotonic() > deadline:
                    return None
    except Exception:  # a damaged file can make a parser raise anything
        return None
    return bytes(text)


def lines_of(before: bytes, after: bytes) -> tuple[list[str], list[str]]:
    """Both in the old version's encoding. Line ends show only if they change."""
    document = decode(before) or DecodedText("", "utf-8")
    errors = "replace" if document.codec in WIDE_CODECS else "surrogateescape"
    old = document.text.removeprefix("\ufeff")
    new = after.decode(document.codec, errors).removeprefix("\ufeff")

    newline = document.newline if document.newline in new else "\n"
    return io.StringIO(old.replace(newline, "\n")).readlines(), io.StringIO(new.replace(newline, "\n")).readlines()


def span(start: int, end: int) -> str:
    first_line = start + 1 if end > start else start
    return f"{first_line},{end - start}"


def diff_style(line: str) -> str:
    return {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
