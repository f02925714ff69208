"""--attempts: an attempt that ends without passing the check is undone, and the task begins again.

It stays one task. Undo records each attempt in place of the one before, and the cost adds up.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from agent import Notice, UsageError, text_of
from agent_extras.commands.registry import stop_jobs
from agent_extras.events import STOPS, Events, Steer, abridge
from agent_extras.session.session_agent import SessionAgent
from agent_extras.undo import some_of
from agent_extras.undo.added_folders import WorkspaceUndo
from tools import Json, PlanItem

WORTH_ANOTHER = ("check_failed", "loop", "max_steps")  # after any other stop, a new start would not help


def make_attempts(agent: SessionAgent, task: str, attempt: Callable[[Events], Events]) -> Events:
    """`attempt` takes the model's work, and follows it with the check."""
    undo, most = agent.records.undo, agent.options.attempts
    history, plan, earlier_jobs = list(agent.history), list(agent.workspace.plan), len(agent.shared.jobs.all)
    messages = [task]  # for the next attempt, with what the person has said meanwhile and what has failed

    work = agent.run_loop(task)
    for number in range(1, most + 1):
        try:
            for event in attempt(work):
                messages += [event.text] if isinstance(event, Steer) else []
                yield event
        finally:
            if agent.options.check:
                agent.result.extra["attempts"] = number
        is_over = number == most or not agent.options.check or agent.records.accounts.is_spent
        if is_over or not undo or agent.result.stop not in WORTH_ANOTHER:
            return

        stop_jobs(agent.shared.jobs.all[earlier_jobs:])
        messages.append(report_on(agent, undo.changes_of_task().files))
        if obstacle := take_back(undo):
            yield Notice(f"There is no further attempt, as undo cannot take back this one: {obstacle}")
            return

        yield Notice(f"Attempt {number} of {most} did not pass, and is undone.")
        start_afresh(agent, history, plan)
        for text in messages:
            agent.tell(text)
        work = agent.carry_on()


def check_attempts(check: str | None, undo: WorkspaceUndo | None) -> None:
    if not check or not undo:
        raise UsageError(f"--attempts needs {'undo, which is switched off' if check else '--check'}.")
    try:
        undo.check()
    except UsageError as error:
        raise UsageError(f"--attempts relies on undo. {error}") from None


def report_on(agent: SessionAgent, files: list[str]) -> str:
    stop = agent.result.stop
    failure = abridge(text_of(agent.history[-1:]), 15) if stop == "check_failed" else f"It was {STOPS[stop][1]}."
    return (
        "[An earlier attempt at this task failed, and has been undone. Try another way. "
        f"It had changed: {some_of(files) or 'nothing'}. How it ended:]\n{failure}"
    )


def take_back(undo: WorkspaceUndo) -> str:
    """Returns what stands in the way, if anything."""
    from agent_extras.undo.recorder import head_of

    changes, scratch = undo.changes_of_task(), Path(tempfile.gettempdir()).resolve()
    has_scratch = not undo.root.is_relative_to(scratch)  # a script left in /tmp is no part of the work
    if outside := [path for path in changes.outside if not (has_scratch and Path(path).is_relative_to(scratch))]:
        return f"it changed {some_of(outside, 3)}."
    if changes.unknown:
        return f"{changes.unknown[0]}."
    for history in undo.histories():  # all of them first, so that no folder is undone alone
        for task in history.load([undo.task_id]):
            if task.lost_something():
                return "it destroyed something of which there is no copy."
            if task.head != head_of(history.root):
                return "HEAD has moved."

    for outcome in undo.history.undo_tasks([undo.task_id], agrees=lambda question: False):
        if outcome.status in ("declined", "failed"):
            return " ".join(outcome.lines())
        if outcome.skipped or outcome.kept:
            undo.warn("\n".join(outcome.lines()))
    undo.forget_recording()
    return ""


def start_afresh(agent: SessionAgent, history: list[Json], plan: list[PlanItem]) -> None:
    agent.conversation.set_state(list(history), plan)
    agent.conversation.save_all()
    agent.compactor.reset()
    agent.on_compacted()
    agent.step_limit = agent.result.stats.model_calls + agent.max_steps
    agent.records.accounts.receipt.failed_edits.clear()
