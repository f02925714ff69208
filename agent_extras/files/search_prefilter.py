"""Finding, in a file's raw bytes, the few lines on which a regular expression could match.

Python's regular expressions read some tens of megabytes a second, and bytes.find() some gigabytes. Most patterns
need a certain run of characters: `def \\w+_test` needs "_test". Sets of characters are brought into that form by
translating the bytes. For `[A-Z]{2}\\d{3}`, each capital becomes A and each digit 0, and the needle is "AA000".

The prefilter may let too much through, but never too little. It knows only ASCII, so unless its needles are plain
text, it lets every other line through.
"""

import math
import re
from collections.abc import Iterator
from re import _compiler, _parser  # type: ignore[attr-defined]  # the only parser sure to read a pattern as `re` does
from typing import Any

Characters = frozenset[int]  # what one place of a pattern can match
Run = list[Characters]  # places that follow each other
Item = tuple[Any, Any]  # of a parsed pattern: an operation and its argument

NON_ASCII = 0x80  # stands for all such characters
ONE_CHARACTER = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY)
NO_CHARACTER = (_parser.AT, _parser.ASSERT, _parser.ASSERT_NOT)
REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)

SET_SIZES = (1, 3, 30, 129)  # plain text; either case; sets such as \d; any set
RARE_ENOUGH = 1e-5
MOST_REPEATS = 100
MOST_LINES = 200  # with more candidates than this, picking them out costs more than it saves


class Prefilter:
    def __init__(self, pattern: str) -> None:
        runs = best_runs(pattern)
        is_plain = all(NON_ASCII not in place for run in runs for place in run)
        ascii_runs = merged(runs)

        self.needles = {bytes(map(min, run)) for run in ascii_runs}
        self.table: bytes | None = None
        if not is_plain:
            self.needles.add(bytes([NON_ASCII]))
            stands_for = {code: min(place) for run in ascii_runs for place in run for code in place}
            self.table = bytes(stands_for.get(code, min(code, NON_ASCII)) for code in range(256))

    def candidates(self, block: bytes) -> bytes:
        """Those lines of a block that may match, in any order."""
        translated = block.translate(self.table) if self.table else block
        lines: list[bytes] = []

        for needle in self.needles:
            position = translated.find(needle)
            while position >= 0:
                if not needle or len(lines) > MOST_LINES:
                    return block
                begin = block.rfind(b"\n", 0, position) + 1
                end = block.find(b"\n", position) + 1 or len(block)
                lines.append(block[begin:end].removesuffix(b"\n") + b"\n")
                position = translated.find(needle, end)
        return b"".join(lines)


def best_runs(pattern: str) -> list[Run]:
    """Runs of which every match holds at least one. Small sets are tried first: a large one blurs all within it."""
    parsed = _parser.parse(pattern)
    choices = []
    for size in SET_SIZES:
        choices.append(needed_runs(parsed, parsed.state, size))
        if chance(choices[-1]) < RARE_ENOUGH:
            break
    return min(choices, key=chance)


def needed_runs(items: list[Item], state: Any, largest_set: int) -> list[Run]:
    run: Run = []
    choices = [[run]]

    for operation, argument in without_groups(items):
        if operation in NO_CHARACTER:
            continue

        least, most, inner = argument if operation in REPEATS else (1, 1, [(operation, argument)])
        place = characters_of(inner, state)
        following: Run = []

        if place and len(place) <= largest_set:
            following = [place] * min(least, MOST_REPEATS)
            run += following
            if most == len(following):
                continue
        elif operation is _parser.BRANCH:
            choices.append([one for branch in argument[1] for one in needed_runs(branch, state, largest_set)])
        elif operation in REPEATS and least:
            choices.append(needed_runs(inner, state, largest_set))

        run = following  # the run is broken here, though a repeat's last characters also begin the next one
        choices.append([run])

    return min(choices, key=chance)


def without_groups(items: list[Item]) -> Iterator[Item]:
    """The items, with those of plain groups in the groups' place. A group with flags of its own stays closed."""
    for operation, argument in items:
        if operation is _parser.SUBPATTERN and argument[1:3] == (0, 0):
            yield from without_groups(argument[3])
        else:
            yield operation, argument


def characters_of(items: list[Item], state: Any) -> Characters | None:
    """What the items match, if that is always a single character."""
    if len(items) != 1 or items[0][0] not in ONE_CHARACTER:
        return None

    operation, argument = items[0]
    if operation is _parser.LITERAL and not state.flags & re.IGNORECASE:
        return frozenset([min(argument, NON_ASCII)])

    expression = _compiler.compile(_parser.SubPattern(state, [items[0]]))
    return frozenset([NON_ASCII, *(code for code in range(128) if expression.match(chr(code)))])


def merged(runs: list[Run]) -> list[Run]:
    """The runs that ASCII can fill, with overlapping sets joined, since a byte can be translated in only one way."""
    runs = [[place - {NON_ASCII} for place in run] for run in runs]
    runs = [run for run in runs if all(run)]

    joined: dict[int, Characters] = {}
    for place in {place for run in runs for place in run}:
        union = place.union(*(joined.get(code, ()) for code in place))
        joined.update(dict.fromkeys(union, union))
    return [[joined[min(place)] for place in run] for run in runs]


def chance(runs: list[Run]) -> float:
    """A rough guess of how likely one of the runs is to begin at a given byte of source code."""
    return sum(math.prod(sum(map(frequency, place)) for place in run) for run in merged(runs))


def frequency(code: int) -> float:
    if chr(code) == " ":
        return 0.2
    return 0.02 if chr(code).islower() else 0.0025
