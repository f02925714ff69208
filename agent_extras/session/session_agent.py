"""The Agent beneath a Session. The loop is agent.py's own; this adds what happens around a request and a call.

a request:  stream_reply -> steering, the budget, media, compaction -> request -> the model, on a helper thread
a call:     ask_permission -> Permissions.decide -> execute -> undo's watch, the sandbox -> the tool -> give_result
"""

from __future__ import annotations

import functools
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agent import Agent, Event, Notice, Reply, Result, ToolCall, ToolResult, observe
from agent_extras.instructions import FolderInstructions
from agent_extras.models.patience import cancellable, patiently
from agent_extras.readers.media import LEFT_OUT, free_large_request, limit_media
from agent_extras.session.attachments import attach_path
from agent_extras.session.events import Events, Steer, abridge
from agent_extras.undo import Coverage
from tools import Failure, Image, Interrupted, Json, Request, Tool, ToolError, run_command

if TYPE_CHECKING:
    from agent_extras.session.session import Attachment, Session

EDIT_TOOLS = ("write_file", "edit_file")
STEERED = "the user has sent a new message, which may change what is wanted. Read it first."
PARENT_STEERED = "the user has sent a message to the agent that started you. Stop, and report what you have done."
UNSEEN_INSTRUCTIONS = "its folder has instructions, which follow. Read them, then call again as they say."
PLANNING = """\
[Planning is on. Read and search, but change nothing. End with a short numbered plan: which files would change \
and how, and how that would be checked. The user may then accept it.]"""
PLANNING_OVER = "[Planning is off. You may change things again.]"


@dataclass
class CallRecord:
    """What a front end may want to know of a call, beyond its events."""

    call: ToolCall
    request: Request | None = None  # an edit's holds its diff, and the file before and after
    asked: bool = False  # a person was asked, and so has seen the request
    refused: bool = False
    ran: bool = False
    value: object = None  # what the tool returned, without images; a command's Failure has its exit code


