"""The package's parts, which every Workspace gets where this package is present. tools.Parts has the plain ones.

Each imports its module on use, so that a task pays only for the tools that it calls.
"""

from pathlib import Path

import tools
from agent_extras import commands
from agent_extras.files import text
from agent_extras.files.documents import has_document_name
from agent_extras.files.versions import version_of
from tools import EDIT_BYTES, ToolError

HOW_FILES_ARE_SAVED = (
    "So that no crash can damage it, a file is written beside its place and then renamed. That needs room, a writable "
    "folder, and a file that is no mount point. Tell the user; a command can write it in place."
)
WRITTEN_IN_PLACE = "It was written in place, to keep its owner. Tell the user."
IN_USE_OR_DENIED = (5, 32)  # Windows gives either for a rename onto a file that is open
HELD_OPEN = (
    "Most likely another program holds it open, and then Windows lets nobody replace it. Ask the user to close it."
)


class FullParts(tools.Parts):
    job = commands.LoggedJob

    @staticmethod
    def end_processes(processes: list[tools.Process], force: bool = True) -> None:
        commands.end_processes(processes)

    def find(self, path: str) -> Path:
        place = self.workspace.resolve(path)
        if place.exists():
            return place

        if path.startswith(("http://", "https://")):
            raise NotFound(path, "That is a web address, and this tool takes only paths.")

        from agent_extras.files.near_paths import near_paths

        raise NotFound(path, near_paths(place, self.workspace) or "Check the path; read_file lists a folder.")

    @classmethod
    def decode(cls, data: bytes) -> tools.Document | None:
        return text.decode(data)

    def read_special(self, file: Path, offset: int, limit: int) -> object:
        from agent_extras import readers

        if not file.is_file():
            return None

        special = readers.read_special(file, offset, limit, self.workspace.cancelled)
        if isinstance(special, readers.Cells):
            self.count_as_seen(file, special.version, offset, special.last_line)
            return special.text
        if special:
            return special
        return page_of_large_file(file, offset, limit) if file.stat().st_size > EDIT_BYTES else None

    def count_as_seen(self, file: Path, version: int, offset: int, last_line: float) -> None:
        """By read_file's rule for text: pages count only without gaps."""
        seen_version, lines_seen = self.workspace.seen.get(file, (0, 0))
        if offset - 1 <= (lines_seen if seen_version == version else 0) < last_line:
            self.workspace.seen[file] = (version, last_line)
            if self.workspace.just_read is not None:
                self.workspace.just_read.add(file)

    def edit_special(self, file: Path, data: bytes, old: str, new: str, replace_all: bool) -> tools.Change | None:
        from agent_extras import readers

        may_quote = self.workspace.reach(str(file)) == "inside"
        return readers.edit_special(file, data, old, new, replace_all, self.explain_miss if may_quote else None)

    @staticmethod
    def save(file: Path, data: bytes, new_mode: int = 0o666) -> None:
        before = version_of(file)
        try:
            tools.save(file, data, new_mode)
        except OSError as error:
            if version_of(file) != before:
                raise ToolError(f"{file} may be only partly written: {error.strerror}. {WRITTEN_IN_PLACE}") from None
            cause = HELD_OPEN if getattr(error, "winerror", None) in IN_USE_OR_DENIED else HOW_FILES_ARE_SAVED
            raise ToolError(f"{file} is unchanged: {error.strerror}. {cause}") from None

    def search(self, pattern: str, start: Path, glob: str, context: int) -> str:
        from agent_extras.files.search import find

        return find(pattern, start, glob, context, self.workspace)

    def check_name(self, file: Path) -> None:
        """Before write_file. What is text already, as an old README.doc may be, can stay so."""
        if has_document_name(file.name) and not (file.is_file() and file.stat().st_size and is_text(file)):
            from agent_extras.readers.source import script_advice

            raise ToolError(f"{file.name} would not open if it held plain text. {script_advice()}")

    def explain_miss(self, text: str, old: str) -> str:
        from agent_extras.files.hints import explain_miss

        return explain_miss(text, old).strip()

    def diff(self, before: bytes | None, after: bytes) -> str:
        from agent_extras.files.diffs import unified_diff

        return unified_diff(before, after)

    def only_reads(self, command: str) -> bool:
        from agent_extras.shell import only_reads

        return only_reads(command, self.workspace)


class NotFound(ToolError, FileNotFoundError):
    """To the model a tool's advice, and to a program that calls the tool the usual error."""

    def __init__(self, path: str, advice: str) -> None:
        super().__init__(f"Not found: {path}. {advice.strip()}")


def is_text(file: Path) -> bool:
    return text.decode(text.read_start(file)[0][:8000]) is not None


def page_of_large_file(file: Path, offset: int, limit: int) -> str:
    start, size = text.read_start(file)
    document = text.decode(start)
    if not document:
        return tools.Failure(f"{file.name} is not text: {size:,} bytes, from {start[:16]!r}. A command may convert it.")
    return tools.take_page(text.numbered_lines(file, document), offset, limit)[0]
