"""The preview: a command runs on a throw-away overlay, so that a person can judge it by what it does."""

import errno
import os
import re
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agent_extras.files.diffs import diff_style
from agent_extras.files.places import name_from
from agent_extras.sandbox.overlay import Overlay
from agent_extras.sandbox.throwaway import NoOverlay, throwaway
from agent_extras.undo import some_of
from agent_extras.undo.outside import may_leave_a_process, paths_named_in

# On the screen
OUTPUT_LINES, LINE_CHARACTERS = 20, 300
PATHS_OF_A_KIND, PATHS_IN_GIT = 40, 3
MOST_DIFFS, DIFF_LINES = 10, 80  # the diffs share those lines

TOP_FOLDER = re.compile(r"(?s)^((?:\.\./)*+[^/]+/).*")  # of src/a/b.py it keeps src/, and of ../lib/a.py ../lib/

OVERLAY_ERRORS = {
    errno.EOVERFLOW: "change a file of another owner or group",
    errno.EXDEV: "rename a folder as this command does",
}
CAVEAT = (
    "This was a preview, and nothing has changed. The real run can differ: the preview had no network, "
    "saw no secrets or home folder, and could write nowhere else."
)

Line = tuple[str, str]  # text and style


class CannotPreview(Exception):
    """Nothing has run. The message gives the cause and the remedy."""


@dataclass
class Preview:
    output: str
    exit_code: int | None  # None if it was stopped for taking too much time or disk space
    created: list[str]
    edited: list[str]
    moved: list[tuple[str, str]]
    deleted: list[str]
    unseen: list[str]  # paths that the command names, and that were hidden from it
    has_background: bool = False  # which a preview ends as soon as the command does
    diffs: dict[str, str] = field(default_factory=dict)  # of the first text files that it edited or created

    def add_changes(self, overlay: Overlay, root: Path) -> None:
        changes, name = overlay.changes(), partial(name_from, root, overlay.root)
        self.created += map(name, changes.created)
        self.edited += map(name, changes.edited)
        self.moved += [(name(old), name(new)) for old, new in changes.moved]
        self.deleted += map(name, changes.deleted)

        written = [path for path in [*changes.edited, *changes.created] if ".git" not in path.split("/")]
        for path in written[: MOST_DIFFS - len(self.diffs)]:
            if diff := overlay.diff(path):
                self.diffs[name(path)] = diff

    def lines(self) -> list[Line]:
        """What to show before asking again."""
        changes = [
            *describe("delete", [(path,) for path in self.deleted], "red"),
            *describe("move", list(self.moved), "cyan"),
            *describe("edit", [(path,) for path in self.edited], "yellow"),
            *describe("create", [(path,) for path in self.created], "green"),
        ]
        changes = changes or [("It changed no file in the workspace.", "")]
        # The list stands nearest to the question, so that no diff pushes a deletion off the screen.
        details = [*self.output_lines(), *self.diff_lines()]
        return [*details, self.outcome(), *changes, *self.blind_spots(), (CAVEAT, "dim")]

    def diff_lines(self) -> list[Line]:
        lines = []
        for path, diff in self.diffs.items():
            rows, share = diff.splitlines(), DIFF_LINES // len(self.diffs)
            lines.append((f"diff of {printable(path)}", "bold"))
            lines += [(f"  {row[:LINE_CHARACTERS]}", diff_style(row)) for row in rows[:share]]
            if len(rows) > share:
                lines.append((f"  [... {len(rows) - share:,} more lines]", "dim"))
        return lines

    def blind_spots(self) -> list[Line]:
        """`rm -rf ~/photos` succeeds in a preview and changes nothing, which must not look harmless."""
        lines = []
        if self.unseen:
            paths = some_of([printable(path) for path in self.unseen])
            lines.append(f"It names paths outside the workspace, and what it would do there is not shown: {paths}")
        if self.has_background:
            lines.append("If it leaves a process in the background, what that would do later is not shown.")
        for code, limit in OVERLAY_ERRORS.items():
            if os.strerror(code) in self.output:
                lines.append(f"A preview cannot {limit}, so the real run may do more.")
        return [(line, "yellow") for line in lines]

    def output_lines(self) -> list[Line]:
        lines = [line[:LINE_CHARACTERS] for line in self.output.splitlines()]
        if len(lines) > OUTPUT_LINES:
            lines[OUTPUT_LINES // 2 : -OUTPUT_LINES // 2] = ["[... cut ...]"]
        return [(f"  {line}", "dim") for line in lines]  # indented, so that none passes for a line of ours

    def outcome(self) -> Line:
        if self.exit_code is None:
            return "The preview was stopped at its limit of time or disk space. The real run may do more.", "yellow"
        if self.exit_code:
            return f"The preview failed with exit code {self.exit_code}. The real run may get further.", "yellow"
        return "The preview ended with exit code 0.", ""


def describe(verb: str, changes: list[tuple[str, ...]], style: str) -> list[Line]:
    """A line for each change. If they are many, the fullest folders get one line each, and the rest are counted."""
    by_folder = Counter(top_folders(change) for change in changes)
    folded = {folders for folders, count in by_folder.items() if ".git/" in folders and count > PATHS_IN_GIT}
    length = len(changes) - sum(by_folder[folders] - 1 for folders in folded)
    for folders, count in by_folder.most_common():
        if length > PATHS_OF_A_KIND and count > 1 and folders not in folded:
            folded.add(folders)
            length -= count - 1

    entries = [(folders, f" ({by_folder[folders]:,} inside)") for folders in sorted(folded)]
    entries += [(change, "") for change in changes if top_folders(change) not in folded]
    lines = [f"would {verb} {' → '.join(map(printable, paths))}{count}" for paths, count in entries]
    if len(lines) > PATHS_OF_A_KIND + 1:
        lines[PATHS_OF_A_KIND:] = [f"would {verb} {len(lines) - PATHS_OF_A_KIND:,} more"]
    return [(line, style) for line in lines]


def top_folders(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(TOP_FOLDER.sub(r"\1", path) for path in paths)


def printable(path: str) -> str:
    return path if path.isprintable() else repr(path)


def run_preview(
    command: str, root: Path, cancelled: threading.Event, timeout: float = 120, added: Sequence[Path] = ()
) -> Preview:
    """The workspace does not change, and no process or folder is left. Raises KeyboardInterrupt once cancelled."""
    if not command.strip():
        raise CannotPreview("Only a command can be previewed.")

    root = Path(root).resolve()
    try:
        with throwaway(root, added) as copy:
            outside = [path for path in paths_named_in(command, root) if not any(map(Path(path).is_relative_to, added))]
            unseen = sorted(path for path in outside if copy.view.hides(Path(path)))
            exit_code, output = copy.run(command, cancelled, timeout)
            preview = Preview(output, exit_code, [], [], [], [], unseen, may_leave_a_process(command))
            for overlay in copy.overlays:
                preview.add_changes(overlay, root)
            return preview
    except NoOverlay as error:
        raise CannotPreview(str(error)) from None
