"""What a model is told when an edit misses, so that its next try can succeed: the nearest text, and how it differs."""

import bisect
import difflib
import re
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from agent_extras.files.near_paths import odd_characters

WORD = re.compile(r"\w{2,}|[^\w\s]{2,}")  # such as total, or +=
WORD_OR_MARK = re.compile(r"\w+|\S")
CHARACTER = re.compile(r"\S")

MOST_PIECES = 2000
MOST_CLUES = 40
MOST_PLACES = 1000  # of one clue
MOST_CANDIDATES = 20
MOST_LINES = 60  # that are compared and quoted
LEAD_LINES = 3
MOST_DIFFERENCES = 3
LINE_WIDTH = 200
LEAST_LIKENESS = 0.4
SECONDS = 0.5  # of computing, for each of the two slow steps


def explain_miss(text: str, old: str) -> str:
    """The block of `text` that is nearest to `old` as a whole, and how it differs. "" if nothing is near."""
    old_lines = old.strip("\n").split("\n")
    skipped = max(0, lines_found(text, old_lines) - LEAD_LINES) if len(old_lines) > MOST_LINES else 0
    if skipped < MOST_LINES // 2:  # so few may have been found by chance, in another place
        skipped = 0

    wanted = old_lines[skipped : skipped + MOST_LINES]
    nearest = block_after(text, old_lines[: skipped + LEAD_LINES], wanted) if skipped else nearest_block(text, wanted)
    if not nearest:
        return ""

    first_line, block = nearest
    last_line = first_line + len(block) - 1
    place = f"lines {first_line}-{last_line}" if block[1:] else f"line {first_line}"
    listed = " ".join(islice(differences(old, wanted, block, first_line), MOST_DIFFERENCES))
    listed = listed or "Only the line breaks before or after it differ."
    lead = f"The first {skipped} lines of `old` match. For the rest, the" if skipped else "The"
    return f"{lead} nearest is {place}. {listed} The file has:\n" + "\n".join(block)


def lines_found(text: str, old_lines: list[str]) -> int:
    """How many of the first lines stand together in the text."""
    counts = range(1, len(old_lines) + 1)
    return bisect.bisect(counts, False, key=lambda count: "\n".join(old_lines[:count]) not in text)


def block_after(text: str, found: list[str], wanted: list[str]) -> tuple[int, list[str]]:
    """As `nearest_block`, where `wanted` begins with the last few of the lines that were found."""
    start = text.count("\n", 0, text.index("\n".join(found))) + len(found) - LEAD_LINES
    first, block = aligned_block(text.split("\n"), start, wanted)
    return first + 1, block


def nearest_block(text: str, wanted: list[str]) -> tuple[int, list[str]] | None:
    """Its first line's number and its lines. Clues pick a few candidates, and slow difflib picks among those."""
    lines = text.split("\n")
    deadline = time.thread_time() + SECONDS
    best_score, best = LEAST_LIKENESS, None

    for start, votes in likely_starts(text, wanted):
        first, block = aligned_block(lines, start, wanted)
        score = likeness(wanted, block) + votes / 1000
        if score > best_score:
            best_score, best = score, (first + 1, block)
        if time.thread_time() > deadline:
            break
    return best


def likely_starts(text: str, wanted: list[str]) -> list[tuple[int, float]]:
    """Each place of a clue votes for the line at which the block would then start. A rare clue counts for more."""
    whole_lines = [(offset, line.strip()) for offset, line in enumerate(wanted) if line.strip()]
    words = [(offset, word) for offset, line in enumerate(wanted) for word in WORD.findall(line[:LINE_WIDTH])]
    if len(words) < 3:  # too few to survive a typo, so halves of them serve too
        words += [(offset, half) for offset, word in words for half in halves(word)]

    def longest(clues: list[tuple[int, str]]) -> list[tuple[int, str]]:
        return sorted(dict.fromkeys(clues), key=lambda clue: -len(clue[1]))[:MOST_CLUES]

    votes: dict[int, float] = {}
    deadline = time.thread_time() + SECONDS
    for offset, clue in [*longest(whole_lines), *longest(words)]:
        places = list(islice(lines_holding(text, clue), MOST_PLACES))
        for index in places:
            votes[index - offset] = votes.get(index - offset, 0) + 1 / len(places)
        if time.thread_time() > deadline:
            break
    return sorted(votes.items(), key=lambda vote: -vote[1])[:MOST_CANDIDATES]


