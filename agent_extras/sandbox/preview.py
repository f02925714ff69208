"""The preview: a command runs on a throw-away overlay, so that a person can judge it by what it does."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tools
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.commands import last_state
from agent_extras.programs import find_program
from agent_extras.sandbox import bubblewrap
from agent_extras.sandbox.overlay import Overlay
from agent_extras.sandbox.scratch import scratch_folder
from agent_extras.sandbox.view import Mounts, find_guarded
from agent_extras.undo import some_of
from agent_extras.undo.outside import may_leave_a_process, paths_named_in

OUTPUT_BYTES = 20_000  # kept of each end
DISK_BYTES = 1_000_000_000
OUTPUT_LINES, LINE_CHARACTERS, PATHS_OF_A_KIND = 20, 300, 15  # on the screen

CAVEAT = (
    "This was a preview, and nothing has changed. The real run can differ: the preview had no network, "
    "saw no secrets or home folder, and could write nowhere else."
)
NO_OVERLAYS = (
    "This bwrap has no overlays, which came with version 0.11. Install a newer bubblewrap, such as conda-forge's."
)
OVERLAY_NEEDS = "An overlay needs Linux 5.11, a workspace with nothing mounted inside it, and a TMPDIR on a local disk."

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

    def lines(self) -> list[Line]:
        """What to show before asking again."""
        changes = [
            *describe("delete", [(path,) for path in self.deleted], "red"),
            *describe("move", list(self.moved), "cyan"),
            *describe("edit", [(path,) for path in self.edited], "yellow"),
            *describe("create", [(path,) for path in self.created], "green"),
        ]
        no_changes = [("It changed no file in the workspace.", "")]
        return [*self.output_lines(), self.outcome(), *(changes or no_changes), *self.blind_spots(), (CAVEAT, "dim")]

    def blind_spots(self) -> list[Line]:
        """`rm -rf ~/photos` succeeds in a preview and changes nothing, which must not look harmless."""
        lines = []
        if self.unseen:
            paths = some_of([printable(path) for path in self.unseen])
            lines.append(f"It names paths outside the workspace, and what it would do there is not shown: {paths}")
        if self.has_background:
            lines.append("If it leaves a process in the background, what that would do later is not shown.")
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
    folded = {folders for folders in by_folder if ".git/" in folders}  # nobody wants to read those names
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
    return tuple("".join(path.partition("/")[:2]) for path in paths)


def printable(path: str) -> str:
    return path if path.isprintable() else repr(path)


def run_preview(command: str, root: Path, cancelled: threading.Event, timeout: float = 120) -> Preview:
    """The workspace does not change, and no process or folder is left. Raises KeyboardInterrupt once cancelled."""
    if not command.strip():
        raise CannotPreview("Only a command can be previewed.")

    root = Path(root).resolve()
    bwrap = find_bwrap(root)
    try:
        with scratch_folder() as scratch:
            if scratch.is_relative_to(root):
                raise CannotPreview("The temporary folder lies in the workspace. Set TMPDIR to a folder outside it.")
            overlay, view = Overlay(root, scratch), Mounts(root, scratch)
            unseen = sorted(path for path in paths_named_in(command, root) if view.hides(Path(path)))
            argv = tools.shell_argv(command, root)
            exit_code = run([bwrap, *confinement(overlay, view)], argv, scratch, cancelled, timeout)
            changes = overlay.changes()
            output = read_ends(scratch / "output")
    except (OSError, ValueError) as error:
        raise CannotPreview(f"The preview could not be carried out: {error}. Nothing has changed.") from None

    paths = changes.created, changes.edited, changes.moved, changes.deleted
    return Preview(output, exit_code, *paths, unseen, may_leave_a_process(command))


def find_bwrap(root: Path) -> str:
    bwrap = find_program("bwrap", root)
    if sys.platform != "linux" or not bwrap:
        raise CannotPreview("A preview needs Linux, with bwrap 0.11 or later (the package bubblewrap).")
    if b"--overlay-src" not in subprocess.run([bwrap, "--help"], input=b"", capture_output=True).stdout:
        raise CannotPreview(NO_OVERLAYS)
    return bwrap


def confinement(overlay: Overlay, view: Mounts) -> list[str]:
    """As in the sandbox, except that .git and secrets can be changed, since the changes are what a person must see."""
    covered = []
    for secret in find_guarded(view.root).secrets:
        # Password managers serve a .env through a named pipe, which only a mount can make look empty.
        if secret.is_relative_to(view.root) and os.access(secret, os.R_OK) and not secret.is_fifo():
            overlay.mask(secret)
        else:
            covered.append(secret)

    alone = ["--unshare-net", "--unshare-pid", "--die-with-parent", "--chdir", str(view.root)]
    return [*bubblewrap.identity(), *alone, *view.mounts(overlay.mounts(), covered), *bubblewrap.variables()]


def run(bwrap: list[str], argv: list[str], scratch: Path, cancelled: threading.Event, timeout: float) -> int | None:
    """The exit code, or None if the command had to be stopped."""
    with (scratch / "output").open("wb") as output, (scratch / "status").open("w+") as status:
        process = subprocess.Popen(
            [*bwrap, "--json-status-fd", str(status.fileno()), "--", *argv],
            env=tools.command_environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[status.fileno()],
            start_new_session=True,
        )
        try:
            exit_code = wait(process, scratch, cancelled, timeout)
        finally:
            tools.end_processes([process])
            process.wait()
            status.seek(0)
            facts = {name: value for line in status for name, value in json.loads(line).items()}
            wait_until_gone(facts.get("child-pid"))

    if exit_code is not None and "exit-code" not in facts:  # which bwrap reports only of a command that began
        complaint = read_ends(scratch / "output")
        reason = f"{complaint}. {OVERLAY_NEEDS}" if "overlay" in complaint else bubblewrap.explain_failure(complaint)
        raise CannotPreview(f"The preview cannot start: {reason}")
    return exit_code


def wait(process: subprocess.Popen[bytes], scratch: Path, cancelled: threading.Event, timeout: float) -> int | None:
    deadline = time.monotonic() + timeout
    free = shutil.disk_usage(scratch).free
    least_free = max(free - DISK_BYTES, free // 2)
    while time.monotonic() < deadline and shutil.disk_usage(scratch).free >= least_free:
        if cancelled.is_set():
            raise KeyboardInterrupt
        with suppress(subprocess.TimeoutExpired):
            return process.wait(POLL_SECONDS)
    return None


def wait_until_gone(first_process: int | None) -> None:
    """The first process of a namespace dies last, so after this nothing writes to the overlay any more."""
    deadline = time.monotonic() + 5
    with suppress(OSError):
        while b") Z " not in Path(f"/proc/{first_process}/stat").read_bytes() and time.monotonic() < deadline:
            time.sleep(0.005)


def read_ends(file: Path) -> str:
    with file.open("rb") as stream:
        data = stream.read(OUTPUT_BYTES)
        if file.stat().st_size > 2 * OUTPUT_BYTES:
            data += b"\n[... cut ...]\n"
            stream.seek(-OUTPUT_BYTES, os.SEEK_END)
        data += stream.read()
    return last_state(data.decode(errors="replace")).rstrip()
