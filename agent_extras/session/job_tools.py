"""One agent's dealings with jobs: its tools start_job and job, the run_command that can leave one, and its news."""

import functools
import math
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import tools
from agent import CONTROL_CODE, ToolCall
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.commands import with_note
from agent_extras.commands.background import PatientJob
from agent_extras.commands.interactive import InteractiveJob
from agent_extras.commands.job import LoggedJob
from agent_extras.commands.output import tidy
from agent_extras.commands.registry import NO_NEW_OUTPUT, BackgroundJob, Jobs, stop_jobs
from agent_extras.commands.unattended import ADVICE, wanted_a_person
from agent_extras.session.control import Control
from agent_extras.session.outside_sandbox import run_outside_sandbox, unconfined
from tools import PAGE_BYTES, Failure, Interrupted, Json, Launcher, Request, Tool, ToolError, Workspace

BECOMES_A_JOB = " With none, it becomes a job after 120 s."
REMINDER = """\
[gemloop exits after this task, and that ends the jobs still running: {}. If you need one's outcome, wait for it. \
If one should stay up, tell the user that this takes --keep-jobs. Then give your final answer.]"""
PATIENCE = 120.0  # seconds, for a command and for a wait
SOON, QUIET = 1.5, 0.5  # seconds: a start or a send returns within the first, or when its output pauses for the second
LONGEST_INPUT = 4000  # bytes; a terminal drops the rest of a longer line
SLEEP = re.compile(r"(?i)\bsleep\b")


