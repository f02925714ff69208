"""Which path was meant, when the one given does not exist. Only names are looked at, and only in the workspace."""

import difflib
import os
import time
import unicodedata
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from agent_extras.files.search_listing import CLUTTER
from tools import Workspace, is_secret

SECONDS = 0.5
MOST_ENTRIES = 50_000  # of one folder
MOST_PATHS = 5
LEAST_LIKENESS = 0.75
LOOK_ALIKES = str.maketrans(
    "‘’ʼ“”" + "‐‑–—−" + "аеорсухіο", "'''\"\"" + "-----" + "aeopcyxio"
)  # the last are not Latin


def near_paths(missing: Path, workspace: Workspace) -> str:
    """A sentence that names the paths that may have been meant, or "" if there are none."""
    if not missing.is_relative_to(workspace.root):
        return ""

    wanted = missing.relative_to(workspace.root).as_posix()
    if "*" in wanted:
        return "A path takes no wildcards. Use search with a glob."

    name_matcher = difflib.SequenceMatcher(None, "", skeleton(missing.name))
    path_matcher = difflib.SequenceMatcher(None, "", skeleton(wanted))
    scores = {}

    for path in paths_in(workspace.root, skeleton(wanted)):
        if skeleton(path) == skeleton(wanted):
            odd = odd_characters(wanted, path)
            return f"Did you mean {path}?" + (f" Mind {odd}." if odd else "")

        name = skeleton(path.rpartition("/")[2])
        name_matcher.set_seq1(name)
        if is_near(name_matcher) or os.path.splitext(name)[0] == skeleton(missing.stem):
            path_matcher.set_seq1(skeleton(path))
            scores[path] = name_matcher.ratio() + path_matcher.ratio() / 2

    nearest = sorted(scores, key=lambda path: -scores[path])[:MOST_PATHS]
    return f"Did you mean {' or '.join(nearest)}?" if nearest else ""


def is_near(matcher: difflib.SequenceMatcher[str]) -> bool:
    ratios = (matcher.real_quick_ratio, matcher.quick_ratio, matcher.ratio)  # the cheap upper bounds first
    return all(ratio() >= LEAST_LIKENESS for ratio in ratios)


def odd_characters(one: str, other: str) -> str:
    """The names of the characters beyond ASCII that only one of two texts has. They often look like others."""
    odd = sorted(character for character in set(one) ^ set(other) if not character.isascii())
    return ", ".join(f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip() for character in odd[:3])


def skeleton(name: str) -> str:
    """A name without what the eye passes over: case, accents, invisible characters, and kinds of space or dash."""
    if name.isascii():
        return name.lower().strip()

    decomposed = unicodedata.normalize("NFKD", name).casefold()
    visible = "".join(character for character in decomposed if unicodedata.category(character) not in ("Mn", "Cf"))
    return visible.translate(LOOK_ALIKES).strip()


def paths_in(root: Path, wanted: str) -> Iterator[str]:
    """The workspace's paths, those on the way to the wanted one first, until the time is up."""
    deadline = time.monotonic() + SECONDS
    folders = deque([""])

    while folders:
        prefix = folders.popleft()
        try:
            entries = list(islice(os.scandir(root / prefix), MOST_ENTRIES))
        except OSError:
            continue

        for entry in sorted(entries, key=lambda entry: entry.name):
            if time.monotonic() > deadline:
                return
            path = prefix + entry.name
            yield path

            if not entry.is_dir(follow_symlinks=False) or is_secret(entry.path):
                continue
            if wanted.startswith(skeleton(path) + "/"):
                folders.appendleft(path + "/")
            elif entry.name != ".git" and entry.name not in CLUTTER:
                folders.append(path + "/")
