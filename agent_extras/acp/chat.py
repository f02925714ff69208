"""One conversation in an editor: a Session, and the thread on which all its work is done, one thing at a time."""

import asyncio
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar, cast

import acp
from acp import RequestError, schema

from agent import Gemini, Notice, Result, ToolResult, Usage, UsageError, printable
from agent_extras.acp.editor import Editor
from agent_extras.acp.prompts import Block, read_message
from agent_extras.acp.saved import title_of
from agent_extras.conversations.replay import read_run
from agent_extras.options import Options
from agent_extras.permissions import Mode
from agent_extras.session import Attachment, Session
from agent_extras.slash import PLAN_ACCEPTED, Command, Response, plainly, slash_commands

Value = TypeVar("Value")

MODES = [
    schema.SessionMode(id="ask", name="Ask", description="Ask before each change"),
    schema.SessionMode(id="edits", name="Accept edits", description="Edit files in the workspace unasked"),
    schema.SessionMode(id="plan", name="Plan", description="Change nothing, and end with a plan"),
]
# The protocol has fewer words than we have, so the receipt tells the rest.
STOP_REASONS: dict[str, schema.StopReason] = {
    "cancelled": "cancelled",
    "loop": "max_turn_requests",
    "max_steps": "max_turn_requests",
    "max_cost": "max_turn_requests",
}
PLAN_STATUSES: dict[str, schema.PlanEntryStatus] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "done": "completed",
}
LOOKS_LIKE_COMMAND = re.compile(r"/[\w-]+")  # such as /udno, but not /usr/bin


