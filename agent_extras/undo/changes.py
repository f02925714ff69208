"""Changes as people read them: created, edited, moved or deleted. The receipt and /diff share these."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agent import printable
from agent_extras.files.diffs import diff_style
from agent_extras.files.places import name_from

Kind = Literal["deleted", "moved", "edited", "created"]
KINDS: tuple[Kind, ...] = ("deleted", "moved", "edited", "created")  # what is likeliest to be regretted comes first
KIND_STYLES = {"deleted": "red", "moved": "cyan", "edited": "yellow", "created": "green"}


@dataclass
class FileDiff:
    kind: Kind
    path: str  # a folder's ends in a slash
    old_path: str | None = None  # of a move
    counts: tuple[int, int] | None = None  # lines added and removed, if it is text and was not just moved
    modes: tuple[int, int] | None = None  # the permissions before and after, if they differ
    text: str | None = None  # a unified diff; None for what is binary or large, or if none was asked for
    covered: bool = True  # False if undo cannot take it back

    def named_from(self, root: Path, folder: Path) -> "FileDiff":
        """Of a change in an added folder."""
        old_path = self.old_path and name_from(root, folder, self.old_path)
        return replace(self, path=name_from(root, folder, self.path), old_path=old_path)

    def summary(self) -> str:
        """Such as "edited calc.py +1 -1"."""
        line = f"{self.kind} {self.old_path} → {self.path}" if self.old_path else f"{self.kind} {self.path}"
        if self.counts:
            line += " +{} -{}".format(*self.counts)
        if self.modes:
            line += " (mode {:o} to {:o})".format(*self.modes)
        return on_one_line(line if self.covered else line + " (undo does not cover it)")


def pair_moves(deleted: Mapping[str, Hashable], created: Mapping[str, Hashable]) -> dict[str, str]:
    """Given each path's content, or a hash of it, the old path for each new one that was only moved."""
    moves: dict[str, str] = {}
    unpaired = dict(deleted)

    # Among equal files, those that kept their name belong together. The rest are then paired in order.
    namers: list[Callable[[str], str]] = [posixpath.basename, lambda path: ""]
    for name_of in namers:
        candidates = defaultdict(list)
        for path, content in sorted(unpaired.items(), reverse=True):
            candidates[content, name_of(path)].append(path)

        for path in sorted(created.keys() - moves.keys()):
            if old_paths := candidates[created[path], name_of(path)]:
                moves[path] = old_paths.pop()
                del unpaired[moves[path]]

    return moves


def in_reading_order(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    return sorted(diffs, key=lambda diff: (KINDS.index(diff.kind), diff.covered, diff.path))


def tally(diffs: Sequence[FileDiff]) -> str:
    """Such as "1 deleted, 15 moved"."""
    counts = {kind: sum(diff.kind == kind for diff in diffs) for kind in KINDS}
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)


def summary_lines(diffs: Sequence[FileDiff], most: int | None = None) -> list[tuple[str, str]]:
    """A line and its style for each change. Past `most` lines, the longest kinds end in a count."""
    ordered = in_reading_order(diffs)
    groups = {kind: [diff for diff in ordered if diff.kind == kind] for kind in KINDS}

    room = len(ordered) if most is None else most
    share = room
    while share > 2 and sum(min(len(group), share) for group in groups.values()) > room:
        share -= 1

    lines = []
    for kind, group in groups.items():
        shown = group if len(group) <= share else group[: share - 1]
        lines += [(diff.summary(), KIND_STYLES[kind]) for diff in shown]
        if len(shown) < len(group):
            lines.append((f"{kind} {len(group) - len(shown):,} more", KIND_STYLES[kind]))
    return lines


def diff_lines(diffs: Sequence[FileDiff]) -> Iterator[tuple[str, str]]:
    """All that /diff shows, as text and style: a summary, and then each file's diff."""
    yield tally(diffs) or "Undo has no such change on record.", "bold"
    yield from summary_lines(diffs)

    for diff in in_reading_order(diffs):
        if (diff.kind == "moved" and not diff.text) or diff.text == "" or diff.path.endswith("/"):
            continue

        yield "", ""
        yield on_one_line(f"{diff.path} ({diff.kind})"), "bold"
        for line in (diff.text or "(binary or large)").removesuffix("\n").split("\n"):
            yield line, diff_style(line)


def some_of(paths: Sequence[str], most: int = 8) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")


def on_one_line(text: str) -> str:
    """Escape line breaks, or a file's name could fake a line of the receipt."""
    return printable(text, exact=True).replace("\n", "\\n")
