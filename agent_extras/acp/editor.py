"""The front end of one conversation. Every question becomes a permission request.

Its methods are called on the conversation's thread, and wait for the event loop to do the talking.
"""

import asyncio
import shlex
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, Literal

import acp
from acp import schema
from pydantic import ValidationError

from agent import Notice, printable
from agent_extras.acp.calls import as_content, describe_request
from agent_extras.acp.view import View, new_id
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.session.front_end import Answer, FrontEnd, Question
from agent_extras.session.session import Session

YES = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
UNTIL_IT_CHANGES = schema.PermissionOption(option_id="remember", name="Yes, until it changes", kind="allow_always")
NO = schema.PermissionOption(option_id="no", name="No", kind="reject_once")
ANSWERS = {choice: Answer(choice) for choice in ("yes", "no", "always", "remember", "folder")}


class Editor(FrontEnd):
    def __init__(self, client: acp.Client) -> None:
        super().__init__()
        self.client = client
        self.loop = asyncio.get_running_loop()
        self.in_turn = False  # from a message until its answer
        self.cancelled = False  # this turn

    def connect(self, session: Session) -> None:
        self.session = session
        self.session_id = session.conversation.id
        self.view = View(self.send, session.agent.workspace)

    def send(self, update: Any) -> None:
        with suppress(ConnectionError):  # the editor has gone, and the task is being cancelled
            asyncio.run_coroutine_threadsafe(self.client.session_update(self.session_id, update), self.loop).result()

    def notify(self, notice: Notice) -> bool:
        if self.in_turn:
            self.view.show(notice)
        return self.in_turn

    def ask(self, question: Question) -> Answer | None:
        # A question may also come from an attachment, a sub-agent or a redirect, and then stands by itself.
        calls = self.session.calls
        own_call_id = self.view.call_id if calls and calls[-1].request is question.request else None
        subject = describe_request(question.request, own_call_id or new_id(), self.session.agent.workspace)
        if question.warning:
            subject.title = f"{subject.title}. {question.warning}"
        if not own_call_id:
            choice = self.choose_apart(subject, options_for(question))
        elif (choice := self.choose(subject, options_for(question))) not in (None, "no"):
            self.send(schema.ToolCallProgress(tool_call_id=own_call_id, status="in_progress"))
        return ANSWERS[choice] if choice else None

    def agrees(self, question: str, title: str = "", detail: str = "") -> bool:
        return self.choose_answer(question, title, detail, [YES, NO]) == "yes"

    def agrees_for_good(self, question: str, title: str, detail: str) -> bool | Literal["remember"]:
        choice = self.choose_answer(question, title, detail, [YES, UNTIL_IT_CHANGES, NO])
        return "remember" if choice == "remember" else choice == "yes"

    def choose_answer(
        self, question: str, title: str, detail: str, options: list[schema.PermissionOption]
    ) -> str | None:
        *reasons, last_line = question.split("\n")
        details = printable("\n".join(filter(None, [detail, *reasons])), exact=True)
        subject = schema.ToolCallUpdate(
            tool_call_id=new_id(),
            title=printable(f"{title}. {last_line}" if title else last_line, exact=True),
            kind="other",
            status="pending",
            content=[as_content(details)] if details else None,
        )
        return self.choose_apart(subject, options)

    def choose_apart(self, subject: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """The protocol asks only about calls, so any other question is shown as one."""
        self.send(schema.ToolCallStart(**subject.model_dump(exclude_none=True)))
        choice = None
        try:
            choice = self.choose(subject, options)
            return choice
        finally:
            status: schema.ToolCallStatus = "failed" if choice in (None, "no") else "completed"
            self.send(schema.ToolCallProgress(tool_call_id=subject.tool_call_id, status=status))

    def choose(self, subject: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """The ID of the chosen option, or None if the editor cannot ask. Raises KeyboardInterrupt if cancelled."""
        request = self.client.request_permission(session_id=self.session_id, tool_call=subject, options=options)
        pending = asyncio.run_coroutine_threadsafe(request, self.loop)
        while not wait([pending], POLL_SECONDS).done:
            if self.cancelled:
                pending.cancel()
                raise KeyboardInterrupt

        try:
            outcome = pending.result().outcome
        except (acp.RequestError, ValidationError):
            return None
        except ConnectionError:
            raise KeyboardInterrupt from None

        if self.cancelled or not isinstance(outcome, schema.AllowedOutcome):
            raise KeyboardInterrupt
        return outcome.option_id if outcome.option_id in [option.option_id for option in options] else "no"


def options_for(question: Question) -> list[schema.PermissionOption]:
    """Neovim binds one key to each kind of option, and the last wins. So the narrower choice comes last."""
    lasting = {}
    if question.folder:
        lasting["folder"] = f"Yes, and add {question.folder} to the workspace"
    if question.prefixes:
        lasting["remember"] = f"Yes, and remember for this workspace: {', '.join(map(shlex.join, question.prefixes))}"
    if question.always:
        lasting["always"] = f"Yes, and allow {question.always} in this conversation"

    further = [
        schema.PermissionOption(option_id=choice, name=printable(name, exact=True), kind="allow_always")
        for choice, name in lasting.items()
    ]
    return [YES, *further, NO]