class JobTools:
    def __init__(self, jobs: Jobs, control: Control) -> None:
        self.jobs = jobs
        self.control = control
        self.workspace = control.workspace
        self.own: list[BackgroundJob] = []  # that this agent has started
        self.reported: BackgroundJob | None = None  # the job of which the current call has brought news
        self.shown: dict[int, int] = {}  # for each job, how many bytes of its output the model has had
        self.searched: dict[int, int] = {}  # and where a wait begins to look for its text
        self.heard: set[int] = set()  # the jobs of whose end the model knows
        self.settled: set[int] = set()  # and those whose end is on the receipt of an earlier task
        self.has_forgotten = False  # which jobs are running
        self.withheld: dict[str, Tool] = {}
        self.receipt: list[Json] = []
        self.is_on = False

    def equip(self, table: dict[str, Tool], inherits: bool) -> None:
        """A sub-agent gets its own version of those that it has inherited."""
        self.is_on = True
        start = replace(Tool.of(self.start_job), rule=self.ask_to_start)
        for tool in (start, replace(Tool.of(self.job), rule=self.ask_to_send)):
            if is_job_tool(table.get(tool.name)) if inherits else tool.name not in table:
                table[tool.name] = tool
        self.follow(table)

    def follow(self, table: dict[str, Tool]) -> None:
        """The tools are there only while run_command is: a program may take that away or replace it at any time."""
        command = table.get("run_command")
        if not self.is_on or not command or command.function is not tools.run_command:
            self.withheld |= {name: table.pop(name) for name in list(table) if is_job_tool(table[name])}
            return

        table |= self.withheld
        self.withheld = {}
        self.command_tool = command
        if command.description == tools.run_command.__doc__:
            table["run_command"] = replace(command, description=command.description + BECOMES_A_JOB)

    def leaving_jobs(self, tool: Tool, arguments: Json) -> Callable[[], str] | None:
        """What runs in place of a call, if that is a command."""
        if not self.is_on or tool.function not in (tools.run_command, run_outside_sandbox):
            return None
        launcher = unconfined(self.workspace) if tool.function is run_outside_sandbox else None
        return functools.partial(self.run_command, **tool.checked(arguments), launcher=launcher)

    # The tools. Their docstrings are what the model reads.

    def start_job(self, command: str) -> str:
        """Run a server, or a long or interactive command, on a tty."""
        tools.check_command(command, SOON)
        job = self.add(command, InteractiveJob(command, self.workspace), self.workspace.confined)
        return self.attend(job, SOON, pause_after(job, 0))

    def job(self, id: int, action: Literal["wait", "send", "stop"], text: str = "", timeout: float = 0) -> str:
        """Wait until a job ends, prints `text`, or timeout (120 s); send it `text` and Enter; or stop it."""
        job = self.jobs.find(id)
        if not timeout >= 0:
            raise ToolError("The timeout must be a number of seconds.")
        if action == "stop":
            stop_jobs([job])
            return self.report(job)
        if action == "send":
            self.searched[id] = job.run.size
            keyboard_of(job, text).send(text)
            return self.attend(job, timeout or SOON, pause_after(job, self.searched[id]))

        report = self.attend(job, timeout or PATIENCE, appearance_of(text, job, self.searched.get(id, 0)))
        self.searched[id] = self.shown[id]  # whereas what a start or a send has shown still counts for the next wait
        return report

    def ask_to_start(self, workspace: Workspace, command: str) -> Request | None:
        return self.command_tool.request({"command": command}, workspace)

    def ask_to_send(self, workspace: Workspace, id: int, action: str, text: str = "", **_: object) -> Request | None:
        if action != "send":
            return None
        job = self.jobs.find(id)
        keyboard_of(job, text)
        # It has no `command`, and its detail is none either, so no prefix can allow it.
        return Request("command", f"Type to job {id}", f"({job.title})\n{text}", (f"all typing to job {id}",))

    def run_command(self, command: str, timeout: float | None = None, launcher: Launcher | None = None) -> str:
        """As tools.run_command, but what runs on becomes a job. Only a timeout that is given ends it."""
        timeout, patience = (math.inf, PATIENCE) if timeout is None else (timeout, math.inf)
        tools.check_command(command, timeout)
        run = PatientJob(command, self.workspace, launcher, patience)
        report = self.finish(command, run, timeout, self.workspace.confined and not launcher)
        wanted = not run.is_left and wanted_a_person(command, text_since(run, 0)[0], isinstance(report, Failure))
        return with_note(report, ADVICE) if wanted else report

    def finish(self, command: str, run: LoggedJob, timeout: float, confined: bool) -> str:
        """Wait for a command, and make a job of whatever runs on."""
        report = tools.run_job(run, timeout, self.workspace)
        if isinstance(run, PatientJob) and run.is_left:
            return self.attend(self.add(command, run, confined), 0, bool)
        if not run.left_running:
            return report

        job = self.add(command, run, confined)
        job.has_own_exit_code = False
        self.shown[job.id] = run.size
        return with_note(report, f"[Job {job.id} is running: {job.title}]")

    def add(self, command: str, run: LoggedJob, confined: bool) -> BackgroundJob:
        job = self.jobs.add(command, run, confined)
        self.own.append(job)
        return job

    def attend(self, job: BackgroundJob, seconds: float, is_over: Callable[[], bool]) -> str:
        """Wait, with the output on the screen. Whatever ends the wait, the job goes on."""
        deadline, status = time.monotonic() + seconds, job.status
        job.run.on_output = self.workspace.on_output
        try:
            while job.status == status and time.monotonic() < deadline and not is_over():
                self.control.stop_if_cancelled()
                if self.control.waiting or self.control.top.waiting or job.ended.wait(POLL_SECONDS):
                    break
        except KeyboardInterrupt:
            raise Interrupted(f"The user stopped the wait.\n{self.report(job)}") from None
        finally:
            job.run.on_output = lambda text: None

        if job.has_own_exit_code and job.run.process.returncode is not None:
            job.ended.wait(QUIET)  # its last output is on the way
        return self.report(job)

    def report(self, job: BackgroundJob) -> str:
        self.reported = None if job.id in self.heard else job
        exit_code, status = job.exit_code, job.status
        if exit_code is not None:
            self.heard.add(job.id)

        output, self.shown[job.id] = text_since(job.run, self.shown.get(job.id, 0))
        text = f"{status}\n{tidy(output) or NO_NEW_OUTPUT}{job.hidden_failure}"
        if len(text.encode()) > PAGE_BYTES:
            text += f"\n[Its log, for read_file or search: {job.run.log.file}]"
        return Failure(text) if exit_code and job.has_own_exit_code and not job.stopped else text

    # Around the calls

    def awaited(self, call: ToolCall) -> list[BackgroundJob]:
        """The live jobs that a call may be waiting for."""
        if call.name == "job":
            id = str(call.arguments.get("id")).removesuffix(".0")  # the arguments have not been checked yet
            return [job for job in self.jobs.running() if str(job.id) == id]
        sleeps = call.name == "run_command" and SLEEP.search(str(call.arguments.get("command")))
        return self.jobs.running() if sleeps else []

    def request_behind(self, call: ToolCall) -> Request | None:
        """For undo: a wait needs no yes, but what its jobs change meanwhile is part of the task."""
        commands = "\n".join(job.command for job in self.awaited(call))
        return Request("command", "Wait for a job", commands, command=commands) if commands else None

    def take_reported(self) -> BackgroundJob | None:
        job, self.reported = self.reported, None
        return job

    def take_news(self) -> str:
        ended = [job for job in self.own if job.exit_code is not None and job.id not in self.heard]
        running = [job for job in self.own if job.exit_code is None and self.has_forgotten]
        self.heard.update(job.id for job in ended)
        self.has_forgotten = False
        return "\n".join(f"[{job.status}]{job.hidden_failure}" for job in ended + running)

    def reminder(self) -> str:
        running = "; ".join(f"{job.id} ({job.title})" for job in self.own if job.exit_code is None)
        return running and REMINDER.format(running)

    def begin_task(self) -> None:
        self.settled |= {job["id"] for job in self.receipt if job["exit_code"] is not None}

    def for_receipt(self) -> list[Json]:
        self.receipt = [job.to_json() for job in self.jobs.all if job.id not in self.settled]
        return self.receipt

    def leave(self, keep: bool) -> None:
        """End this agent's jobs, or let them go, and say so."""
        jobs, self.own = [job for job in self.own if job.exit_code is None], []
        lines = [job.let_go() if keep else f"Ending job {job.id}: {job.title}" for job in jobs]
        stop_jobs([] if keep else jobs)
        for line in lines:
            self.control.warn(line)


