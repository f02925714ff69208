"""The sandbox of a session.

One idle process holds a private network and process table for the whole session, so that a server which one command
starts can be reached by the next. Each command joins those, and gets its own view of the files.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import tools
from agent import UsageError
from agent_extras.commands import logs_of, stop_command, with_note
from agent_extras.commands.hidden_failures import ONLY_THE_LAST
from agent_extras.commands.registry import NO_NEW_OUTPUT
from agent_extras.files.places import outermost
from agent_extras.programs import find_program
from agent_extras.sandbox import bubblewrap
from agent_extras.sandbox.git_index import IndexCopies
from agent_extras.sandbox.ports import Ports
from agent_extras.sandbox.private_tmp import seeing_private_tmp
from agent_extras.sandbox.scratch import scratch_folder
from agent_extras.sandbox.view import Guarded, Mounts, find_guarded, find_repositories, home_folder, read_only
from tools import Failure, Tool, Workspace

INSTRUCTION = """

Commands run in a sandbox: no network or home folder, secret files look empty, writes only in /tmp and the workspace \
(not .git). The user can reach its ports."""

NO_NETWORK = "[It tried to reach the network, and the sandbox has none. If it needs that, use run_outside_sandbox.]"
PORT_TAKEN = "[Outside the sandbox, another program has port {}, so a browser or fetch_url would reach that one.]"
JOB_STATE = re.compile(r"Job (?P<id>\d+) (?P<state>is running|ended)")
LONG_WAIT = 10  # seconds


class Traffic(NamedTuple):
    attempts: int  # to reach the network, so far
    ports: set[int]  # on which something listens


class Sandbox:
    """Once started, it can serve several threads at once."""

    def __init__(self, root: Path, added: Sequence[Path] = ()) -> None:
        self.root = Path(root).resolve()
        self.added = added  # further folders of the workspace, which may become more
        self.view: Mounts | None = None
        self.ports: Ports | None = None
        self.indexes: IndexCopies | None = None
        self.logs: set[Path] = set()  # a folder for each agent
        self.traffic_before: dict[str, Traffic] = {}  # by a job's ID, at its start
        self.taken_seen: set[int] = set()
        self.enter: list[str] = []  # the start of every command line
        self.disarming = threading.Lock()

    def start(self, exit_stack: ExitStack) -> None:
        """Raises UsageError with the cause. Closing the stack ends every process in the sandbox."""
        bwrap, nsenter = find_program("bwrap", self.root), find_program("nsenter", self.root)
        if os.name == "nt":
            raise UsageError("The sandbox needs Linux. On Windows, run gemloop inside WSL 2 (`wsl --install`).")
        if sys.platform != "linux" or not bwrap or not nsenter:
            raise UsageError(
                "The sandbox needs Linux, with bwrap (the package bubblewrap) and nsenter (util-linux) "
                "installed outside the workspace."
            )
        if home_folder().is_relative_to(self.root):
            raise UsageError("The sandbox would protect little: the workspace is a home folder, or holds one.")

        scratch = exit_stack.enter_context(scratch_folder())
        self.view, self.indexes = Mounts(self.root, scratch), IndexCopies(scratch)
        holder = start_holder(bwrap, exit_stack)
        join = [nsenter, f"--target={holder}", "--preserve-credentials", "--user", "--net"]
        self.enter = [*join, "--pid", "--mount", bwrap, *bubblewrap.identity()]

        trial = subprocess.run(self.argv("true"), input=b"", capture_output=True)
        if trial.returncode:
            raise cannot_start(trial.stderr)
        self.ports = Ports(holder, join, exit_stack)

    @property
    def folders(self) -> list[Path]:
        """Only the outermost, since a command could turn an inner one into a link to anywhere."""
        return outermost([self.root, *self.added])

    def guarded(self) -> Guarded:
        guarded = Guarded()
        for found in map(find_guarded, self.folders):
            guarded.read_only += found.read_only
            guarded.secrets += found.secrets
        return guarded

    def argv(self, command: str) -> list[str]:
        if not self.view or not self.indexes:
            raise RuntimeError("The sandbox has not been started.")
        guarded = self.guarded()
        workspace = [word for folder in self.folders for word in ("--bind", str(folder), str(folder))]
        workspace += read_only([*guarded.read_only, *self.logs])
        for index, copy in self.indexes.for_secrets(guarded.secrets).items():
            if any(map(index.is_relative_to, guarded.read_only)) or self.view.shows(index):
                workspace += ["--ro-bind", str(copy), str(index)]

        options = [*self.view.mounts(workspace, guarded.secrets), *bubblewrap.variables(), "--chdir", str(self.root)]
        return [*self.enter, *options, "--", *tools.shell_argv(command, self.root)]

    def adapt(self, tool: Tool, readable: list[Path]) -> Tool:
        """A file tool is made to see the /tmp of the commands. Folders that it may read anyway stay the real ones."""

        def behind(place: Path) -> Path | None:
            return self.view.behind_tmp(place, readable) if self.view else None

        return seeing_private_tmp(tool, behind)

    def hidden_paths(self) -> set[Path]:
        """The files and folders of the workspace that no command can change, as absolute paths."""
        guarded = self.guarded()
        return {*guarded.read_only, *guarded.secrets}

    def run(self, command: str, workspace: Workspace, run_it: Callable[[], object]) -> object:
        """Carry out one call of run_command. `run_it` runs the command, by a launcher that is `argv`."""
        # A server's group is known by its number outside the sandbox, so it is stopped from there.
        servers = [process for process in list(workspace.processes) if command.strip() == stop_command(process)]
        if servers:
            tools.end_processes(servers)
            return "Exit code 0\nStopped."

        self.logs.add(logs_of(workspace))
        known, before, began = self.repositories(), self.traffic(), time.monotonic()
        try:
            output = run_it()
        finally:
            renamed = self.disarm_repositories(known)
        if not isinstance(output, str):
            return output

        notes = [f"[The sandbox allows no new .git. Renamed: {', '.join(renamed)}]"] if renamed else []
        is_silent_wait = not command and NO_NEW_OUTPUT in output
        notes += self.network_notes(output, before, may_hang=is_silent_wait or time.monotonic() - began > LONG_WAIT)
        return with_note(output, "\n".join(notes)) if notes else output

    def network_notes(self, output: str, before: Traffic, may_hang: bool) -> list[str]:
        """A server that has just said that it listens can be reached after this."""
        assert self.ports
        now = self.traffic()
        notes = [PORT_TAKEN.format(port) for port in sorted(self.ports.taken - self.taken_seen)]
        self.taken_seen = self.ports.taken

        job = JOB_STATE.match(output)
        if job:
            before = self.traffic_before.setdefault(job["id"], before)
        # An attempt alone says little: a healthy `npm run dev` looks for a newer npm.
        hangs = job and job["state"] == "is running" and may_hang and now.ports <= before.ports
        if now.attempts > before.attempts and (hangs or isinstance(output, Failure) or ONLY_THE_LAST in output):
            notes.append(NO_NETWORK)
        return notes

    def traffic(self) -> Traffic:
        assert self.ports
        self.ports.refresh()
        return Traffic(self.ports.attempts_to_leave(), set(self.ports.inside))

    def repositories(self) -> dict[int, Path]:
        """By inode, so that one whose folder was moved is still known."""
        found = {}
        for repository in (one for folder in self.folders for one in find_repositories(folder)):
            with suppress(FileNotFoundError):
                found[repository.lstat().st_ino] = repository
        return found

    def disarm_repositories(self, known: dict[int, Path]) -> list[str]:
        """No mount can forbid a name that is not there yet, and the user's git would run a new .git's hooks."""
        renamed = []
        with self.disarming:
            for inode, repository in self.repositories().items():
                if inode not in known:
                    harmless = repository.rename(repository.with_name(f"git-from-sandbox-{os.urandom(2).hex()}"))
                    renamed.append(os.path.relpath(harmless, self.root))
        return renamed


def start_holder(bwrap: str, exit_stack: ExitStack) -> int:
    """Its process id. It ends when we close its input or are killed, and every process of the sandbox ends with it."""
    namespaces = ["--unshare-user", "--uid", "0", "--gid", "0", "--unshare-net", "--unshare-pid"]
    idle = ["/bin/sh", "-c", "echo ready; read line"]
    with tempfile.TemporaryFile() as info:
        holder = subprocess.Popen(
            [bwrap, *namespaces, "--dev-bind", "/", "/", "--proc", "/proc", "--info-fd", str(info.fileno()), *idle],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[info.fileno()],
            start_new_session=True,
        )
        exit_stack.enter_context(holder)
        assert holder.stdout and holder.stderr
        if holder.stdout.readline() != b"ready\n":
            raise cannot_start(holder.stderr.read())
        info.seek(0)
        return int(json.load(info)["child-pid"])


def cannot_start(complaint: bytes) -> UsageError:
    return UsageError(f"The sandbox cannot start: {bubblewrap.explain_failure(complaint.decode(errors='replace'))}")
