"""The folder in which a command runs, and what its words lead to from there: paths, globs, programs and `cd`."""

import fnmatch
import glob
import itertools
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from agent_extras.shell.syntax import NotUnderstood, Word
from tools import Workspace, ask_to_read

MOST_MATCHES = 5000


@dataclass(frozen=True)
class Place:
    workspace: Workspace = field(compare=False)
    folder: Path

    def may_read(self, *paths: str) -> bool:
        """Whether read_file would read each of these unasked."""
        return all(path == os.devnull or self.is_inside(self.folder / path) for path in paths)

    def is_inside(self, path: Path) -> bool:
        # It must also be inside as it is written: /proc/self/cwd leads elsewhere for a command than for us.
        written = Path(os.path.normpath(self.from_real_root(path)))
        if not self.is_in_workspace(written):
            return False
        return ask_to_read(self.workspace, str(path)) is None

    def is_in_workspace(self, path: Path) -> bool:
        """Added folders count, as do the others that may be read unasked."""
        return any(map(path.is_relative_to, [self.workspace.root, *self.workspace.readable]))

    def from_real_root(self, path: Path) -> Path:
        """The workspace may lie under a link, as /tmp/project does on a Mac. This spells a path without that link."""
        root = self.workspace.root
        for start in () if path.is_relative_to(root) else [*reversed(path.parents), path]:
            if start.name == ".." or depends_on_process(start):
                break
            if os.path.realpath(start) == str(root):
                return root / path.relative_to(start)
        return path

    def is_systems_own(self, program: str) -> bool:
        """False if the name leads to a program in the workspace, which could be anything."""
        search_path = os.pathsep.join(str(self.folder / entry) for entry in os.get_exec_path())
        found = shutil.which(program, path=search_path)
        if found is None:
            return True
        return not any(map(self.is_in_workspace, [Path(found), Path(found).resolve()]))

    def expand(self, words: list[Word]) -> list[str]:
        """The arguments that a program would get."""
        return [argument for word in words for argument in (self.matches(word) or [word.text])]

    def matches(self, word: Word) -> list[str]:
        if not word.pattern:
            return []
        # Before version 5.2, bash lets .* match the folder above.
        goes_up = any(part.startswith(".") and fnmatch.fnmatch("..", part) for part in word.pattern.split("/"))
        if goes_up or not self.may_read(os.path.dirname(word.text)):
            raise NotUnderstood(word.text)

        found = list(itertools.islice(glob.iglob(word.pattern, root_dir=self.folder), MOST_MATCHES))
        if len(found) == MOST_MATCHES or any(name.startswith("-") for name in found) or not self.may_read(*found):
            raise NotUnderstood(word.text)
        # Which match comes first depends on the locale. A dummy takes that position, so that none of them is
        # mistaken for a pattern, a script or an option's value.
        return ["*", *found] if len(found) > 1 else found

    def after_cd(self, words: list[Word]) -> "Place":
        """Only a folder of the workspace is followed, and not through a link, after which `..` has two meanings."""
        arguments = self.expand(words)
        if len(arguments) != 1 or arguments[0].startswith("-"):
            raise NotUnderstood("cd")

        target = str(self.from_real_root(Path(arguments[0]))) if os.path.isabs(arguments[0]) else arguments[0]
        folder = Path(os.path.normpath(self.folder / target))
        root, inherited = self.workspace.root, os.getenv("PWD") or str(self.workspace.root)
        goes_above = os.path.normpath(os.path.join(os.path.relpath(self.folder, root), target)).split("/")[0] == ".."
        root_is_behind_link = inherited != str(root) and os.path.realpath(inherited) == str(root)
        by_search = bool(os.getenv("CDPATH")) and target.split("/")[0] not in ("", ".", "..")
        if by_search or (goes_above and (root_is_behind_link or folder.is_relative_to(root))):
            raise NotUnderstood(target)
        if not os.path.isdir(folder) or os.path.realpath(self.folder / target) != str(folder):
            raise NotUnderstood(target)
        if not self.may_read(target):
            raise NotUnderstood(target)
        return Place(self.workspace, folder)


def depends_on_process(path: Path, links_left: int = 10) -> bool:
    """Whether it leads through /proc or /dev, where each process finds its own folder and files."""
    for part in [*reversed(path.parents), path]:
        if not links_left or os.path.realpath(part) in ("/proc", "/dev"):
            return True
        if os.path.islink(part) and depends_on_process(part.parent / os.readlink(part), links_left - 1):
            return True
    return False