class SessionAgent(Agent):
    def __init__(self, session: Session, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.session = session
        self.calls: list[CallRecord] = []  # of the current task
        self.folder_instructions = FolderInstructions(self.workspace)
        self.knows_it_plans = False
        self.media_left_out = 0  # since the person was last told

    def run(self, task: str) -> Events:
        """Called directly, it is still a task of the session, with its own undo and receipt."""
        return self.session.run(task)

    def run_loop(self, task: str) -> Events:
        return super().run(task)

    def loop(self) -> Generator[Event, None, str]:
        try:
            stop = yield from super().loop()
            while self.session.waiting and stop in ("done", "needs_approval"):  # it came during the last reply
                stop = yield from super().loop()
            if stop != "done":  # it may have been cancelled at the question whether to go on
                self.stop_if_cancelled()
            return stop
        except KeyboardInterrupt as interrupt:
            if not self.workspace.cancelled.is_set():  # Ctrl-C means the whole task, and not just this sub-agent
                self.session.top.cancel()
            if isinstance(interrupt, Interrupted):
                yield Notice(abridge(interrupt.report, 7))
            raise

    def carry_on(self) -> Events:
        for event in super().carry_on():
            if isinstance(event, Result):
                self.session.write_receipt()
            yield event

    def clear(self) -> None:
        self.session.conversation.start_new()
        super().clear()
        self.session.accounts.start_over()
        self.forget_context()

    def forget_context(self) -> None:
        """The history has been replaced, so what was said in it may have to be said again."""
        self.session.compactor.reset()
        self.session.steering.clear()
        self.on_compacted()

    def on_compacted(self) -> None:
        self.folder_instructions.forget()
        self.knows_it_plans = False

    def stop_if_cancelled(self) -> None:
        if self.workspace.cancelled.is_set():
            raise KeyboardInterrupt

    # A request

    def stream_reply(self) -> Reply:
        self.stop_if_cancelled()
        self.session.accounts.check_budget(self.model)

        yield from self.take_steering()
        for instructions in self.folder_instructions.take():
            self.tell(instructions)
        self.tell_of_mode()
        self.deliver_messages()

        self.limit_media()
        if self.media_left_out:
            yield Notice(LEFT_OUT.format(self.media_left_out))
            self.media_left_out = 0

        def ask() -> Reply:
            return self.request(self.system, self.history, list(self.tools.values()), retry=True)

        reply = self.session.compactor.reply(ask) if self.session.options.has("compaction") else ask()
        steps = yield from observe(reply, self.result.stats.count)
        free_large_request(self.history)
        return steps

    def take_steering(self) -> Events:
        while self.session.steering:
            text, attachments = self.session.steering.popleft()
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
                yield from attach_path(self, str(attachment))

    def tell_of_mode(self) -> None:
        """In a message, since a change to the system instruction would spoil the cache."""
        plans = self.session.mode == "plan"
        if plans != self.knows_it_plans:
            self.knows_it_plans = plans
            self.tell(PLANNING if plans else PLANNING_OVER)

    def limit_media(self) -> None:
        if left_out := limit_media(self.history):
            self.session.conversation.save_all()
            self.media_left_out += left_out

    def request(self, system: str, history: list[Json], tools: list[Tool], retry: bool) -> Reply:
        """One reply, paid for on the receipt, and given up as soon as the task is cancelled."""
        self.session.conversation.save()
        cancelled = self.workspace.cancelled
        if retry:
            reply = cancellable(self.model.reply(system, history, tools), cancelled)
        else:
            reply = patiently(self.model.stream(system, history, tools), cancelled)
        return observe(reply, self.session.pay_for)

    # A call

    def ask_permission(self, call: ToolCall) -> Request | Failure | None:
        self.stop_if_cancelled()
        self.calls.append(CallRecord(call))
        permission = super().ask_permission(call)
        self.stop_if_cancelled()
        return permission

    def refusal_of(self, request: Request) -> str | None:
        record = self.calls[-1]
        record.request = request
        refusal = self.reason_to_wait(request) or self.ask_approver(request)
        record.asked = self.session.permissions.last_asked is request
        record.refused = bool(refusal)
        return refusal

    def reason_to_wait(self, request: Request) -> str | None:
        """A change waits until the model has seen all that bears on it."""
        if not request.changes or self.refused:
            return None
        if self.session.waiting:
            return STEERED
        if self.session.top.waiting:
            return PARENT_STEERED

        if self.folder_instructions.visit_call(self.calls[-1].call, self.history):
            self.refused = True
            return UNSEEN_INSTRUCTIONS
        return None

    def ask_approver(self, request: Request) -> str | None:
        was_unanswered, self.unanswered = self.unanswered, False
        refusal = super().refusal_of(request)
        if self.unanswered:
            refusal = self.session.permissions.explain_unanswered(request)
        self.unanswered = self.unanswered or was_unanswered
        return refusal

    def approve_midway(self, request: Request) -> bool | str | None:
        """For a tool that has a further question as it runs, such as at a redirect."""
        answer = self.approve(request)
        self.unanswered = self.unanswered or answer is None
        return answer

    def execute(self, call: ToolCall, approved: Request | None) -> object:
        session = self.session
        session.conversation.save()

        watch: AbstractContextManager[Coverage | None] = nullcontext()
        if session.undoer and approved and approved.changes:
            watch = session.undoer.watch(approved, session.top.has_running_command)

        with watch as coverage:
            if coverage and approved:
                self.check_coverage(approved, coverage.complete, coverage.warnings)
            value = self.run_tool(call)

        if self.calls and self.calls[-1].call.id == call.id:
            self.calls[-1].ran = True
        return value

    def check_coverage(self, request: Request, complete: bool, warnings: list[str]) -> None:
        """The disk may have filled since the call was allowed on the strength of undo."""
        permissions = self.session.permissions
        for warning in warnings:
            self.session.warn(warning)

        rested_on_undo = request in permissions.rests_on_undo
        permissions.rests_on_undo.discard(request)
        if rested_on_undo and not complete and permissions.decide_without_undo(request) is not True:
            raise ToolError("Not run: it could not be undone, and the user did not approve it.")

    def run_tool(self, call: ToolCall) -> object:
        tool = self.tools.get(call.name) or Tool.of(run_command)  # the check runs even if the model has no such tool
        run = functools.partial(tool.run, call.arguments, self.workspace)
        if self.session.sandbox and call.name == "run_command":
            return self.session.sandbox.run(call.arguments["command"], self.workspace, run)
        return run()

    def give_result(self, call: ToolCall, outcome: object) -> ToolResult:
        if not self.calls or self.calls[-1].call is not call:  # caught as a loop
            self.calls.append(CallRecord(call, refused=True))
        record = self.calls[-1]
        record.value = outcome
        self.note_on_receipt(record)

        if record.ran:
            self.folder_instructions.visit_call(call, self.history)
        result = super().give_result(call, outcome)

        if len(self.result_steps[call.id]["result"]) > 1:  # or a task that reads a hundred photos would hold them all
            record.value = Failure(result.text) if result.is_error else result.text
            self.limit_media()
        return result

    def note_on_receipt(self, record: CallRecord) -> None:
        receipt, call = self.session.accounts.receipt, record.call
        failed = isinstance(record.value, Failure)

        if call.name in EDIT_TOOLS and not record.refused:
            path = str(call.arguments.get("path"))
            (receipt.add_failed_edit if failed else receipt.add_edit)(path)
        elif record.ran and (call.name == "run_command" or (record.request and record.request.command)):
            receipt.add_command(call.arguments["command"], getattr(record.value, "exit_code", 0))
