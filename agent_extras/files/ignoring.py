"""Which files are ignored, as git decides, with or without a repository. Search and undo both ask here.

    rules = Ignoring(root).rules_at(root)
    rules.ignores("build", is_folder=True)
    rules.below("src", os.listdir(root / "src")).ignores("notes.log", is_folder=False)

The patterns are matched in this process. Git is asked only for its settings and for what it tracks, and an
`Ignoring` remembers the answers. Without git, a tracked file that matches a rule counts as ignored.
"""

import bisect
import functools
import os
import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import gitmatch

from agent_extras.files.repositories import common_git_folder, git_folder, read_control_file, repository_top
from agent_extras.programs import git


class Alternatives:
    """Many rules as one regular expression. Trying them one by one would take longer than reading the files."""

    def __init__(self, regexes: dict[int, str]) -> None:
        self.lines = sorted(regexes, reverse=True)
        # Each rule ends in an empty group, whose number tells which rule matched.
        self.fullmatch = re.compile("|".join(regexes[line] + "()" for line in self.lines) or "(?!)").fullmatch

    def last_match(self, text: str) -> int:
        """The line of the last rule that matches, or 0."""
        match = self.fullmatch(text)
        return self.lines[match.lastindex - 1] if match and match.lastindex else 0


class IgnoreFile:
    """The rules of one file, as they apply either to files or to folders."""

    def __init__(self, text: str, ignore_case: bool, for_folders: bool) -> None:
        self.negations: set[int] = set()
        of_names: dict[int, str] = {}
        of_paths: dict[int, str] = {}

        for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
            if line.startswith("#"):
                continue
            if line.startswith("!"):
                self.negations.add(number)

            pattern, is_name = anchored(line.removeprefix("!"))
            with suppress(gitmatch.InvalidPatternError):  # git passes over these too
                rule = gitmatch.pattern2regex(pattern, ignore_case)
                if rule and (for_folders or not rule.dir_only):
                    (of_names if is_name else of_paths)[number] = rule.regex

        self.names = Alternatives(of_names)
        self.paths = Alternatives(of_paths)

    def verdict(self, path: str, name: str) -> bool | None:
        """True if the last matching rule ignores the path, False if it is a negation, and None if there is none."""
        if not self.names.fullmatch(name) and not self.paths.fullmatch(path):
            return None  # by far the most common answer, so it is found with the fewest calls

        line = max(self.names.last_match(name), self.paths.last_match(path))
        return line not in self.negations


parse_ignore_file = functools.lru_cache(maxsize=1024)(IgnoreFile)


def anchored(pattern: str) -> tuple[str, bool]:
    """A pattern as gitmatch should see it, and whether it is for the name alone, which is far quicker to match."""
    if pattern.startswith("/**/") or pattern.rstrip(" ") == "/**":
        pattern = pattern[1:]  # the same to git, but gitmatch takes these stars for a single one

    name = pattern.removeprefix("**/")
    if name and "/" not in name.rstrip(" ").removesuffix("/"):
        return "/" + name, True
    return pattern, False


@dataclass(frozen=True)
class Layer:
    """An ignore file in force."""

    depth: int  # how many characters of a path lead to the file's folder
    for_files: IgnoreFile
    for_folders: IgnoreFile


class GitTree:
    """What only git knows about a tree. The top may also be a plain folder, of which git knows little."""

    def __init__(self, top: Path, workspace_root: Path) -> None:
        self.top = top
        self.workspace_root = workspace_root
        self.index_version: tuple[int, ...] = ()
        self.tracked: list[str] | None = None

        listed = self.ask_git("config", "-z", "--path", "--get-regexp", r"^core\.(excludesfile|ignorecase)$")
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        self.ignore_case = settings.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1")

        config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self.users_rules = top / settings.get("core.excludesfile", os.path.join(config_home, "git", "ignore"))

    def ask_git(self, *arguments: str) -> str:
        # Started from the workspace's root, so that no `git` from anywhere in the workspace is the one that runs.
        return git(self.workspace_root, "-C", str(self.top), *arguments) or ""

    def refresh(self) -> None:
        """Forget what is tracked, if the index has changed since git was asked."""
        try:
            status = os.stat(git_folder(self.top) / "index")
        except (OSError, ValueError):
            self.index_version = ()
            self.tracked = []
            return

        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        if version != self.index_version:
            self.index_version = version
            self.tracked = None

    def tracks(self, path: str) -> bool:
        """Whether git tracks this file, or anything in this folder."""
        if self.tracked is None:
            listed = self.ask_git("ls-files", "-z", "--cached")
            self.tracked = sorted(name + "/" for name in listed.split("\0"))

        position = bisect.bisect_left(self.tracked, path + "/")
        return position < len(self.tracked) and self.tracked[position].startswith(path + "/")


