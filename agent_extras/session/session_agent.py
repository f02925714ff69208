"""The Agent beneath a Session. The loop is agent.py's own; this adds what happens around a request and a call.

a request:  stream_reply -> steering, the budget, media, compaction -> request -> the model, on a helper thread
a call:     ask_permission -> Permissions.review -> execute -> undo's watch, the sandbox -> the tool -> give_result
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from agent import (
    AFTER_A_REFUSAL,
    Agent,
    Event,
    Model,
    Notice,
    Reply,
    Result,
    ToolCall,
    ToolResult,
    Usage,
    block_of,
    observe,
    text_of,
)
from agent_extras.commands import last_finding
from agent_extras.conversations import Conversation, Resumed
from agent_extras.conversations.provenance import Provenance
from agent_extras.events import Events, Steer, abridge
from agent_extras.instructions import FolderInstructions, read_personal, read_project
from agent_extras.models.faults import BadKey
from agent_extras.models.patience import cancellable, patiently
from agent_extras.readers.media import LEFT_OUT, free_large_request, limit_media
from agent_extras.session.attachments import read_attachment
from agent_extras.session.compaction import Compactor
from agent_extras.session.control import Attachment, Control
from agent_extras.session.job_tools import JobTools
from agent_extras.session.permissions import Verdict
from agent_extras.session.reminders import reminder_of_work, warning_of_limit
from agent_extras.session.resume_news import news_of_resume
from agent_extras.session.resuming import provider_of, refusal
from agent_extras.session.shared import Records, Shared
from agent_extras.settings.keys import origin_of
from agent_extras.settings.options import STEPS, Options
from agent_extras.shell.printed import files_printed
from agent_extras.undo import Coverage
from tools import WHOLE, Failure, Image, Interrupted, Json, PlanItem, Request, Tool, ToolError, run_command

EDIT_TOOLS = ("write_file", "edit_file")
STEERED = "the user has sent a new message, which may change what is wanted. Read it first."
PARENT_STEERED = "the user has sent a message to the agent that started you. Stop, and report what you have done."
UNSEEN_INSTRUCTIONS = "its folder has instructions, which follow. Read them, then call again as they say."
PLANNING = """\
[Planning is on. Read and search, but change nothing. End with a short numbered plan: which files would change \
and how, and how that would be checked. The user may then accept it.]"""
ADDED_FOLDERS = "[These folders are part of the workspace too. To search one, give it as the path.]\n{}"
PLANNING_OVER = "[Planning is off. You may change things again.]"


@dataclass
class CallRecord:
    """What a front end may want to know of a call, beyond its events."""

    call: ToolCall
    request: Request | None = None  # an edit's holds its diff, and the file before and after
    verdict: Verdict | None = None  # None if it needed no yes
    ran: bool = False
    value: object = None  # what the tool returned, without images; a command's Failure has its exit code

    @property
    def asked(self) -> bool:
        return bool(self.verdict and self.verdict.asked)

    @property
    def refused(self) -> bool:
        return bool(self.verdict and self.verdict.answer is not True)


class SessionAgent(Agent):
    """`run_task` is the Session's `run`. `parent` is given for a sub-agent."""

    def __init__(
        self,
        model: Model,
        tools: Iterable[Callable[..., Any] | Tool],
        options: Options,
        shared: Shared,
        control: Control,
        records: Records,
        run_task: Callable[[str], Events],
        parent: SessionAgent | None = None,
    ) -> None:
        approve = parent.approve_midway if parent else shared.permissions.approve
        super().__init__(model, tools, approve, options.max_steps or STEPS, control.workspace)
        self.options = options
        self.shared = shared
        self.control = control
        self.run_task = run_task
        self.parent = parent
        self.own_records = records
        self.records = self.choose_records()  # of the current or latest task

        self.go_on = lambda why: shared.front_end.agrees(f"{why} Go on?")
        self.workspace.on_output = shared.front_end.show_output
        saves = options.has("conversations") and not options.no_save
        self.conversation = Conversation(self, shared.redact, control.warn, saves)
        self.compactor = Compactor(self, options.compact_at, self.on_compacted)
        self.folder_instructions = FolderInstructions(self.workspace)
        self.instruction_files: list[Path] = [] if parent else self.load_instructions()
        self.awaited_provider: Provenance | None = None  # of a resumed conversation, if an extra has to supply it
        self.refused_key = ""
        self.resumed: Resumed | None = None  # until the model has been told what has changed since
        self.is_one_shot = False  # the program ends with the task
        self.job_tools = JobTools(shared.jobs, control)
        if options.has("jobs"):
            self.job_tools.equip(self.tools, inherits=bool(parent))

        self.calls: list[CallRecord] = []  # of the current task
        self.earlier_plan: list[PlanItem] = []  # as the current task found it
        self.was_reminded = False  # in the current task
        self.knows_it_plans = False
        self.known_folders: list[Path] = []
        self.media_left_out = 0  # since the person was last told

    def load_instructions(self) -> list[Path]:
        """Add the user's own to the project's, and say what is left out of either. Returns the files of both."""
        found = [read_project(self.workspace.root)]
        if self.options.settings and self.options.has("settings") and (personal := read_personal()).texts:
            found.insert(0, personal)
            projects, self.instruction = self.instruction, f"{self.instruction}\n\n{personal.text}"
            self.system = self.system.replace(projects, self.instruction)

        for warning in (warning for instructions in found for warning in instructions.warnings):
            self.control.warn(warning)
        return [file for instructions in found for file in instructions.texts]

    def run(self, task: str) -> Events:
        """Called directly, it is still a task of the session, with its own undo and receipt."""
        return self.run_task(task)

    def run_loop(self, task: str) -> Events:
        self.earlier_plan = list(self.workspace.plan)
        self.was_reminded = False
        return super().run(task)

    def loop(self) -> Generator[Event, None, str]:
        try:
            stop = yield from super().loop()
            while (yield from self.has_more_to_hear(stop)):
                stop = yield from super().loop()
            if stop != "done":  # it may have been cancelled at the question whether to go on
                self.control.stop_if_cancelled()
            return stop
        except BadKey as error:
            name, file = origin_of(self.model.key, self.workspace.root, self.options.settings)
            self.refused_key = self.model.key
            if name:
                error.args = (f"{error} The refused key is {name} from {file or 'the environment'}.",)
            raise
        except KeyboardInterrupt as interrupt:
            if not self.control.is_cancelled:  # Ctrl-C means the whole task, and not just this sub-agent
                self.control.top.cancel()
            if isinstance(interrupt, Interrupted):
                yield Notice(abridge(interrupt.report, 7))
            raise

    def has_more_to_hear(self, stop: str) -> Generator[Event, None, bool]:
        """A message may have come during the last reply, or a reminder may be due."""
        if self.control.waiting:
            return stop in ("done", "needs_approval")

        can_go_on = self.result.stats.model_calls < self.step_limit and not self.records.accounts.is_spent
        if stop == "done" and can_go_on and not self.was_reminded and (reminder := self.reminder()):
            self.was_reminded = True
            self.tell(reminder)
            yield Notice("The model is reminded of what it has left unfinished.")
            return True
        return False

    def reminder(self) -> str:
        """There is none about work if the model is only planning, or has had a call refused."""
        is_barred = self.shared.permissions.mode == "plan" or any(record.refused for record in self.calls)
        of_work = "" if is_barred else reminder_of_work(self.result.answer, self.workspace.plan, self.earlier_plan)
        of_jobs = self.job_tools.reminder() if self.is_one_shot and not self.options.keep_jobs else ""
        return f"{of_work}\n{of_jobs}".strip()

    def carry_on(self) -> Events:
        for event in super().carry_on():
            if isinstance(event, Result):
                self.write_receipt()
            yield event

    def clear(self) -> None:
        self.conversation.start_new()
        super().clear()
        self.instruction_files = self.load_instructions()
        self.awaited_provider = self.resumed = None
        self.own_records.accounts.start_over()
        self.forget_context()

    def forget_context(self) -> None:
        """The history has been replaced, so what was said in it may have to be said again."""
        self.compactor.reset()
        self.control.steering.clear()
        self.on_compacted()

    def on_compacted(self) -> None:
        self.folder_instructions.forget()
        self.known_folders = []
        self.knows_it_plans = False
        self.job_tools.has_forgotten = True

    def take_news(self) -> str:
        """What has happened in the workspace without the model's doing."""
        resumed, self.resumed = self.resumed, None
        since_resume = news_of_resume(resumed, self.history, self.shared.jobs, self.workspace) if resumed else ""
        return f"{since_resume}\n{self.job_tools.take_news()}".strip()

    # The task's changes and cost

    def choose_records(self) -> Records:
        return self.parent.records if self.parent and self.parent.control.in_task else self.own_records

    def begin_records(self, title: str) -> str | None:
        """Returns undo's ID for the task, unless it is only part of the parent's."""
        self.records = self.choose_records()
        self.job_tools.begin_task()
        if self.records is not self.own_records:
            return None
        self.records.accounts.begin_task(self.model)
        return self.records.undo.begin_task(title) if self.records.undo else None

    def pay_for(self, event: Event) -> None:
        if isinstance(event, Usage):
            self.records.accounts.pay(event, self.model)
            ancestor = self.parent
            while ancestor and ancestor.records is self.records:
                ancestor.result.stats.count(event)
                ancestor = ancestor.parent

    def write_receipt(self) -> None:
        """During its parent's task, a sub-agent's receipt is that of the whole task so far."""
        if self.options.has("conversations"):
            self.result.extra["conversation_id"] = self.conversation.id if self.conversation.is_saved else None
        if self.options.has("jobs"):
            self.result.extra["jobs"] = self.job_tools.for_receipt()
        undo = self.records.undo
        if self.options.has("receipt") or undo:
            changes = undo.changes_of_task(self.control.top.has_running_command()) if undo else None
            self.result.extra |= self.records.accounts.receipt.fields(changes)

    # A request

    def stream_reply(self) -> Reply:
        self.control.stop_if_cancelled()
        self.records.accounts.check_budget(self.model)

        yield from self.take_steering()
        for instructions in self.folder_instructions.take():
            self.tell(instructions)
        self.tell_of_mode()
        self.tell_of_folders()
        if warning := warning_of_limit(self.step_limit - self.result.stats.model_calls, self.max_steps):
            self.tell(warning)
        self.deliver_messages()

        self.limit_media()
        if self.media_left_out:
            yield Notice(LEFT_OUT.format(self.media_left_out))
            self.media_left_out = 0

        def ask() -> Reply:
            if news := self.take_news():  # only here, since a compaction may just have taken the jobs out of sight
                self.tell(news)
                self.deliver_messages()
            self.job_tools.follow(self.tools)
            return self.request(self.system, self.history, list(self.tools.values()), retry=True)

        reply = self.compactor.reply(ask) if self.options.has("compaction") else ask()
        steps = yield from observe(reply, self.result.stats.count)
        free_large_request(self.history)
        return steps

    def take_steering(self) -> Events:
        while self.control.steering:
            text, attachments = self.control.steering.popleft()
            try:
                yield Steer(text)
                yield from self.attach(attachments)
            finally:  # a task that is stopped just now must not lose the message
                self.tell(text)

    def attach(self, attachments: Sequence[Attachment]) -> Events:
        for attachment in attachments:
            if isinstance(attachment, Image):
                self.tell("[The user attached this.]", attachment)
            else:
                yield from self.attach_path(str(attachment))

    def attach_path(self, path: str) -> Events:
        """An editor may attach the open file to every message, so one that has not changed is given once."""
        known = dict(self.workspace.seen)
        try:
            text, media = read_attachment(path, self.workspace, self.approve)
        except ToolError as error:
            yield Notice(f"@{path} is not attached: {error}")
            return

        heading = f"[The user attached {path}:]"
        text = f"{heading}\n{text}".rstrip()
        earlier = [
            step["content"]
            for step in self.history
            if step["type"] == "user_input" and text_of([step]).startswith(heading)
        ]
        if earlier[-1:] == [[block_of(text), *map(block_of, media)]] and self.workspace.seen == known:
            return

        self.tell(text, *media)
        self.folder_instructions.visit(path, self.history)
        yield Notice(f"Attached {path}.")

    def tell_of_mode(self) -> None:
        """In a message, since a change to the system instruction would spoil the cache."""
        plans = self.shared.permissions.mode == "plan"
        if plans != self.knows_it_plans:
            self.knows_it_plans = plans
            self.tell(PLANNING if plans else PLANNING_OVER)

    def tell_of_folders(self) -> None:
        if self.known_folders != self.control.added_folders:
            self.known_folders = list(self.control.added_folders)
            self.tell(ADDED_FOLDERS.format("\n".join(map(str, self.known_folders))))

    def limit_media(self) -> None:
        if left_out := limit_media(self.history):
            self.conversation.save_all()
            self.media_left_out += left_out

    def check_provider(self) -> None:
        if self.awaited_provider and self.awaited_provider.provider != provider_of(self.model):
            raise refusal(self.awaited_provider, self.model)

    def request(self, system: str, history: list[Json], tools: list[Tool], retry: bool) -> Reply:
        """One reply, paid for on the receipt, and given up as soon as the task is cancelled."""
        self.check_provider()
        self.conversation.save()
        cancelled = self.workspace.cancelled
        if retry:
            reply = cancellable(self.model.reply(system, history, tools), cancelled)
        else:
            reply = patiently(self.model.stream(system, history, tools), cancelled)
        return self.records.accounts.within_budget(observe(reply, self.pay_for), self.model)

    # A call

    def ask_permission(self, call: ToolCall) -> Request | Failure | None:
        self.control.stop_if_cancelled()
        self.calls.append(CallRecord(call))
        self.job_tools.follow(self.tools)
        permission = super().ask_permission(call)
        self.control.stop_if_cancelled()
        return permission

    def refusal_of(self, request: Request) -> str | None:
        record = self.calls[-1]
        record.request = request = self.shared.permissions.folders.with_reach(request)
        if request.changes and (reason := self.reason_to_wait(record.call)):
            record.verdict = Verdict(False, refusal=reason)
            return reason

        record.verdict = verdict = self.shared.permissions.review(request, self.approve)
        self.refused = self.refused or verdict.answer is not True
        self.unanswered = self.unanswered or verdict.answer is None
        return verdict.refusal

    def reason_to_wait(self, call: ToolCall) -> str | None:
        """A change is not even put up for a verdict until the model has seen all that bears on it."""
        if self.refused:
            return AFTER_A_REFUSAL
        if self.control.waiting:
            return STEERED
        if self.control.top.waiting:
            return PARENT_STEERED

        if self.folder_instructions.visit_call(call, self.history):
            self.refused = True
            return UNSEEN_INSTRUCTIONS
        return None

    def approve_midway(self, request: Request) -> bool | str | None:
        """For a tool that has a further question as it runs, such as at a redirect."""
        answer = self.approve(request)
        self.unanswered = self.unanswered or answer is None
        return answer

    def run_approved_command(self, command: str, timeout: float) -> str:
        call = ToolCall("approved", "run_command", {"command": command, "timeout": timeout})
        report = self.execute(call, Request("command", "Run a command", command, command=command))
        self.note_command(command, report, by_model=False)
        return cast(str, report)

    def execute(self, call: ToolCall, approved: Request | None) -> object:
        self.conversation.save()
        is_the_models = self.calls and self.calls[-1].call.id == call.id
        record = self.calls[-1] if is_the_models else CallRecord(call)

        watch: AbstractContextManager[Coverage] = nullcontext(Coverage())
        watched = approved if approved and approved.changes else self.job_tools.request_behind(call)
        if self.records.undo and watched:
            watch = self.records.undo.watch(watched, self.control.top.has_running_command)

        with watch as coverage:
            for warning in coverage.warnings:
                self.control.warn(warning)
            if approved and record.verdict:
                record.verdict = self.shared.permissions.review_again(
                    record.request or approved, record.verdict, coverage
                )
                if record.verdict.refusal:
                    raise ToolError(f"Not run: {record.verdict.refusal}")
            value = self.run_tool(call, bool(is_the_models))

        record.ran = True
        return value

    def run_tool(self, call: ToolCall, is_the_models: bool = False) -> object:
        tool = self.tools.get(call.name) or Tool.of(run_command)  # the check runs even if the model has no such tool
        run: Callable[[], object] = functools.partial(tool.run, call.arguments, self.workspace)
        if is_the_models:
            run = self.job_tools.leaving_jobs(tool, call.arguments) or run
        waits_inside = any(job.confined for job in self.job_tools.awaited(call))
        if self.shared.sandbox and (call.name in ("run_command", "start_job") or waits_inside):
            return self.shared.sandbox.run(call.arguments.get("command", ""), self.workspace, run)
        return run()

    def give_result(self, call: ToolCall, outcome: object) -> ToolResult:
        if not self.calls or self.calls[-1].call is not call:  # caught as a loop
            self.calls.append(CallRecord(call, verdict=Verdict(False)))
        record = self.calls[-1]
        record.value = outcome
        self.note_on_receipt(record)
        if self.job_tools.awaited(call) and call.arguments.get("action") != "send":
            self.detector.past.clear()  # waiting for a live job is no loop, and nor are the looks between two waits

        if record.ran:
            self.folder_instructions.visit_call(call, self.history)
        result = super().give_result(call, outcome)
        if record.ran and call.name == "run_command":
            self.count_as_read(call.arguments["command"], result.text)

        if len(self.result_steps[call.id]["result"]) > 1:  # or a task that reads a hundred photos would hold them all
            record.value = Failure(result.text) if result.is_error else result.text
            self.limit_media()
        return result

    def count_as_read(self, command: str, result: str) -> None:
        for file, data in files_printed(command, result, self.workspace).items():
            if self.workspace.seen.get(file) != (hash(data), WHOLE):
                self.workspace.seen[file] = (hash(data), WHOLE)
                self.workspace.just_read = {file, *(self.workspace.just_read or ())}

    def note_on_receipt(self, record: CallRecord) -> None:
        receipt, call = self.records.accounts.receipt, record.call
        failed = isinstance(record.value, Failure)

        if call.name in EDIT_TOOLS and not record.refused:
            path = str(call.arguments.get("path"))
            if failed:
                receipt.add_failed_edit(path, self.workspace.root / path)
            else:
                receipt.add_edit(path)
        elif job := self.job_tools.take_reported():
            if job.exit_code is not None and job.has_own_exit_code and not job.stopped:
                receipt.add_command(job.command, job.exit_code, job.run.finding)
        elif record.ran and (call.name == "run_command" or (record.request and record.request.command)):
            self.note_command(call.arguments["command"], record.value)

    def note_command(self, command: str, report: object, by_model: bool = True) -> None:
        finding = last_finding(command, self.workspace)
        self.records.accounts.receipt.add_command(command, getattr(report, "exit_code", 0), finding, by_model)
