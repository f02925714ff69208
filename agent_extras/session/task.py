"""One task of a Session, from its start to its receipt.

steps -> begin, the agent's loop (session_agent.py), finish (finishing.py), the receipt
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agent import Event, Notice, Result, explain
from agent_extras.events import Events
from agent_extras.session import rewinding
from agent_extras.session.attempts import make_attempts
from agent_extras.session.control import Attachment
from agent_extras.session.finishing import finish, make_check
from agent_extras.session.output_schema import OutputSchema
from agent_extras.session.resuming import provider_of
from agent_extras.session.session_agent import SessionAgent
from agent_extras.session.snippets import run_snippets

if TYPE_CHECKING:  # slow to import
    from agent_extras.session.checking import Check

CLOSING_SECONDS = 10


class RunningTask:
    """The task runs lazily, on the thread that iterates `events`."""

    def __init__(
        self,
        agent: SessionAgent,
        text: str,
        attachments: Sequence[Attachment],
        snippets: Sequence[str],
        output_schema: OutputSchema | None,
        start_session: Callable[[], None],
    ) -> None:
        self.agent = agent
        self.text = text
        self.attachments = attachments
        self.snippets = snippets
        self.output_schema = output_schema
        self.start_session = start_session

        self.result = Result()
        self.thread: threading.Thread | None = None  # that takes the events
        self.stepping = threading.RLock()  # held while the task works towards its next event
        self.work = self.steps()
        self.events = self.deliver()

    def steps(self) -> Events:
        self.start_session()
        agent = self.agent
        agent.result = self.result
        agent.control.in_task = True
        try:
            yield from self.begin()
            lacked_a_yes = yield from run_snippets(agent, self.snippets)
            check = make_check(agent)
            yield from make_attempts(agent, self.text, lambda work: self.attempt(work, check, lacked_a_yes))
        except KeyboardInterrupt:
            agent.result.stop = "cancelled"
        except GeneratorExit:
            if agent.control.is_cancelled:
                agent.result.stop = "cancelled"
            raise
        except Exception as error:
            agent.result.stop = "error"
            yield Notice(explain(error))
        finally:
            agent.control.in_task = False
            self.result = agent.result
            agent.write_receipt()
            agent.conversation.save_all()

    def attempt(self, work: Events, check: Check | None, lacked_a_yes: bool) -> Events:
        agent = self.agent
        yield from work
        if lacked_a_yes and agent.result.stop == "done":
            agent.result.stop = "needs_approval"
        yield from finish(agent, check, self.output_schema)
        while agent.control.waiting and agent.result.stop == "done":  # a message came during the check
            yield from agent.carry_on()
            yield from finish(agent, check, self.output_schema)

    def begin(self) -> Events:
        agent, shared = self.agent, self.agent.shared
        shared.redact.add(agent.model.key)
        agent.check_provider()  # before the task is on record with another

        undo_id = agent.begin_records(shared.redact(self.text))
        undo = agent.records.undo
        rewind_news = rewinding.news_of_rewinds(agent.conversation, undo)
        agent.conversation.begin_task(self.text, undo_id, agent.model.name, provider_of(agent.model))
        agent.compactor.begin_task()
        agent.calls.clear()

        yield from map(Notice, shared.servers.update_tools(agent.tools, agent.workspace.cancelled))
        agent.system += "".join(f"\n\n{text}" for text in shared.servers.instructions() if text not in agent.system)

        undo_news = undo.take_news() if undo and agent.history and not agent.parent else ""
        if self.output_schema and self.output_schema.warning:
            yield Notice(self.output_schema.warning)
        wanted_form = self.output_schema.instruction if self.output_schema else ""
        for news in filter(None, [rewind_news, undo_news, agent.take_news(), wanted_form]):
            agent.tell(news)
        yield from agent.take_steering()
        yield from agent.attach(self.attachments)

    def deliver(self) -> Events:
        """The task's events, with waiting notices. The Result comes last, even if another thread ends the task."""
        take_notices = self.agent.control.take_notices
        try:
            while event := self.next_event():
                yield from take_notices()
                if not isinstance(event, Result):
                    yield event
        finally:
            with self.stepping:
                self.work.close()
        yield from take_notices()
        yield self.result

    def next_event(self) -> Event | None:
        with self.stepping:
            self.thread = threading.current_thread()
            return next(self.work, None)

    def end(self) -> bool:
        """End it if it has been abandoned or cancelled. Returns False if it is still at work."""
        thread, control = self.thread, self.agent.control
        is_elsewhere = thread is not None and thread.is_alive() and thread is not threading.current_thread()
        if is_elsewhere and control.in_task and not control.is_cancelled:
            return False

        if not self.stepping.acquire(timeout=CLOSING_SECONDS):  # a cancelled task still has its changes to record
            return False
        try:
            if inspect.getgeneratorstate(self.work) == inspect.GEN_RUNNING:  # one of its own tools is the caller
                return False
            self.work.close()
        finally:
            self.stepping.release()

        if self.thread is threading.current_thread():  # this thread has abandoned it, and wants no Result
            self.events.close()
        return True
