"""Instruction files, such as AGENTS.md, and the files that they import with @path."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tools
from agent import UsageError
from agent_extras.files.repositories import folders_from_top
from agent_extras.folders import is_personal, read_text, settings_folder

FILE_NAMES = ("AGENTS.md", "GEMINI.md", "CLAUDE.md", ".claude/CLAUDE.md")  # of each folder, the first that exists
IMPORT_DEPTH = 5
MOST_FILES = 30

# Code is matched only to be passed over: @decorator and `@scope/package` are no imports.
CODE_OR_IMPORT = re.compile(
    r"^[ \t]*(?P<fence>```|~~~).*?(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]*`|(?<![^\s(*_])@(?P<path>(?:\\ |[^\s`])+)",
    re.MULTILINE | re.DOTALL,
)
PUNCTUATION = ".,;:!?)*_'\""


@dataclass
class Instructions:
    may_read: Callable[[Path], bool]  # given a path whose links are resolved
    texts: dict[Path, str] = field(default_factory=dict)  # each with its heading, in the order of reading
    warnings: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return tools.scrub("\n\n".join(self.texts.values()))

    def add(self, file: Path, heading: str, depth: int = 0) -> None:
        """A file, then its imports. Raises UsageError if the file itself cannot be read."""
        if any(map(file.samefile, self.texts)) or not (text := read_text(file).strip()):
            return
        kept = tools.limit_result(text)
        self.texts[file] = f"{heading}\n{kept}"
        if kept != tools.scrub(text):
            self.warnings.append(f"{file} is over 50 KB, so its middle is left out.")

        for match in CODE_OR_IMPORT.finditer(kept):
            if written := (match["path"] or "").rstrip(PUNCTUATION).partition("#")[0].replace("\\ ", " "):
                try:
                    self.add_import(written, file, depth + 1)
                except UsageError as error:
                    self.warnings.append(f"@{written} in {file} is not imported. {error}")

    def add_import(self, written: str, importer: Path, depth: int) -> None:
        path = importer.resolve().parent / os.path.expanduser(written)
        if not os.path.isfile(path):
            if written.endswith(".md"):  # anything else may be a person or a package
                raise UsageError("There is no such file.")
            return

        file = path.resolve()
        if tools.is_secret(written) or not self.may_read(file):
            raise UsageError("It is out of bounds, or may hold secrets.")
        if depth > IMPORT_DEPTH or len(self.texts) >= MOST_FILES:
            raise UsageError(f"Imports end at a depth of {IMPORT_DEPTH}, and at {MOST_FILES} files.")
        self.add(file, f"From {file}, which {importer.name} imports:", depth)

    def file_of(self, folder: Path) -> Path | None:
        file = next(filter(os.path.isfile, (folder / name for name in FILE_NAMES)), None)
        if file and not self.may_read(file.resolve()):
            if not is_personal(file):
                self.warnings.append(f"{file} is not read. It leads out of the repository, or to a private file.")
            return None
        return file


def within_repository(root: Path) -> Instructions:
    """Anyone may have written a project's files, so they reach nothing but the project."""
    top = folders_from_top(root)[0]
    holds_home = Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(top)  # as a repository of dotfiles does

    def may_read(file: Path) -> bool:
        is_private = tools.is_secret(file) or is_personal(file) or ".git" in map(str.lower, file.parts)
        bound = root if holds_home and file.suffix.lower() != ".md" else top
        return file.is_relative_to(bound) and not is_private

    return Instructions(may_read)


def read_project(root: Path) -> Instructions:
    """Those of each folder from the repository's top down to the workspace."""
    instructions = within_repository(root)
    for folder in folders_from_top(root):
        if file := instructions.file_of(folder):
            instructions.add(file, f"The project's instructions, from {file}:")
    return instructions


def project_instructions(root: Path) -> list[str]:
    """For the system instruction."""
    return list(read_project(root).texts.values())


def read_personal() -> Instructions:
    """AGENTS.md in the settings folder. It may import only Markdown, since keys and tokens lie beside it."""
    settings = settings_folder().resolve()

    def may_read(file: Path) -> bool:
        return file.suffix.lower() == ".md" and (file.is_relative_to(settings) or not tools.is_secret(file))

    instructions = Instructions(may_read)
    if os.path.isfile(file := settings_folder() / "AGENTS.md"):
        instructions.add(file, "The user's own instructions for every project. A project's take precedence:")
    return instructions