def is_job_tool(tool: Tool | None) -> bool:
    return bool(tool and isinstance(getattr(tool.function, "__self__", None), JobTools))


def keyboard_of(job: BackgroundJob, text: str) -> InteractiveJob:
    """Raises ToolError if this text cannot be sent."""
    if job.exit_code is not None:
        raise ToolError(f"Nothing was sent. {job.status}")
    if not isinstance(job.run, InteractiveJob):
        raise ToolError(f"Job {job.id} takes no input. Only a job from start_job does.")
    if len(text.encode(errors="replace")) > LONGEST_INPUT:
        raise ToolError(f"Send at most {LONGEST_INPUT} bytes at a time, or put the text in a file.")
    return job.run


def text_since(run: LoggedJob, start: int) -> tuple[str, int]:
    output, end = run.output_since(start)
    return output.decode(errors="replace"), end


def pause_after(job: BackgroundJob, start: int) -> Callable[[], bool]:
    """A test of whether new output has come, and then paused."""
    return lambda: job.run.size > start and time.monotonic() - job.run.last_written > QUIET


def appearance_of(text: str, job: BackgroundJob, start: int) -> Callable[[], bool]:
    """A test of whether the text has appeared. Each time it reads only what is new."""
    window = ""

    def has_appeared() -> bool:
        nonlocal window, start
        output, start = text_since(job.run, start)
        window = window[-len(text) - 1000 :] + output
        return text in CONTROL_CODE.sub("", window)

    return has_appeared if text else bool
