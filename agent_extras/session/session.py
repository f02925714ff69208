"""Every capability of gemloop, for any front end or program.

It prints nothing, sets no signal handler and changes no current folder, so several can run at once, on any thread.
A task's steps are in task.py, and those of a request and a call in session_agent.py.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tools
from agent import Event, Model, Notice, UsageError, text_of
from agent_extras.commands import LoggedJob
from agent_extras.commands.background import PatientJob
from agent_extras.commands.output import tidy
from agent_extras.commands.registry import stop_jobs
from agent_extras.conversations import Resumed, list_saved
from agent_extras.conversations.loading import CHARACTERS_PER_TOKEN
from agent_extras.conversations.provenance import SOME_GEMINI, Provenance
from agent_extras.events import Events
from agent_extras.mcp_servers import Servers, configured_servers, given_servers
from agent_extras.session import keeping, rewinding
from agent_extras.session.attachments import mentions_in
from agent_extras.session.attempts import check_attempts
from agent_extras.session.control import Attachment, Control
from agent_extras.session.front_end import Approve, FrontEnd
from agent_extras.session.output_schema import OutputSchema
from agent_extras.session.permissions import MODES, Mode
from agent_extras.session.resuming import CLASS, model_for, provider_of
from agent_extras.session.session_agent import CallRecord, SessionAgent
from agent_extras.session.setup import further_tools, make_model, make_options, make_records, make_shared
from agent_extras.session.task import RunningTask
from agent_extras.settings.options import Options
from agent_extras.settings.other_agents import newly_found
from agent_extras.skills import Prompt, describe_skills
from agent_extras.undo import FileDiff, Outcome, Recovery
from agent_extras.undo.added_folders import WorkspaceUndo
from tools import Image, Json, Request, Tool, Workspace

if TYPE_CHECKING:  # slow to import
    from agent_extras.doctor.findings import Diagnosis
    from agent_extras.review.committing import Commit, PendingCommit
    from agent_extras.review.hunks import Dropped, Hunk
    from agent_extras.sandbox import Preview
    from agent_extras.session.checking import CheckRun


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

        options = options or make_options(named_options)
        front_end = front_end or FrontEnd(approve, agrees)
        control = Control(Workspace(root), front_end.notify)
        records = make_records(options, control)
        shared = make_shared(options, front_end, control, records.undo)
        output_schema = None if options.output_schema is None else OutputSchema(options.output_schema)
        model = make_model(options, root, control.warn)

        self.adopt(SessionAgent(model, tools, options, shared, control, records, self.run), output_schema)
        if model is not options.model:  # the caller's own may still be in use
            self.exit_stack.callback(getattr(model, "close", lambda: None))
        self.equip()

        if resume is not None or (continue_ and list_saved(root, 1)):
            self.resume(str(resume or ""))

    def adopt(self, agent: SessionAgent, output_schema: OutputSchema | None = None) -> None:
        self.agent = agent
        self.options = agent.options
        self.control = agent.control
        self.conversation = agent.conversation
        self.undoer = agent.own_records.undo
        self.accounts = agent.own_records.accounts
        self.output_schema = output_schema

        self.shared = agent.shared
        self.front_end = agent.shared.front_end
        self.permissions = agent.shared.permissions

        self.task: RunningTask | None = None
        self.skill_prompt: Prompt | None = None  # until the next task
        self.children: list[Session] = []
        self.started = False
        self.closed = False
        self.exit_stack = ExitStack()
        self.exit_stack.callback(self.conversation.close)

    def equip(self) -> None:
        agent = self.agent
        agent.tools |= {tool.name: tool for tool in further_tools(agent)}
        if listing := describe_skills(self.shared.skills):
            agent.system += f"\n\n{listing}"

        if sandbox := self.shared.sandbox:
            from agent_extras.sandbox import INSTRUCTION

            agent.tools |= {name: sandbox.adapt(tool, agent.workspace.readable) for name, tool in agent.tools.items()}
            agent.workspace.launcher = sandbox.argv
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

        if options.frozen_tests and options.check:
            self.require_undo().check()
        if options.attempts > 1:
            check_attempts(options.check, self.undoer)

        if self.shared.sandbox:
            if not self.undoer:
                raise UsageError("The sandbox relies on undo, which is switched off.")
            self.undoer.check()
            self.shared.sandbox.start(self.exit_stack)

        if options.has("mcp_servers"):
            files = [Path(file).expanduser() for file in options.mcp_config]
            found = configured_servers(root, files, options.settings, self.warn, self.front_end.agrees_for_good)
            found |= given_servers(options.mcp_servers, self.warn)
            self.shared.servers = self.exit_stack.enter_context(Servers(found, options.mcp_timeout, root))
        for line in newly_found(root) if options.settings and options.has("settings") else []:
            self.warn(line)
        self.started = True

    def load_model(self) -> None:
        """Do the slow part of the first request early. Any error is left for that request to meet and report."""
        with suppress(Exception):
            getattr(self.agent.model, "load", lambda: None)()

    def close(self) -> None:
        """End its commands, servers and sandbox, and finish saving."""
        self.cancel()
        self.closed = True
        self.end_abandoned_task(must=False)

        for child in self.children.copy():
            child.close()
        try:
            self.agent.job_tools.leave(self.options.keep_jobs)
        finally:  # it says what it ends, which fails on a closed terminal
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

        self.control.begin_work()
        prompt, self.skill_prompt = self.skill_prompt, None
        if not prompt or prompt.text not in task:  # an extra may have declined it
            prompt = Prompt("")

        workspace = self.agent.workspace
        files = [path for path in mentions_in(prompt.text, workspace) if os.path.exists(workspace.resolve(path))]
        attachments = as_list(attach) + [path for path in files if path not in as_list(attach)]
        self.task = RunningTask(self.agent, task, attachments, prompt.snippets, self.output_schema, self.start)
        return self.task.events

    def use_skill(self, name: str, words: str = "") -> str:
        """The task that a skill or custom command stands for. Its files and shell snippets join it when it is run."""
        if name not in self.shared.skills:
            raise UsageError(f"There is no skill or command {name}.")
        self.skill_prompt = self.shared.skills[name].prompt(words)
        return self.skill_prompt.text

    def end_abandoned_task(self, must: bool = True) -> None:
        """End a task that is cancelled, or whose events are no longer taken. One at work raises RuntimeError."""
        if self.task and not self.task.end() and must:
            raise RuntimeError("A task is running in this session. Use steer(), cancel() or child().")

    def warn(self, text: str) -> None:
        self.control.warn(text)

    # From any thread, during a task

    def steer(self, text: str, attach: Sequence[Attachment] = ()) -> None:
        """The message joins the next request. Changing calls of the current reply that have not begun are not run."""
        if not text.strip():
            raise ValueError("The message is empty.")
        self.control.steering.append((text, as_list(attach)))

    @property
    def waiting(self) -> list[str]:
        """The messages that have not yet joined a request."""
        return self.control.waiting

    def take_waiting(self) -> list[str]:
        """Take them back, as after a task that was stopped before they were sent."""
        steering = self.control.steering
        return [steering.popleft()[0] for _ in range(len(steering))]

    def cancel(self) -> None:
        """Stop the task within a second, and its sub-agents too. The conversation is kept."""
        self.control.cancel()

    def add_dir(self, folder: str | Path) -> Path:
        """Make a folder part of the workspace. A relative path counts from the root. Returns its real path."""
        return self.permissions.folders.add(folder)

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
        return self.agent.compactor.tokens or len(text_of(self.agent.history)) // CHARACTERS_PER_TOKEN

    @property
    def cost(self) -> float | None:
        """Of the whole conversation, in USD."""
        return self.accounts.conversation_cost

    # Commands that are not the model's

    def get_ready(self) -> None:
        self.start()
        self.control.begin_work()

    def run_approved_command(self, command: str, timeout: float = 120) -> str:
        """As part of the task, unasked: the sandbox confines it, and undo records it. Returns a Failure if it fails."""
        self.get_ready()
        return self.agent.run_approved_command(command, timeout)

    def run_own_command(self, command: str, attend: Callable[[str, Workspace], LoggedJob] | None = None) -> str:
        """The person's own `!command`. Undo does not record it, and the model is shown its output.

        `attend` starts it on a terminal, and returns when it is over.
        """
        self.get_ready()
        if not self.agent.history:
            self.conversation.record_model(self.agent.model.name, provider_of(self.agent.model))
        try:
            workspace = self.agent.workspace
            run = attend(command, workspace) if attend else PatientJob(command, workspace, None, math.inf)
            report = self.agent.job_tools.finish(command, run, 3600, workspace.confined)
        except tools.Interrupted as interrupt:
            report = interrupt.report

        self.agent.job_tools.take_reported()  # by no call of the model's
        report = tools.limit_result(report)
        self.agent.tell(f"[The user ran `{command}`:]\n{report}")
        self.conversation.save_all()
        return report

    def set_check(self, command: str | None) -> None:
        """For the tasks that follow. None ends it."""
        checked = replace(self.options, check=command)
        if checked.frozen_tests and command:
            self.require_undo().check()
        self.options.check = command

    def check(self) -> CheckRun:
        """Run the check now."""
        from agent_extras.session.checking import run_now

        self.end_abandoned_task()
        self.get_ready()
        return run_now(self.agent)

    def preview(self, request: Request) -> Preview:
        """Preview a request's command on a throw-away overlay. Raises CannotPreview, having run nothing."""
        from agent_extras.sandbox import run_preview

        self.get_ready()
        workspace = self.agent.workspace
        return run_preview(request.command, workspace.root, workspace.cancelled, added=self.control.added_folders)

    def doctor(self) -> list[Diagnosis]:
        """The lines of --doctor about this machine and workspace. Nothing is sent."""
        from agent_extras.doctor.machine import check_machine

        found = check_machine(self.agent.workspace.root, self.options)
        return [diagnosis.without_secrets(self.shared.redact) for diagnosis in found]

    # Jobs

    def jobs(self) -> list[Json]:
        """All of this session and its sub-agents, as the result has them."""
        return [job.to_json() for job in self.shared.jobs.all]

    def job_output(self, id: int) -> str:
        """Of a long output, the first and last MB. Raises ToolError if there is no such job."""
        return tidy(self.shared.jobs.find(id).run.text())

    def stop_job(self, id: int) -> Json:
        job = self.shared.jobs.find(id)
        stop_jobs([job])
        return job.to_json()

    # Going back

    def undo(self, *paths: str | Path) -> Outcome:
        """Take back the last task's changes, or just those to these paths."""
        self.end_abandoned_task()
        return self.require_undo().undo(*paths, agrees=self.front_end.agrees)

    def undo_own(self, *paths: str | Path) -> Outcome:
        """As a typed /undo does: ask before taking back another session's task, and offer this one's own."""
        self.end_abandoned_task()
        earlier_ids = rewinding.undo_ids(self.conversation.tasks())
        return self.require_undo().undo_own(*paths, earlier_ids=earlier_ids, agrees=self.front_end.agrees)

    def recover(self, *paths: str | Path) -> Recovery:
        """List what undo has taken away, or bring back the latest version of these paths."""
        self.end_abandoned_task()
        return self.require_undo().recover(*paths)

    def redo(self) -> Outcome | rewinding.Rewind:
        """Reverse the last undo or rewind."""
        self.end_abandoned_task()
        rewound = rewinding.rewind_to_reverse(self.conversation, self.undoer)
        if not rewound:
            return self.require_undo().redo(agrees=self.front_end.agrees)
        return self.after_rewind(rewinding.unrewind(self.conversation, self.undoer, rewound, self.front_end.agrees))

    def rewind(self, n: int = 1, keep_files: bool = False) -> rewinding.Rewind:
        """Take back the last n tasks, in the conversation and, unless they are to be kept, in the files."""
        self.end_abandoned_task()
        undo = None if keep_files else self.undoer
        return self.after_rewind(rewinding.rewind(self.conversation, undo, n, self.front_end.agrees))

    def after_rewind(self, done: rewinding.Rewind) -> rewinding.Rewind:
        if done.tasks:
            self.agent.forget_context()
        return done

    def diff(self, *paths: str | Path, whole_conversation: bool = False) -> list[FileDiff]:
        undo, task_ids = self.require_undo(), rewinding.undo_ids(self.conversation.tasks())
        return undo.diff(paths, task_ids) if whole_conversation else undo.diff_own(paths, task_ids)

    def require_undo(self) -> WorkspaceUndo:
        if not self.undoer:
            raise UsageError("Undo is switched off.")
        return self.undoer

    # Keeping only what the person chooses

    def review(self) -> list[Hunk]:
        """The last task's changes, as `diff` has them, in the pieces that `drop` takes."""
        from agent_extras.review.hunks import hunks_of_last_task

        return list(hunks_of_last_task(self.require_undo(), rewinding.undo_ids(self.conversation.tasks())))

    def drop(self, hunks: Iterable[Hunk]) -> Dropped:
        """Take these hunks out of the files, and tell the model."""
        from agent_extras.review.hunks import drop

        self.end_abandoned_task()
        dropped = drop(self.require_undo(), hunks, self.front_end.agrees)
        if dropped.hunks:
            keeping.tell_of_dropped(self.agent, dropped.hunks)
        return dropped

    def draft_commit(self) -> Commit:
        """What `commit` would take, with a message by the model."""
        pending = self.pending_commit()
        return pending.describe(keeping.draft_message(self.agent, pending) if pending.entries else "")

    def commit(self, message: str) -> Commit:
        """Commit what this conversation has changed, and none of the person's lines. Raises UsageError if it cannot."""
        pending = self.pending_commit()
        return pending.make(message) if pending.entries else pending.describe()

    def pending_commit(self) -> PendingCommit:
        from agent_extras.review.committing import PendingCommit, recorded_changes

        if self.options.read_only:
            raise UsageError("This session is read-only (--read-only).")
        self.end_abandoned_task()
        self.control.begin_work()
        undo, task_ids = self.require_undo(), rewinding.undo_ids(self.conversation.tasks())
        if undo.history.may_have_forgotten(task_ids):
            self.warn("Undo no longer has this conversation's oldest tasks, so their changes are left out.")
        return PendingCommit(undo.root, recorded_changes(undo, task_ids))

    # The conversation

    def resume(self, choice: str = "", may_move: bool = True) -> Resumed:
        """Take up a saved conversation: by its ID, by its number in the list, or else the latest.

        It moves to another provider only if the options name that, and the session has not yet started.
        """
        self.end_abandoned_task()
        resumed = self.conversation.resume(choice, lambda held: self.choose_model(held, may_move and not self.started))
        self.agent.forget_context()
        self.agent.resumed = resumed
        self.agent.compactor.tokens = resumed.context_tokens
        self.accounts.start_over(resumed.cost_usd)
        return resumed

    def choose_model(self, held: Provenance | None, may_move: bool) -> None:
        agent, options = self.agent, self.options

        def make(own: Options) -> Model:
            model = make_model(own, agent.workspace.root, self.warn)
            self.exit_stack.callback(getattr(model, "close", lambda: None))
            return model

        # An extra's own kind of model is put in place only after this, so the first request looks for it.
        is_early = not self.started and not options.names("model") and not options.names("base_url")
        awaited = held if held and held.provider.startswith(CLASS) and is_early else None
        if held and not awaited:
            before = (agent.model.name, provider_of(agent.model))
            agent.model = model_for(held, agent.model, options, may_move, None if self.started else make)
            name, provider = agent.model.name, provider_of(agent.model)
            if (name, provider) != before or held.provider not in (provider, SOME_GEMINI):
                self.warn(f"The conversation goes on with {name} on {provider}.")
        agent.awaited_provider = awaited

    def compact(self, words: str = "") -> list[Event]:
        """Summarise the older part of the conversation now. `words` say what to keep. The summary is the last event."""
        self.end_abandoned_task()
        self.control.begin_work()
        compactor = self.agent.compactor
        events = list(compactor.compact(words))
        self.conversation.save_all()
        return [*events, Notice(compactor.summary)] if compactor.summary else events

    # Sub-agents

    def child(self) -> Session:
        """A sub-agent with an empty history, and the same tools, confinement, approvals, undo and budget."""
        self.start()
        child = ChildSession(self.agent)
        self.children.append(child)
        self.control.children.append(child.control)
        child.exit_stack.callback(self.children.remove, child)
        child.exit_stack.callback(self.control.children.remove, child.control)
        return child


class ChildSession(Session):
    def __init__(self, parent: SessionAgent) -> None:
        workspace = Workspace(parent.workspace.root)
        workspace.launcher = parent.workspace.launcher
        workspace.confined = parent.workspace.confined
        workspace.readable = parent.workspace.readable

        options = replace(parent.options, no_save=True, check=None)
        control = Control(workspace, parent.control.notify, parent.control)
        records = make_records(options, control)
        tools = parent.tools.values()
        self.adopt(SessionAgent(parent.model, tools, options, parent.shared, control, records, self.run, parent))
        self.agent.system = parent.system
        self.started = True


def as_list(attach: Attachment | Sequence[Attachment]) -> list[Attachment]:
    return [attach] if isinstance(attach, str | Path | Image) else list(attach)
