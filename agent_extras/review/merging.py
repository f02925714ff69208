"""Versions of a file as edits to a common base. Unlike git's merge, this can part edits on neighbouring lines."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from agent_extras.files.diffs import TimedMatcher
from agent_extras.files.text import WIDE_CODECS
from agent_extras.undo.describing import count_lines


class Overlap(Exception):
    """Both sides changed the same lines."""


class Edit(NamedTuple):
    """The base's lines from `start` up to `end` become `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]

    def overlaps(self, other: "Edit") -> bool:
        """Two insertions at one place overlap too, since their order is unknown."""
        return self[:2] == other[:2] or (self.start < other.end and other.start < self.end)


def lines_of(data: bytes) -> list[str]:
    """One character for each byte, so that any encoding comes back exactly. A binary file is a single line."""
    codec = next((codec for codec in WIDE_CODECS if data.startswith("\ufeff".encode(codec))), "ascii")
    text, newline = data.decode("latin-1"), "\n".encode(codec).decode("latin-1")
    if codec == "ascii" and "\0" in text:
        return [text]
    return re.findall(f"(?:.{{{len(newline)}}})*?{newline}|.+", text, re.DOTALL)


def edits_between(base: bytes, version: bytes) -> list[Edit]:
    """Beside a repeated line, such as a brace, an edit fits in several places. It gets the last, so that two agree."""
    old, new = lines_of(base), lines_of(version)
    edits: list[Edit] = []
    for tag, start, end, first, last in reversed(TimedMatcher(old, new).get_opcodes()):
        if tag == "equal":
            continue
        limit = edits[-1].start - 1 if edits else len(old)
        while end < limit and old[start] == new[first]:
            start, end, first, last = start + 1, end + 1, first + 1, last + 1
        edits.append(Edit(start, end, tuple(new[first:last])))
    return edits[::-1]


def lies_between(base: bytes, middle: bytes, version: bytes) -> bool:
    """Whether a version has all the edits that `middle` has. Lengths of diffs, unlike their edits, are unambiguous."""
    return sum(count_lines(base, middle) + count_lines(middle, version)) == sum(count_lines(base, version))


def apply(base: bytes, edits: Iterable[Edit]) -> bytes:
    lines = lines_of(base)
    for edit in sorted(edits, reverse=True):
        lines[edit.start : edit.end] = edit.lines

    data = "".join(lines).encode("latin-1")
    if lines_of(data) != lines:  # a last line with no line end has run into another
        raise Overlap
    return data


def merge(base: bytes, ours: bytes, theirs: bytes, ours_wins: bool = False) -> bytes:
    """The base with the edits of both sides. Where they overlap, this raises Overlap unless ours is to win."""
    if ours_wins and lies_between(base, theirs, ours):
        return ours

    our_edits = set(edits_between(base, ours))
    their_edits = set(edits_between(base, theirs)) - our_edits
    overlapping = {edit for edit in their_edits if any(map(edit.overlaps, our_edits))}
    if overlapping and not ours_wins:
        raise Overlap
    return apply(base, our_edits | (their_edits - overlapping))
