"""Shows a unified diff with the number of each line."""

import re
from collections.abc import Iterator

from agent_extras.terminal.layout import TextLayout

HUNK_START = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")  # @@ -10,7 +10,8 @@
STYLES = {"+": "green", "-": "red", " ": "dim"}


def numbered(diff: str) -> Iterator[tuple[int | None, str]]:
    """Each line with its number: in the old file if it was removed, else in the new one. A note has none."""
    old = new = 0
    for index, line in enumerate(diff.removesuffix("\n").split("\n")):
        if hunk := HUNK_START.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            if index:
                yield None, "⋮"
        elif line.startswith("-"):
            yield old, line
            old += 1
        elif line.startswith(("+", " ")):
            yield new, line
            new += 1
            old += line.startswith(" ")
        else:
            yield None, line


def diff_rows(layout: TextLayout, diff: str, most: int | None = None) -> list[str]:
    """The whole diff, or about `most` rows of it and a note on the rest."""
    lines = list(numbered(diff)) if diff else []
    digits = len(str(max((number or 0 for number, _ in lines), default=0)))

    rows: list[str] = []
    for shown, (number, line) in enumerate(lines):
        if most and len(rows) >= most and len(lines) - shown > 1:
            return rows + layout.prose(f"  … {len(lines) - shown:,} more lines (/diff)", "dim")
        if most and len(line) > 300:
            line = line[:300] + "…"

        if number is None:
            rows += layout.code(line, "dim", " " * (digits + 1))
            continue
        sign = line[0]
        first, *others = layout.code(line[1:], STYLES[sign], " " * (digits + 4))
        gutter = layout.paint(f"  {number:>{digits}} ", "dim") + layout.paint(sign, STYLES[sign])
        continued = layout.paint("↳".rjust(digits + 4), "dim")
        rows += [gutter + first[digits + 4 :], *(continued + row[digits + 4 :] for row in others)]
    return rows