@dataclass(frozen=True)
class Rules:
    """The rules in force in one folder."""

    ignoring: "Ignoring"
    repository: GitTree
    in_repository: bool  # false also in a folder that its repository ignores
    prefix: str = ""  # the way from the repository's top to this folder, such as "src/app/"
    layers: tuple[Layer, ...] = ()  # the nearest file first, since it overrules the others
    excluded: bool = False  # a rule matches this folder or one above it, so only tracked files count

    def ignores(self, name: str, is_folder: bool) -> bool:
        """Whether an entry of this folder is ignored. A folder that holds tracked files is not; a link is no folder."""
        return self.excludes(name, is_folder) and not self.repository.tracks(self.prefix + name)

    def excludes(self, name: str, is_folder: bool) -> bool:
        """What the rules say, whatever is tracked."""
        if self.excluded:
            return True

        path = self.prefix + name
        for layer in self.layers:
            file = layer.for_folders if is_folder else layer.for_files
            verdict = file.verdict(path[layer.depth :], name)
            if verdict is not None:
                return verdict
        return False

    def below(self, name: str, entries: Container[str] = (".gitignore",)) -> "Rules":
        """The rules of a sub-folder, given the names in it. A nested repository has only its own."""
        if ".git" in entries:
            return self.ignoring.rules_of_top(self.repository.top / self.prefix / name)

        excluded = self.excludes(name, is_folder=True)
        prefix = f"{self.prefix}{name}/"
        rules = Rules(self.ignoring, self.repository, self.in_repository, prefix, self.layers, excluded)
        return rules.with_gitignore() if ".gitignore" in entries and not excluded else rules

    def with_gitignore(self) -> "Rules":
        file = os.path.join(self.repository.top, self.prefix, ".gitignore")
        return self if os.path.islink(file) else self.with_file(file)  # git follows no link here

    def with_file(self, file: str | Path) -> "Rules":
        text = read_control_file(file)
        if all(line.startswith("#") for line in text.splitlines()):  # as in a new repository's info/exclude
            return self

        for_files = parse_ignore_file(text, self.repository.ignore_case, for_folders=False)
        for_folders = parse_ignore_file(text, self.repository.ignore_case, for_folders=True)
        return replace(self, layers=(Layer(len(self.prefix), for_files, for_folders), *self.layers))


class Ignoring:
    """The way to a workspace's rules. Keep it, and call rules_at() for each new look at the files."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.repositories: dict[tuple[Path, bool], GitTree] = {}

    def rules_at(self, folder: Path) -> Rules:
        """The rules for a look that starts here. If they ignore the folder itself, those from above it are dropped."""
        top = repository_top(folder) or (self.root if folder.is_relative_to(self.root) else folder)
        rules = self.rules_of_top(top)

        for name in folder.relative_to(top).parts:
            rules = rules.below(name)
            if rules.excluded:
                rules = replace(rules, in_repository=False, layers=(), excluded=False).with_gitignore()
        return rules

    def rules_of_top(self, top: Path) -> Rules:
        in_repository = os.path.exists(top / ".git")
        key = (top, in_repository)  # `git init` brings new settings
        if key not in self.repositories:
            self.repositories[key] = GitTree(top, self.root)
        repository = self.repositories[key]
        repository.refresh()

        rules = Rules(self, repository, in_repository).with_file(repository.users_rules)
        return rules.with_file(common_git_folder(top) / "info" / "exclude").with_gitignore()
