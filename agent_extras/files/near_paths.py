"""Which path was meant, when the one given does not exist. Only names are looked at, and only in the workspace."""

import difflib
import os
import time
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from agent_extras.files.search_listing import CLUTTER
from tools import Workspace, is_secret

SECONDS = 1.0
MOST_ENTRIES = 50_000  # of one folder
MOST_COMPARED = 5000  # by difflib, which is slow
MOST_PATHS = 5
LEAST_LIKENESS = 0.75

# Typographic quotes and dashes, then Cyrillic and Greek letters.
LOOK_ALIKES = str.maketrans("‘’ʼ“”" + "‐‑–—−" + "аеорсухіο", "'''\"\"" + "-----" + "aeopcyxio")


def near_paths(missing: Path, workspace: Workspace) -> str:
    """A sentence that names the paths that may have been meant, or "" if there are none."""
    if not missing.is_relative_to(workspace.root):
        return ""

    wanted = missing.relative_to(workspace.root).as_posix()
    if "*" in wanted:
        return "A path takes no wildcards. Use search with a glob."

    wanted_skeleton = skeleton(wanted)
    paths_by_name = defaultdict(list)
    for path in paths_in(workspace.root, wanted_skeleton):
        path_skeleton = skeleton(path)
        if path_skeleton == wanted_skeleton:
            odd = odd_characters(wanted, path)
            return f"Did you mean {path}?" + (f" Mind {odd}." if odd else "")
        paths_by_name[path_skeleton.rpartition("/")[2]].append(path)

    nearest = []
    for name in near_names(skeleton(missing.name), list(paths_by_name)):
        nearest += difflib.get_close_matches(wanted, paths_by_name[name][:MOST_COMPARED], MOST_PATHS, cutoff=0)
    return f"Did you mean {' or '.join(nearest[:MOST_PATHS])}?" if nearest else ""


def near_names(wanted: str, names: list[str]) -> list[str]:
    """The same name, if there is one. Else those with another extension, and then those that a typo would explain."""
    if wanted in names:
        return [wanted]

    stem = os.path.splitext(wanted)[0]
    with_same_stem = [name for name in names if os.path.splitext(name)[0] == stem]
    similar = difflib.get_close_matches(wanted, names[:MOST_COMPARED], MOST_PATHS, LEAST_LIKENESS)
    return list(dict.fromkeys(with_same_stem[:MOST_PATHS] + similar))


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
