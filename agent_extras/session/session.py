"""Every capability of gemloop, for any front end or program.

It prints nothing, sets no signal handler and changes no current folder, so several can run at once, on any thread.
A task's steps are in task.py, and those of a request and a call in session_agent.py.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import tools
from agent import Event, Notice, ToolCall, Usage, UsageError, text_of
from agent_extras.commands import is_running
from agent_extras.conversations import Conversation, Resumed, list_saved
from agent_extras.conversations.loading import CHARACTERS_PER_TOKEN
from agent_extras.mcp_servers import Servers, configured_servers, given_servers
from agent_extras.permissions import MODES, Mode, Permissions
from agent_extras.session import rewinding
from agent_extras.session.accounts import Accounts
from agent_extras.session.compaction import Compactor
from agent_extras.session.events import Events
from agent_extras.session.front_end import Approve, FrontEnd
from agent_extras.session.options import Options
from agent_extras.session.session_agent import CallRecord, SessionAgent
from agent_extras.session.setup import further_tools, make_model
from agent_extras.session.task import Task
from agent_extras.settings.keys import Redactor
from agent_extras.skills import Skill, describe_skills, find_skills
from agent_extras.undo import FileDiff, Outcome, Undo
from tools import Image, Request, Tool

if TYPE_CHECKING:
    from agent_extras.sandbox import Preview, Sandbox
    from agent_extras.session.output_schema import OutputSchema

Attachment = str | Path | Image


class Session:
    """`approve` answers for calls, as an Agent's does. `agrees` answers any other question; without it, that is no.

    The other keywords are the fields of Options.
    """

    def __init__(
        self,
        workspace: str | Path = ".",
        approve: Approve | None = None,
        *,
        agrees: Callable[[str], bool] | None = None,
        tools: Iterable[Callable[..., Any] | Tool] = tools.TOOLS,
        resume: str | None = None,
        continue_: bool = False,
        front_end: FrontEnd | None = None,
        options: Options | None = None,
        **named_options: Any,
    ) -> None:
        root = Path(workspace).expanduser().resolve()
        if not root.is_dir():
            raise UsageError(f"The workspace {root} is not a folder.")

        self.options = options = options or make_options(named_options)
        self.front_end = front_end or FrontEnd(approve, agrees)
        self.parent: Session | None = None
        self.task: Task | None = None
        self.notices: deque[Notice] = deque()  # that wait for their turn among the events
        self.redact = Redactor(root, saved=options.settings and options.has("keys"))
        self.accounts = Accounts(options)
        self.undoer = Undo(root, self.warn) if options.has("undo") else None
        self.sandbox = make_sandbox(root) if options.sandbox else None
        self.output_schema = None if options.output_schema is None else make_schema(options.output_schema)

        self.make_agent(make_model(options, root, self.warn), tools, root)
        self.permissions = Permissions(
            options, self.agent.workspace, self.front_end, self.undoer, self.sandbox, self.warn
        )
        self.agent.approve = self.permissions.decide
        self.equip()

        if resume is not None or (continue_ and list_saved(root, 1)):
            self.resume(str(resume or ""))

    @classmethod
    def from_args(cls, args: Any, front_end: FrontEnd) -> Self:
        """For the command line, whose parsed flags are Options."""
        return cls(options=args, front_end=front_end)

    def make_agent(self, model: Any, tools: Iterable[Callable[..., Any] | Tool], root: Path) -> None:
        """All that a sub-agent does not share with its parent."""
        self.agent = SessionAgent(self, model=model, tools=tools, max_steps=self.options.max_steps, workspace=root)
        self.agent.go_on = lambda why: self.front_end.agrees(f"{why} Go on?")
        self.agent.workspace.on_output = self.front_end.show_output

        saves = self.options.has("conversations") and not self.options.no_save
        self.conversation = Conversation(self.agent, self.redact, self.warn, saves)
        self.compactor = Compactor(self.agent, self.options.compact_at, self.agent.on_compacted)

        self.steering: deque[tuple[str, Sequence[Attachment]]] = deque()
        self.children: list[Session] = []
        self.started = False
        self.closed = False
        self.exit_stack = ExitStack()
        self.exit_stack.callback(self.conversation.close)

    def equip(self) -> None:
        agent, options = self.agent, self.options
        agent.tools |= {tool.name: tool for tool in further_tools(self)}
        self.servers = Servers({}, options.mcp_timeout, agent.workspace.root)

        self.skills: dict[str, Skill] = {}
        if options.has("skills"):
            self.skills = find_skills(agent.workspace, self.warn, own=options.settings)
        if listing := describe_skills(self.skills):
            agent.system += f"\n\n{listing}"

        if self.sandbox:
            from agent_extras.sandbox import INSTRUCTION

            agent.workspace.launcher = self.sandbox.argv
            agent.workspace.confined = True
            agent.system += INSTRUCTION

    # Starting and ending

    def start(self) -> None:
        """Start the sandbox and the MCP servers. `with` and the first task call this. Raises UsageError."""
        if self.closed:
            raise RuntimeError("This session is closed.")
        if self.started:
            return

        root, options = self.agent.workspace.root, self.options
        self.accounts.check_budget(self.agent.model)

        if self.sandbox:
            if not self.undoer:
                raise UsageError("The sandbox relies on undo, which is switched off.")
            self.undoer.check()
            self.sandbox.start(self.exit_stack)

        if options.has("mcp_servers"):
            files = [Path(file).expanduser() for file in options.mcp_config]
            found = configured_servers(root, files, options.settings, self.warn, self.front_end.agrees)
            found |= given_servers(options.mcp_servers, self.warn)
            self.servers = self.exit_stack.enter_context(Servers(found, options.mcp_timeout, root))
        self.started = True

    def load_model(self) -> None:
        """Do the slow part of the first request early. Any error is left for that request to meet and report."""
        with suppress(Exception):
            getattr(self.agent.model, "load", lambda: None)()

    def close(self) -> None:
        """End its commands, servers and sandbox, and finish saving."""
        self.cancel()
        self.closed = True
        if self.task:
            self.task.wait()
        self.end_abandoned_task(must=False)

        for child in self.children.copy():
            child.close()
        if self.parent and self in self.parent.children:
            self.parent.children.remove(self)
        self.agent.workspace.close()
        self.exit_stack.close()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # A task

    def run(self, task: str, attach: Sequence[Attachment] = ()) -> Events:
        """Do a task, as a lazy stream of events that ends in its one Result, receipt included."""
        return self.recorded(self.work(task, attach))

    def recorded(self, events: Events) -> Events:
        with closing(events):
            for event in events:
                self.record(event)
                yield event

    def record(self, event: Event) -> None:
        """Keep an event for replay. A front end that calls `work` in place of `run` does this for what it shows."""
        self.conversation.record(event)

    def work(self, task: str, attach: Sequence[Attachment] = ()) -> Events:
        if not task.strip():
            raise ValueError("The task is empty.")
        self.end_abandoned_task()

        self.agent.workspace.cancelled.clear()
        if self.parent and self.parent.in_task and self.parent.agent.workspace.cancelled.is_set():
            self.cancel()
        self.task = Task(self, task, as_list(attach))
        return self.task.events

    @property
    def in_task(self) -> bool:
        return bool(self.task and self.task.thread)

    def end_abandoned_task(self, must: bool = True) -> None:
        """Close a task whose events are no longer taken. One at work raises RuntimeError, if it must end."""
        if self.task and not self.task.is_at_work():
            self.task.events.close()
        elif self.task and must:
            raise RuntimeError("A task is running in this session. Use steer(), cancel() or child().")

    def pay_for(self, event: Event) -> None:
        if isinstance(event, Usage):
            self.accounts.pay(event, self.agent.model)
            ancestor = self.parent
            while ancestor and ancestor.in_task:
                ancestor.agent.result.stats.count(event)
                ancestor = ancestor.parent

    def write_receipt(self) -> None:
        """A sub-agent's is that of the whole task so far."""
        if self.options.has("receipt") or self.undoer:
            changes = self.undoer.changes_of_task(self.top.has_running_command()) if self.undoer else None
            self.agent.result.extra |= self.accounts.receipt.fields(changes)

    def has_running_command(self) -> bool:
        has_own = any(map(is_running, self.agent.workspace.processes))
        return has_own or any(child.has_running_command() for child in self.children.copy())

    def warn(self, text: str) -> None:
        notice = Notice(text)
        if not self.front_end.notify(notice):
            (self.top if self.top.in_task else self).notices.append(notice)

    def take_notices(self) -> Events:
        while self.notices:
            yield self.notices.popleft()

    # From any thread, during a task

    def steer(self, text: str, attach: Sequence[Attachment] = ()) -> None:
        """The message joins the next request. Changing calls of the current reply that have not begun are not run."""
        if not text.strip():
            raise ValueError("The message is empty.")
        self.steering.append((text, as_list(attach)))

    @property
    def waiting(self) -> list[str]:
        """The messages that have not yet joined a request."""
        return [text for text, _ in self.steering.copy()]

    def take_waiting(self) -> list[str]:
        """Take them back, as after a task that was stopped before they were sent."""
        return [self.steering.popleft()[0] for _ in range(len(self.steering))]

    def cancel(self) -> None:
        """Stop the task within a second, and its sub-agents too. The conversation is kept."""
        self.agent.workspace.cancelled.set()
        for child in self.children.copy():
            child.cancel()

    # What a front end shows

    @property
    def mode(self) -> Mode:
        return self.permissions.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in MODES:
            raise UsageError(f"The mode must be one of {', '.join(MODES)}.")
        self.permissions.mode = mode

    @property
    def calls(self) -> list[CallRecord]:
        """Of the current task. When a ToolResult is yielded, the last of these is its call."""
        return self.agent.calls

    @property
    def context_tokens(self) -> int:
        """As the API counted the last request, or an estimate if the history has been replaced since."""
        return self.compactor.tokens or len(text_of(self.agent.history)) // CHARACTERS_PER_TOKEN

    @property
    def cost(self) -> float | None:
        """Of the whole conversation, in USD."""
        return self.accounts.conversation_cost

    # Commands that are not the model's

    def get_ready(self) -> None:
        self.start()
        if not self.in_task:  # the cancelling of an earlier task does not concern this
            self.agent.workspace.cancelled.clear()

    def run_approved_command(self, command: str, timeout: float = 120) -> str:
        """As part of the task, unasked: the sandbox confines it, and undo records it. Returns a Failure if it fails."""
        self.get_ready()
        call = ToolCall("approved", "run_command", {"command": command, "timeout": timeout})
        report = self.agent.execute(call, Request("command", "Run a command", command, command=command))
        self.accounts.receipt.add_command(command, getattr(report, "exit_code", 0), by_model=False)
        return cast(str, report)

    def run_own_command(self, command: str) -> str:
        """The person's own `!command`. Undo does not record it, and the model is shown its output."""
        self.get_ready()
        try:
            report = tools.run_command(command, timeout=3600, workspace=self.agent.workspace)
        except tools.Interrupted as interrupt:
            report = interrupt.report

        report = tools.limit_result(report)
        self.agent.tell(f"[The user ran `{command}`:]\n{report}")
        self.conversation.save_all()
        return report

    def preview(self, request: Request) -> Preview:
        """Preview a request's command on a throw-away overlay. Raises CannotPreview, having run nothing."""
        from agent_extras.sandbox import run_preview

        self.get_ready()
        return run_preview(request.command, self.agent.workspace.root, self.agent.workspace.cancelled)

    # Going back

    def undo(self, *paths: str | Path) -> Outcome:
        """Take back the last task's changes, or just those to these paths."""
        self.end_abandoned_task()
        return self.require_undo().undo(*paths, agrees=self.front_end.agrees)

    def redo(self) -> Outcome | rewinding.Rewind:
        """Reverse the last undo or rewind."""
        self.end_abandoned_task()
        return rewinding.redo(self)

    def rewind(self, n: int = 1, keep_files: bool = False) -> rewinding.Rewind:
        """Take back the last n tasks, in the conversation and, unless they are to be kept, in the files."""
        self.end_abandoned_task()
        return rewinding.rewind(self, n, keep_files)

    def diff(self, *paths: str | Path, whole_conversation: bool = False) -> list[FileDiff]:
        task_ids = rewinding.undo_ids(self.conversation.tasks()) if whole_conversation else None
        return self.require_undo().diff(paths, task_ids)

    def require_undo(self) -> Undo:
        if not self.undoer:
            raise UsageError("Undo is switched off.")
        return self.undoer

    # The conversation

    def resume(self, choice: str = "") -> Resumed:
        """Take up a saved conversation: by its ID, by its number in the list, or else the latest."""
        self.end_abandoned_task()
        resumed = self.conversation.resume(choice)
        self.agent.forget_context()
        self.compactor.tokens = resumed.context_tokens
        self.accounts.start_over(resumed.cost_usd)
        return resumed

    def compact(self) -> list[Event]:
        """Summarise the older part of the conversation now."""
        self.end_abandoned_task()
        self.agent.workspace.cancelled.clear()
        events = list(self.compactor.compact())
        self.conversation.save_all()
        return events

    # Sub-agents

    def child(self) -> Session:
        """A sub-agent with an empty history, and the same tools, confinement, approvals, undo and budget."""
        self.start()
        parent, child = self.agent, object.__new__(type(self))
        vars(child).update(vars(self))

        child.parent = self
        child.task = None
        child.options = replace(self.options, no_save=True, check=None)
        child.output_schema = None
        child.notices = deque()
        child.make_agent(parent.model, parent.tools.values(), parent.workspace.root)
        child.started = True

        child.agent.system = parent.system
        child.agent.approve = parent.approve_midway
        for name in ("launcher", "confined", "readable"):
            setattr(child.agent.workspace, name, getattr(parent.workspace, name))

        if self.sandbox:  # the parent's launcher is another while it runs a command outside
            child.agent.workspace.launcher = self.sandbox.argv

        self.children.append(child)
        return child

    @property
    def top(self) -> Session:
        return self.parent.top if self.parent else self


def as_list(attach: Attachment | Sequence[Attachment]) -> list[Attachment]:
    return [attach] if isinstance(attach, str | Path | Image) else list(attach)


def make_options(given: dict[str, Any]) -> Options:
    if not given.get("settings"):
        return Options(**given)

    from agent_extras.cli.flags import saved_options

    return Options(**saved_options(given.get("base_url")) | given)


def make_sandbox(root: Path) -> Sandbox:
    from agent_extras.sandbox import Sandbox

    return Sandbox(root)


def make_schema(source: Any) -> OutputSchema:
    from agent_extras.session.output_schema import OutputSchema

    return OutputSchema(source)
