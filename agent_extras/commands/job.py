"""A running command whose output goes to a log, so that a server's, or a long one, can be read later."""

import codecs
import shutil
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_extras.cancelling import POLL_SECONDS
from agent_extras.commands.hidden_failures import ONLY_THE_LAST, Finding, ReportFilter, finding_for, watch_commands
from agent_extras.commands.log import Log, chunks_of
from agent_extras.commands.output import as_text
from agent_extras.commands.processes import is_running, stop_command
from agent_extras.programs import start_process
from tools import PAGE_BYTES, Job, Launcher, Process, Workspace, scrub

KEPT_BYTES = 2**20  # in memory, of each end of the output
LOG_FOLDERS: weakref.WeakKeyDictionary[Workspace, Path] = weakref.WeakKeyDictionary()
FINDINGS: weakref.WeakKeyDictionary[Workspace, dict[str, Finding]] = weakref.WeakKeyDictionary()


class LoggedJob(Job):
    def __init__(self, command: str, workspace: Workspace, launcher: Launcher | None = None) -> None:
        from agent_extras.shell import variables_for  # slow to import, and many tasks run no command

        self.log = Log(logs_of(workspace) / f"command-{time.perf_counter_ns():016x}.log")  # the names sort by age
        variables = variables_for(command, workspace)
        with suppress(OSError):  # on a full disk, the command may be the very one that makes room
            logs_of(workspace).mkdir(mode=0o700, exist_ok=True)  # something may have cleaned the temporary folder
            self.log.file.touch()
            variables |= watch_commands(command, self.log.file.with_suffix(".sh"))

        self.command = command
        self.findings = FINDINGS.setdefault(workspace, {})
        self.take_report(None)  # until the shell has reported
        self.without_report = ReportFilter(self.take_report)

        self.size = 0
        self.last_written = time.monotonic()
        self.keeping = threading.Lock()
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a chunk may end within a character
        self.processes = workspace.processes
        self.returned = threading.Event()
        self.left_running = False  # as the report found it
        self.is_handed_over = False  # to another process, which logs it from now on
        super().__init__(command, workspace, launcher, **variables)

    def take_report(self, report: bytes | None, pipe_broke: bool = False) -> None:
        self.finding = self.findings[self.command] = finding_for(self.command, report, pipe_broke)

    def start(self, argv: list[str], **setup: Any) -> Process:
        return start_process(argv, **setup)

    def drain(self, pipe: Any) -> None:
        with pipe:
            for chunk in chunks_of(pipe.fileno()):
                self.keep(chunk)
                if self.is_handed_over:
                    return
            self.process.wait()  # to close its terminal any sooner would hang up on it

    def keep(self, chunk: bytes) -> None:
        chunk = self.without_report(chunk)
        with self.keeping:
            self.log.write(chunk)
            self.last_written = time.monotonic()
            self.size += len(chunk)
            (self.head if len(self.head) < KEPT_BYTES else self.tail).extend(chunk)
            del self.tail[:-KEPT_BYTES]
        self.on_output(self.decoder.decode(chunk))

    def output_since(self, start: int) -> tuple[bytes, int]:
        """What memory holds of the output from this byte on, and the byte at which that ends."""
        with self.keeping:
            tail_start = self.size - len(self.tail)
            gap = b"\n[... cut ...]\n" if max(start, len(self.head)) < tail_start else b""
            return bytes(self.head[start:] + gap + self.tail[max(0, start - tail_start) :]), self.size

    def wait(self, timeout: float, cancelled: threading.Event) -> int | None:
        """Polling would notice the end some milliseconds late, which is most of the time of a short command."""

        def watch() -> None:
            self.process.wait()
            self.returned.set()

        threading.Thread(target=watch, daemon=True).start()
        deadline = time.monotonic() + timeout

        # In short waits, also because Windows lets no Ctrl-C into a long one.
        while not self.returned.wait(min(POLL_SECONDS, deadline - time.monotonic())):
            if cancelled.is_set():
                raise KeyboardInterrupt
            if time.monotonic() >= deadline:
                return None
        return self.process.returncode

    def report(self, status: str) -> str:
        self.left_running = self.wait_for_output()
        self.on_output = lambda text: None
        output = self.text()

        if self.left_running:
            output += f"\n[Still running in the background. Its log, for read_file: {self.log.file}"
            output += f" To stop it: {stop_command(self.process)}]"
        elif max(self.size, len(scrub(output).encode())) > PAGE_BYTES:
            output += f"\n[The output, up to 50 MB, for read_file or search: {self.log.file}]"
        return f"{status}\n{output or '(no output)'}{self.hidden_failure()}"

    def text(self) -> str:
        return as_text(self.output_since(0)[0])

    def hidden_failure(self) -> str:
        """A further line for the model, or ""."""
        part = self.finding.failed_part if self.process.returncode == 0 else ""
        return f"\n[But {part}. {ONLY_THE_LAST}]" if part else ""

    def wait_for_output(self) -> bool:
        """Let the last output arrive, and tell whether something runs on. A server keeps the pipe open for good."""
        if is_running(self.process):
            self.reader.join(0.2)
            if is_running(self.process):
                return True

        with suppress(ValueError):
            self.processes.remove(self.process)  # or each later command would look through all processes for it

        self.reader.join(2)
        return False


def logs_of(workspace: Workspace) -> Path:
    """A private folder that the model may read. It is made on first use, and lasts as long as the workspace."""
    if workspace not in LOG_FOLDERS:
        folder = LOG_FOLDERS[workspace] = Path(tempfile.mkdtemp(prefix="gemloop-")).resolve()
        weakref.finalize(workspace, shutil.rmtree, folder, ignore_errors=True)
        workspace.readable.append(folder)
    return LOG_FOLDERS[workspace]


def last_finding(command: str, workspace: Workspace) -> Finding:
    """About the work in this command's latest run."""
    return FINDINGS.get(workspace, {}).get(command) or finding_for(command, None)


def last_output(workspace: Workspace) -> str:
    """All that the latest command has written, up to the log's limit. It is "" before the first command."""
    latest = max(logs_of(workspace).glob("command-*.log"), default=None)
    return scrub(as_text(latest.read_bytes())) if latest else ""
