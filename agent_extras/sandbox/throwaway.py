"""Running one command, confined, on a throw-away overlay. The preview and the check on the past both do."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import tools
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.commands import last_state
from agent_extras.files.places import outermost
from agent_extras.programs import find_program
from agent_extras.sandbox import bubblewrap
from agent_extras.sandbox.git_index import IndexCopies
from agent_extras.sandbox.overlay import Overlay
from agent_extras.sandbox.scratch import scratch_folder
from agent_extras.sandbox.view import Mounts, find_guarded
from agent_extras.undo.reports import FileVersion

OUTPUT_BYTES = 1_000_000  # kept of each end
DISK_BYTES = 1_000_000_000
OVERLAY_NEEDS = "An overlay needs Linux 5.11, a workspace with nothing mounted inside it, and a TMPDIR on a local disk."


class NoOverlay(Exception):
    """Nothing has changed. The message gives the cause and the remedy."""


class Run(NamedTuple):
    exit_code: int | None  # None if it was stopped for taking too much time or disk space
    output: str


@contextmanager
def throwaway(root: Path, added: Sequence[Path]) -> Iterator["Throwaway"]:
    """The workspace does not change, and no process or folder is left. Raises NoOverlay."""
    bwrap, mount = find_program("bwrap", root), find_program("mount", root)
    if sys.platform != "linux" or not bwrap or not mount:
        raise NoOverlay("An overlay needs Linux, with bwrap (the package bubblewrap) and mount.")

    folders = outermost([root, *added])
    try:
        with scratch_folder() as scratch:
            if any(map(scratch.is_relative_to, folders)):
                raise NoOverlay("The temporary folder lies in the workspace. Set TMPDIR to a folder outside it.")
            yield Throwaway(root, folders, scratch, bwrap, mount)
    except (OSError, ValueError) as error:
        raise NoOverlay(f"The overlay failed: {error}.") from None


class Throwaway:
    """Each of the workspace's folders has an overlay of its own."""

    def __init__(self, root: Path, folders: list[Path], scratch: Path, bwrap: str, mount: str) -> None:
        self.root, self.scratch = root, scratch
        self.bwrap, self.mount = bwrap, mount
        self.overlays = [Overlay(folder, scratch / str(number)) for number, folder in enumerate(folders)]
        self.view = Mounts(root, scratch)

    def put_back(self, versions: Mapping[str, FileVersion | None]) -> None:
        """The paths count from the root, as in ../lib/a.py."""
        places = {Path(os.path.normpath(self.root / name)): version for name, version in versions.items()}
        for overlay in self.overlays:
            top = overlay.root
            overlay.put_back({place.relative_to(top): places[place] for place in places if top in place.parents})

    def run(self, command: str, cancelled: threading.Event, timeout: float) -> Run:
        """Raises KeyboardInterrupt once cancelled."""
        log, shell = self.scratch / "output", tools.shell_argv(command, self.root)
        with log.open("wb") as output, (self.scratch / "status").open("w+") as status:
            process = subprocess.Popen(
                [*self.mounting(), *self.confinement(), "--json-status-fd", str(status.fileno()), "--", *shell],
                env=tools.command_environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[status.fileno()],
                start_new_session=True,
            )
            try:
                exit_code = wait(process, self.scratch, cancelled, timeout)
            finally:
                tools.end_processes([process])
                process.wait()
                status.seek(0)
                facts = {name: value for line in status for name, value in json.loads(line).items()}
                wait_until_gone(facts.get("child-pid"))

        said = read_ends(log)
        if exit_code is not None and "exit-code" not in facts:  # which bwrap reports only of a command that began
            is_of_mount = said.startswith("mount:")
            raise NoOverlay(
                f"{said.splitlines()[0]} {OVERLAY_NEEDS}" if is_of_mount else bubblewrap.explain_failure(said)
            )
        return Run(exit_code, said)

    def mounting(self) -> list[str]:
        """bwrap has overlays only from 0.11. So an outer one gives the right to mount, and an inner one confines."""
        as_root = ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--die-with-parent"]
        mounts = [
            f'cd {number} && "$0" -n -t overlay -o {Overlay.OPTIONS} overlay {overlay.merged.name} && cd ..'
            for number, overlay in enumerate(self.overlays)
        ]
        outer = [self.bwrap, *as_root, "--dev-bind", "/", "/", "--chdir", str(self.scratch)]
        return [*outer, "/bin/sh", "-c", " && ".join([*mounts, 'exec "$@"']), self.mount]

    def confinement(self) -> list[str]:
        """As in the sandbox, except that .git and secrets can be changed, since a preview must show such changes."""
        workspace, secrets, covered = [], [], []
        for overlay in self.overlays:
            workspace += ["--bind", str(overlay.merged), str(overlay.root)]
            for secret in find_guarded(overlay.root).secrets:
                secrets.append(secret)
                # Password managers serve a .env through a named pipe, which only a mount can make look empty.
                if secret.is_relative_to(overlay.root) and os.access(secret, os.R_OK) and not secret.is_fifo():
                    overlay.mask(secret)
                else:
                    covered.append(secret)

        for index, copy in IndexCopies(self.scratch).for_secrets(secrets).items():
            if holder := next((overlay for overlay in self.overlays if index.is_relative_to(overlay.root)), None):
                holder.mask_with(index, copy)
            elif self.view.shows(index):
                workspace += ["--ro-bind", str(copy), str(index)]

        alone = ["--unshare-net", "--unshare-pid", "--die-with-parent", "--chdir", str(self.root)]
        mounts = self.view.mounts(workspace, covered)
        return [self.bwrap, *bubblewrap.identity(), *alone, *mounts, *bubblewrap.variables()]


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
