"""Which files a search looks in: those that are not ignored, and that fit the glob."""

import fnmatch
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from agent_extras.files.ignoring import Ignoring, Rules
from tools import is_secret

CLUTTER = {".hg", ".svn", "node_modules", "__pycache__", ".venv", ".tox", ".pytest_cache", ".mypy_cache", ".ruff_cache"}

BETWEEN_GLOBS = re.compile(r"[,;|\s]+(?=[*!])")  # such as the gap in "*.py *.js"
INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")  # such as {jpg,png}
MOST_GLOBS = 1000


def files_under(start: Path, root: Path) -> Iterator[str]:
    """The files in a folder and below it, in order. A sub-folder of which all is ignored is listed whole."""
    entries = entries_of(str(start))
    rules = Ignoring(root).rules_at(start)

    is_empty = True
    for file in walk(entries, rules):
        is_empty = False
        yield file

    if is_empty and start != root:
        yield from walk(entries, None)


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    return sorted(os.scandir(folder), key=attrgetter("name"))


def walk(entries: list[os.DirEntry[str]], rules: Rules | None) -> Iterator[str]:
    """Links are left out, because they may lead out of the workspace."""
    for entry in entries:
        if entry.name == ".git":
            continue

        if entry.is_file(follow_symlinks=False):
            if not (rules and rules.ignores(entry.name, is_folder=False)):
                yield entry.path
        elif entry.is_dir(follow_symlinks=False) and not is_skipped(entry, rules):
            try:
                inside = entries_of(entry.path)
            except OSError:
                continue
            yield from walk(inside, rules and rules.below(entry.name, [one.name for one in inside]))


def is_skipped(folder: os.DirEntry[str], rules: Rules | None) -> bool:
    if sys.platform == "win32" and os.path.realpath(folder.path) != folder.path:  # a junction, which is a link too
        return True
    if rules and rules.ignores(folder.name, is_folder=True):
        return True

    # In a repository, git decides. Elsewhere nobody may have written rules for these.
    in_repository = rules and rules.in_repository
    return not in_repository and (folder.name in CLUTTER or is_secret(folder.name))


class Glob:
    """Read generously, since a glob that is taken too narrowly hides files.

    It may match from any folder down, in either case, and * crosses folders. It may be a list, as in "*.py, *.js",
    have braces, name a folder, and leave files out, as in "!*.min.js".
    """

    def __init__(self, text: str, root: Path) -> None:
        globs = [normalized(glob) for glob in split_globs(text)]
        root_prefix = normalized(os.path.join(root, ""))
        self.wanted = compile_globs([glob for glob in globs if not glob.startswith("!")] or ["*"], root_prefix)
        self.unwanted = compile_globs([glob[1:] for glob in globs if glob.startswith("!")], root_prefix)

    def fits(self, name: str) -> bool:
        path = f"/{normalized(name.replace(os.sep, '/'))}"
        return bool(self.wanted.match(path)) and not self.unwanted.match(path)


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower().replace("\\", "/")


def split_globs(text: str) -> list[str]:
    """The globs that a text stands for, once its lists and braces are spelled out."""
    pending = ["{" + text.replace("**/", "{,*/}") + "}"]  # a list with commas is then just one more pair of braces
    globs = [] if text.startswith("!") else [text]  # a name may really hold a comma or braces

    while pending and len(globs) < MOST_GLOBS:
        glob = pending.pop()
        if braces := INNERMOST_BRACES.search(glob):
            before, after = glob[: braces.start()], glob[braces.end() :]
            pending += [before + choice.strip() + after for choice in braces[1].split(",")]
        else:
            globs += BETWEEN_GLOBS.split(glob)
    return [glob.strip() for glob in globs if glob.strip()]


def compile_globs(globs: list[str], root_prefix: str) -> re.Pattern[str]:
    forms = set()
    for glob in globs:
        glob = glob.removeprefix(root_prefix).removeprefix("./").strip("/")
        for spelling in (glob, glob.replace("[", "[[]")):  # brackets may be part of a name, as in [id].tsx
            forms.add(f"*/{spelling}")
            if not spelling.rpartition("/")[2].startswith("*."):  # or *.js would take all of a folder such as d3.js
                forms.add(f"*/{spelling}/*")
    return re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)")
