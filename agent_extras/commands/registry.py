"""Jobs: the commands that outlast their call. The tools, the screen, the receipt and the exit all ask this registry."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tools
from agent_extras.commands import log, watchdog
from agent_extras.commands.job import LoggedJob
from agent_extras.commands.output import title_of
from agent_extras.commands.processes import end_processes, is_running, let_outlive, stop_command
from tools import Json, ToolError, command_environment

WATCH_SECONDS = 0.1
NO_NEW_OUTPUT = "(no new output)"
# The shell reads our end of a pipe. If that closes, gemloop has been killed, and only then is Python started.
WATCHDOG = ["/bin/sh", "-c", 'read line; exec "$@"', "sh", sys.executable, "-I", "-S", watchdog.__file__]
DETACHED: Json = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": "/", "start_new_session": True}
if sys.platform == "win32":  # which has no sessions: on our console, it would end at Ctrl-C or with the window
    DETACHED["creationflags"] = subprocess.CREATE_NO_WINDOW


class BackgroundJob:
    """It runs for as long as anything that its command started."""

    def __init__(self, id: int, command: str, run: LoggedJob, confined: bool, on_end: Callable[[], None]) -> None:
        self.id = id
        self.command = command
        self.title = title_of(command)
        self.run = run
        self.confined = confined
        self.has_own_exit_code = True  # unless it is only what a command left behind
        self.exit_code: int | None = None  # while it runs
        self.stopped = False
        self.ended = threading.Event()

        run.log.rotates = True
        self.watchdog: subprocess.Popen[Any] | None = None  # on Windows, the system does its work
        if sys.platform != "win32":
            argv = [*WATCHDOG, str(Path(tools.__file__).parent), str(run.process.pid)]
            self.watchdog = subprocess.Popen(argv, stdin=subprocess.PIPE, env=command_environment(), **DETACHED)
        threading.Thread(target=self.watch, args=[on_end], daemon=True).start()

    def watch(self, on_end: Callable[[], None]) -> None:
        code = self.run.process.wait()
        while is_running(self.run.process):
            time.sleep(WATCH_SECONDS)
        self.dismiss_watchdog()
        self.run.reader.join(1)  # for the last output

        self.exit_code = code if code >= 0 else 128 - code  # a signal, as a shell gives it
        self.ended.set()
        on_end()

    def dismiss_watchdog(self) -> None:
        process, self.watchdog = self.watchdog, None
        if process:
            process.kill()
            process.communicate()

    @property
    def status(self) -> str:
        """Such as "Job 1 is running: npm start". resume_news.py reads these back from a saved conversation."""
        if self.exit_code is None:
            code = self.run.process.returncode
            state = "is running" if code is None else f"is running, left behind by a command with exit code {code}"
        elif self.stopped:
            state = "was stopped"
        elif self.has_own_exit_code:
            state = f"ended with exit code {self.exit_code}"
        else:
            state = "ended (its exit code is not known)"
        return f"Job {self.id} {state}: {self.title}"

    @property
    def hidden_failure(self) -> str:
        """A further line for the status, or ""."""
        return self.run.hidden_failure() if self.has_own_exit_code and not self.stopped else ""

    @property
    def lines(self) -> list[str]:
        return (self.status + self.hidden_failure).split("\n")

    def to_json(self) -> Json:
        fields = {"id": self.id, "command": self.command, "exit_code": self.exit_code}
        if self.hidden_failure and self.run.finding.is_failure:
            fields["cause"] = self.run.finding.failed_part
        return fields | {"stopped": True} if self.stopped else fields

    def let_go(self) -> str:
        """Leave it running for good, with a process of its own to log it. Returns what the person needs to know."""
        self.dismiss_watchdog()
        let_outlive(self.run.process)
        run, folder = self.run, Path(tempfile.mkdtemp(prefix="gemloop-job-"))  # the session's folder goes at exit
        file = folder / "output.log"
        with run.keeping, suppress(OSError):  # Windows cannot move a file while it is written
            old, run.log.file = run.log.file, file
            old.replace(file)
        run.is_handed_over = True

        with suppress(ValueError):  # its output has been closed, so there is nothing to log
            argv = [sys.executable, "-I", "-S", log.__file__, str(file)]
            subprocess.Popen(argv, stdin=run.process.stdout, env=command_environment(), **DETACHED)
        with suppress(ValueError):
            run.processes.remove(run.process)
        return f"Job {self.id} runs on: {self.title}\n  Its log: {file}\n  To stop it: {stop_command(run.process)}"


class Jobs:
    """A Session and its sub-agents share one. It can be used from several threads."""

    def __init__(self) -> None:
        self.all: list[BackgroundJob] = []
        self.on_end: Callable[[], None] = lambda: None  # on another thread
        self.mutex = threading.Lock()

    def add(self, command: str, run: LoggedJob, confined: bool) -> BackgroundJob:
        with self.mutex:
            self.all.append(BackgroundJob(len(self.all) + 1, command, run, confined, lambda: self.on_end()))
            return self.all[-1]

    def running(self) -> list[BackgroundJob]:
        return [job for job in self.all if job.exit_code is None]

    def find(self, id: int) -> BackgroundJob:
        if not 1 <= id <= len(self.all):
            running = ", ".join(str(job.id) for job in self.running())
            raise ToolError(f"There is no job {id}. Running now: {running or 'none'}.")
        return self.all[id - 1]


def stop_jobs(jobs: list[BackgroundJob]) -> None:
    running = [job for job in jobs if is_running(job.run.process)]
    for job in running:
        job.stopped = True
    end_processes([job.run.process for job in running])
    for job in jobs:
        job.ended.wait(2)