def halves(word: str) -> tuple[str, str]:
    middle = len(word) // 2
    return word[:middle], word[middle:]


def lines_holding(text: str, clue: str) -> Iterator[int]:
    """Their indexes, counted from 0."""
    index = 0
    line_end = 0
    while (position := text.find(clue, line_end)) >= 0:
        index += text.count("\n", line_end, position)
        yield index
        line_end = text.find("\n", position)
        if line_end < 0:
            return


def aligned_block(lines: list[str], start: int, wanted: list[str]) -> tuple[int, list[str]]:
    """The index and the lines of the block at about `start`, which may have lines that `wanted` lacks, or lack some."""
    margin = 3 + len(wanted) // 2
    begin = max(0, start - margin)
    around = [line.strip() for line in lines[begin : start + len(wanted) + margin]]
    matcher = difflib.SequenceMatcher(None, [line.strip() for line in wanted], around, autojunk=False)
    shared = [match for match in matcher.get_matching_blocks() if any(around[match.b : match.b + match.size])]

    first, end = start, start + len(wanted)
    if shared[1:]:
        first = begin + shared[0].b - shared[0].a
        end = begin + shared[-1].b + len(wanted) - shared[-1].a

    first = max(0, first)
    block = lines[first:end]
    return first, [part_near(line, wanted) for line in block]


def part_near(line: str, wanted: list[str]) -> str:
    """A line, or of a very long one the part that matters."""
    width = LINE_WIDTH + min(max(map(len, wanted)), LINE_WIDTH)
    if len(line) <= width:
        return line

    clues = [one.strip()[:length] for length in (LINE_WIDTH, 20) for one in wanted if one.strip()]
    clues += sorted(WORD.findall(wanted[0][:LINE_WIDTH]), key=len, reverse=True)
    position = next((line.find(clue) for clue in clues if clue in line), 0)
    begin = max(0, position - LINE_WIDTH // 2)
    return "…" * (begin > 0) + line[begin : begin + width] + "…" * (begin + width < len(line))


def likeness(wanted: list[str], block: list[str]) -> float:
    """From 0 to 1, whatever the spacing. Text around the match counts for little: `old` may be part of a line."""
    piece = CHARACTER if len(wanted) <= 2 else WORD_OR_MARK  # a line or two have too few words to compare by
    ours = piece.findall(" ".join(wanted))[:MOST_PIECES]
    theirs = piece.findall(" ".join(block))[:MOST_PIECES]
    matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=len(theirs) > 500)
    shared = sum(match.size for match in matcher.get_matching_blocks())
    return 0.8 * shared / max(1, len(ours)) + 0.2 * matcher.ratio()


def differences(old: str, wanted: list[str], block: list[str], first_line: int) -> Iterator[str]:
    matcher = difflib.SequenceMatcher(None, wanted, block, autojunk=False)
    for operation, our_start, our_end, their_start, their_end in matcher.get_opcodes():
        if operation == "equal":
            continue

        ours = deque(wanted[our_start:our_end])
        surplus = (their_end - their_start) - len(ours)
        for index in range(their_start, their_end):
            line, number = block[index], first_line + index
            if not ours or (surplus > 0 and ours[0].strip() not in line):
                surplus -= 1
                yield f"`old` lacks line {number}, {line!r}."
                continue

            our_line = ours.popleft()
            if not is_partial(our_line, line, old):
                kind = kind_of_difference(our_line, line)
                yield f"Line {number} differs{kind}: {line!r}, not {our_line[: 2 * LINE_WIDTH]!r}."

        yield from (f"The file lacks {line[:LINE_WIDTH]!r} there." for line in ours)


def is_partial(ours: str, theirs: str, old: str) -> bool:
    """`old` may begin and end in the middle of a line."""
    if ours == old:
        return ours in theirs
    is_first = old.startswith(ours + "\n")
    is_last = old.endswith("\n" + ours)
    return (is_first and theirs.endswith(ours)) or (is_last and theirs.startswith(ours))


def kind_of_difference(ours: str, theirs: str) -> str:
    if ours.rstrip(" \t") == theirs.rstrip(" \t"):
        return " in trailing spaces"
    if ours.lstrip(" \t") == theirs.lstrip(" \t"):
        return " in indentation"
    if odd := odd_characters(ours, theirs):
        return f" (mind {odd})"
    return " in spacing" if "".join(ours.split()) == "".join(theirs.split()) else ""
