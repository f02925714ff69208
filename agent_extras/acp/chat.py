"""One conversation in an editor: a Session, and the thread on which all its work is done, one thing at a time."""

import asyncio
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import acp
from acp import RequestError, schema

from agent import Gemini, Result, UsageError, printable
from agent_extras.acp.chat_app import ChatApp
from agent_extras.acp.editor import Editor
from agent_extras.acp.prompts import Block, read_message
from agent_extras.conversations.atif import scrubbed
from agent_extras.conversations.replay import read_run
from agent_extras.session.session import Session
from agent_extras.session.slash import PLAN_ACCEPTED
from agent_extras.settings.options import Options

Value = TypeVar("Value")

# The protocol has fewer words than we have, so the receipt tells the rest.
STOP_REASONS: dict[str, schema.StopReason] = {
    "cancelled": "cancelled",
    "loop": "max_turn_requests",
    "max_steps": "max_turn_requests",
    "max_cost": "max_turn_requests",
}


class Chat:
    def __init__(self, client: acp.Client) -> None:
        self.editor = Editor(client)
        # The thread lasts as long as the conversation, since a sandboxed server dies with the thread that started it.
        self.thread = ThreadPoolExecutor(1)
        self.cancellations = 0  # each also cancels the messages that still wait for their turn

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

    def introduce(self) -> asyncio.Future[None]:
        return self.on_thread(self.show_commands_and_status)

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

    async def close(self) -> None:
        self.cancel()
        await self.on_thread(self.session.close)
        for notice in self.session.control.take_notices():  # such as how to stop a kept job; the editor logs stderr
            print(printable(notice.text), file=sys.stderr)
        self.thread.shutdown(wait=False)

    # On the conversation's thread

    def make_session(self, root: Path, options: Options, saved_id: str | None) -> None:
        """It is started by the first task: that may ask about .mcp.json, and the editor must know the ID by then."""
        self.root = root  # as the editor spells it
        self.session = session = Session(root, options=options, front_end=self.editor)
        try:
            if saved_id:
                session.resume(saved_id, may_move=False)  # the editor's flags are not about this conversation
            self.editor.connect(session)
            self.app = ChatApp(session, self.editor)
            check_model(session)
        except BaseException:
            session.close()
            raise

        self.status = self.app.status
        threading.Thread(target=session.load_model, daemon=True).start()

    def show_commands_and_status(self) -> None:
        self.editor.send(self.app.commands_update())
        self.status.show()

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
            self.status.show()
            editor.in_turn = False

    def answer(self, blocks: Sequence[Block]) -> schema.PromptResponse:
        try:
            message = read_message(blocks, self.root)
        except (UsageError, ValueError) as error:
            raise RequestError(RequestError.invalid_params().code, str(error)) from None

        for notice in self.session.control.take_notices():
            self.editor.view.show(notice)
        self.app.message = message

        agent = self.session.agent
        earlier = agent.result
        try:
            # An editor may link the open file to every message, so a command's arguments come from the text alone.
            self.app.handle(message.words if self.app.is_command(message.words) else message.typed)
        except UsageError as error:
            self.editor.view.say_lines([str(error)])
        if agent.result is earlier:  # it was a command that started no task
            return schema.PromptResponse(stop_reason="cancelled" if self.editor.cancelled else "end_turn")

        if self.session.mode == "plan" and agent.result.stop == "done" and self.editor.agrees("Carry out this plan?"):
            self.session.mode = "ask"
            self.app.perform(PLAN_ACCEPTED)
        return self.response_for(agent.result)

    def response_for(self, result: Result) -> schema.PromptResponse:
        stop = "cancelled" if self.editor.cancelled else result.stop
        if stop == "error":
            reason = printable("\n".join(self.app.last_notices)) or "The task failed."
            raise RequestError(RequestError.internal_error().code, reason)
        return schema.PromptResponse(
            stop_reason=STOP_REASONS.get(stop, "end_turn"), field_meta={"gemloop": scrubbed(result.to_json())}
        )


def check_model(session: Session) -> None:
    try:
        session.agent.model.check()
    except UsageError as error:
        if isinstance(session.agent.model, Gemini):
            raise RequestError(RequestError.auth_required().code, str(error)) from None
        raise
