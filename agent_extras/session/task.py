"""One task of a Session, from its start to its receipt.

steps -> begin, the agent's loop (session_agent.py), finish (finishing.py), the receipt
"""

from __future__ import annotations

import inspect
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from agent import Notice, Result, explain
from agent_extras.cancelling import POLL_SECONDS
from agent_extras.session import rewinding
from agent_extras.session.events import Events
from agent_extras.session.finishing import finish

if TYPE_CHECKING:
    from agent_extras.session.session import Attachment, Session

CLOSING_SECONDS = 10


class Task:
    """Nothing happens until `events` is iterated, and then on the thread that does so."""

    def __init__(self, session: Session, text: str, attachments: Sequence[Attachment]) -> None:
        self.session = session
        self.text = text
        self.attachments = attachments
        self.thread: threading.Thread | None = None  # for as long as it lasts
        self.events = self.with_notices(self.steps())

    def steps(self) -> Events:
        session, agent = self.session, self.session.agent
        session.start()
        agent.result = Result()
        self.thread = threading.current_thread()
        try:
            yield from self.begin()
            yield from agent.run_loop(self.text)
            yield from finish(session)
            while session.waiting and agent.result.stop == "done":  # it came during the check
                yield from agent.carry_on()
                yield from finish(session)
        except KeyboardInterrupt:
            agent.result.stop = "cancelled"
        except Exception as error:
            agent.result.stop = "error"
            yield Notice(explain(error))
        finally:
            self.thread = None
            session.write_receipt()
            session.conversation.save_all()

    def begin(self) -> Events:
        session, agent, undoer = self.session, self.session.agent, self.session.undoer
        session.redact.add(agent.model.key)

        undo_id = None
        if not (session.parent and session.parent.in_task):  # else its changes and cost belong to the parent's task
            undo_id = undoer.begin_task(session.redact(self.text)) if undoer else None
            session.accounts.begin_task(agent.model)

        rewind_news = rewinding.news_of_rewinds(session)
        session.conversation.begin_task(self.text, undo_id, agent.model.name)
        session.compactor.begin_task()
        agent.calls.clear()

        yield from map(Notice, session.servers.update_tools(agent.tools, agent.workspace.cancelled))

        undo_news = undoer.take_news() if undoer and agent.history and not session.parent else ""
        wanted_form = session.output_schema.instruction if session.output_schema else ""
        for news in filter(None, [rewind_news, undo_news, wanted_form]):
            agent.tell(news)
        yield from agent.take_steering()
        yield from agent.attach(self.attachments)

    def with_notices(self, events: Events) -> Events:
        """Notices take their place among the events, and the Result is held back until it is final."""
        with closing(events):
            for event in events:
                yield from self.session.take_notices()
                if not isinstance(event, Result):
                    yield event
        yield from self.session.take_notices()
        yield self.session.agent.result

    def is_at_work(self) -> bool:
        """If it is not, it is over or has been abandoned, and its events can be closed."""
        if inspect.getgeneratorstate(self.events) == inspect.GEN_RUNNING:
            return True

        # It may only be pausing between two events, while its own thread looks at the first.
        thread = self.thread
        is_elsewhere = thread is not None and thread.is_alive() and thread is not threading.current_thread()
        return is_elsewhere and not self.session.agent.workspace.cancelled.is_set()

    def wait(self) -> None:
        """A cancelled task on another thread still has its changes to record."""
        deadline = time.monotonic() + CLOSING_SECONDS
        while self.thread is not threading.current_thread() and self.is_at_work() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