class Chat:
    def __init__(self, client: acp.Client) -> None:
        self.editor = Editor(client)
        # The thread lasts as long as the conversation, since a sandboxed server dies with the thread that started it.
        self.thread = ThreadPoolExecutor(1)
        self.cancellations = 0  # each also cancels the messages that still wait for their turn
        self.shown: dict[type, object] = {}  # the latest update of each kind that tells a state

    @property
    def id(self) -> str:
        return self.editor.session_id

    # On the event loop

    def on_thread(self, function: Callable[..., Value], *arguments: object) -> asyncio.Future[Value]:
        return self.editor.loop.run_in_executor(self.thread, function, *arguments)

    async def open(self, root: Path, options: Options, saved_id: str | None) -> None:
        try:
            await self.on_thread(self.make_session, root, options, saved_id)
        except BaseException:
            self.thread.shutdown(wait=False)
            raise

    async def replay(self, file: Path) -> None:
        await self.on_thread(self.show_saved, file)

    def introduce(self) -> asyncio.Future[None]:
        return self.on_thread(self.show_commands_and_state)

    async def prompt(self, blocks: Sequence[Block]) -> schema.PromptResponse:
        try:
            return await self.on_thread(self.take_turn, blocks, self.cancellations)
        except asyncio.CancelledError:  # the editor has withdrawn its request, or has gone
            self.cancel()
            raise

    def cancel(self) -> None:
        self.cancellations += 1
        self.editor.cancelled = True
        self.session.cancel()

    def modes(self) -> schema.SessionModeState:
        return schema.SessionModeState(current_mode_id=self.session.mode, available_modes=MODES)

    def set_mode(self, mode: str) -> None:
        self.session.mode = cast(Mode, mode)
        self.shown[schema.CurrentModeUpdate] = self.mode_update()

    async def close(self) -> None:
        self.cancel()
        await self.on_thread(self.session.close)
        self.thread.shutdown(wait=False)

    # On the conversation's thread

    def make_session(self, root: Path, options: Options, saved_id: str | None) -> None:
        """It is started by the first task: that may ask about .mcp.json, and the editor must know the ID by then."""
        self.root = root  # as the editor spells it
        self.session = session = Session(root, options=options, front_end=self.editor)
        try:
            check_model(session)
            if saved_id:
                session.resume(saved_id)
        except BaseException:
            session.close()
            raise

        self.editor.connect(session)
        self.file_id = self.id
        self.shown = {type(update): update for update in (self.mode_update(), schema.AgentPlanUpdate(entries=[]))}
        threading.Thread(target=session.load_model, daemon=True).start()

    def show_saved(self, file: Path) -> None:
        for entry in read_run(str(file), self.root, lambda warning: None).entries:  # resuming has warned already
            self.editor.view.show(entry)
        self.editor.view.end_call()

    def take_turn(self, blocks: Sequence[Block], cancellations: int) -> schema.PromptResponse:
        editor = self.editor
        editor.cancelled = False
        if cancellations != self.cancellations:
            return schema.PromptResponse(stop_reason="cancelled")

        editor.in_turn = True
        try:
            return self.answer(blocks)
        except KeyboardInterrupt:
            return schema.PromptResponse(stop_reason="cancelled")
        finally:
            editor.view.end_call()
            self.show_state()
            editor.in_turn = False

    def answer(self, blocks: Sequence[Block]) -> schema.PromptResponse:
        try:
            message = read_message(blocks, self.root)
        except (UsageError, ValueError) as error:
            raise RequestError(RequestError.invalid_params().code, str(error)) from None

        for notice in self.session.take_notices():
            self.editor.view.show(notice)
        task = self.run_command(message.typed)
        if not task:
            return schema.PromptResponse(stop_reason="cancelled" if self.editor.cancelled else "end_turn")

        result = self.run_task(task + message.attached_text, message.attachments)
        if self.session.mode == "plan" and result.stop == "done" and self.editor.agrees("Carry out this plan?"):
            self.session.mode = "ask"
            result = self.run_task(PLAN_ACCEPTED)

        stop = "cancelled" if self.editor.cancelled else result.stop
        return schema.PromptResponse(
            stop_reason=STOP_REASONS.get(stop, "end_turn"), field_meta={"gemloop": result.to_json()}
        )

    def run_task(self, task: str, attachments: Sequence[Attachment] = ()) -> Result:
        session, view = self.session, self.editor.view
        if not session.conversation.tasks():
            self.editor.send(schema.SessionInfoUpdate(title=title_of(session.redact(task))))
        self.show_state()

        events = session.run(task, attachments)
        if self.editor.cancelled:  # a new task forgets an earlier cancel(), and this one was meant for it
            session.cancel()

        last_notices: list[str] = []
        with closing(events):
            for event in events:
                view.show(event, session.calls[-1].request if isinstance(event, ToolResult) else None)
                if isinstance(event, Usage | ToolResult):
                    self.show_state()
                if not isinstance(event, Result):
                    last_notices = [*last_notices, event.text] if isinstance(event, Notice) else []

        self.tell_of_new_file()
        if session.agent.result.stop == "error" and not self.editor.cancelled:
            raise RequestError(RequestError.internal_error().code, "\n".join(last_notices[-3:]) or "The task failed.")
        return session.agent.result

    def tell_of_new_file(self) -> None:
        if self.file_id != self.session.conversation.id:
            self.file_id = self.session.conversation.id
            self.session.warn(f"From here on this conversation is saved as a copy, with the ID {self.file_id}.")

    # Slash commands

    def commands(self) -> dict[str, Command]:
        """Without /clear: the editor would go on showing the old conversation, and would later load it again."""
        commands = {"/help": Command("list the commands", self.help), **slash_commands(self.session)}
        del commands["/clear"]
        return commands

    def help(self, _: str) -> Response:
        return plainly(*(f"{name} {one.takes}".ljust(32) + one.description for name, one in self.commands().items()))

    def run_command(self, typed: str) -> str:
        """Returns the task to do next, if any. A message that is no command is that task."""
        name = typed.split()[0]
        try:
            if command := self.commands().get(name):
                response = command(typed.removeprefix(name))
            elif name == "/clear":
                raise UsageError("To start over, open a new conversation in the editor.")
            elif LOOKS_LIKE_COMMAND.fullmatch(typed):
                raise UsageError(f"There is no {name}. /help lists the commands.")
            else:
                return typed
        except UsageError as error:
            response = plainly(str(error))

        self.editor.view.say_lines([text for text, _ in response.lines], "diff" if name == "/diff" else "text")
        return response.task

    # What the editor shows beside the messages

    def show_commands_and_state(self) -> None:
        listed = [describe_command(name, command) for name, command in self.commands().items()]
        self.editor.send(schema.AvailableCommandsUpdate(available_commands=listed))
        self.show_state()

    def show_state(self) -> None:
        updates: list[Any] = [self.mode_update(), self.plan_update()]
        if self.session.context_tokens or schema.UsageUpdate in self.shown:
            updates.append(self.usage_update())

        for update in updates:
            if self.shown.get(type(update)) != update:
                self.shown[type(update)] = update
                self.editor.send(update)

    def mode_update(self) -> schema.CurrentModeUpdate:
        return schema.CurrentModeUpdate(current_mode_id=self.session.mode)

    def plan_update(self) -> schema.AgentPlanUpdate:
        entries = [
            schema.PlanEntry(content=printable(item["text"]), status=PLAN_STATUSES[item["status"]], priority="medium")
            for item in self.session.agent.workspace.plan
        ]
        return schema.AgentPlanUpdate(entries=entries)

    def usage_update(self) -> schema.UsageUpdate:
        """The size is that at which the conversation is compacted."""
        tokens, usd = self.session.context_tokens, self.session.cost
        cost = None if usd is None else schema.Cost(amount=usd, currency="USD")
        return schema.UsageUpdate(used=tokens, size=max(tokens, self.session.options.compact_at), cost=cost)


def check_model(session: Session) -> None:
    try:
        session.agent.model.check()
    except UsageError as error:
        if isinstance(session.agent.model, Gemini):
            raise RequestError(RequestError.auth_required().code, str(error)) from None
        raise


def describe_command(name: str, command: Command) -> schema.AvailableCommand:
    hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=command.takes)) if command.takes else None
    return schema.AvailableCommand(name=name.removeprefix("/"), description=printable(command.description), input=hint)
