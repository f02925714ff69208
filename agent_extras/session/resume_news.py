"""What the model is told after a resume: which of its jobs are gone, and which of its files have changed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agent import text_of
from agent_extras.commands.registry import Jobs
from agent_extras.conversations import Resumed
from agent_extras.undo import some_of
from tools import Json, Workspace

JOB_STATUS = re.compile(r"(?m)^\[?Job (\d+) (is running|ended|was stopped|is gone)[^:\n]*: (.*?)\]?$")
GONE = "[That was an earlier run of gemloop, whose jobs ended with it unless the user kept them. Their IDs are void.]"
CHANGED = "[These files have changed since this conversation was left: {}. Read them again before you rely on them.]"
FILE_TOOLS = ("read_file", "write_file", "edit_file")


def news_of_resume(resumed: Resumed, history: list[Json], jobs: Jobs, workspace: Workspace) -> str:
    files = changed_files(history, resumed.changed_files, workspace, resumed.saved_ns)
    return "\n".join(filter(None, [gone_jobs(history, jobs), files]))


def gone_jobs(history: list[Json], jobs: Jobs) -> str:
    """Those that the model last heard of as running."""
    last_heard = {
        (int(id), title): state
        for step in history
        if step["type"] != "model_output"
        for id, state, title in JOB_STATUS.findall(text_of([step]))
    }
    known = {(job.id, job.title) for job in jobs.all}  # the conversation may have been left in this very session
    gone = [job for job, state in last_heard.items() if state == "is running" and job not in known]
    return "\n".join([*(f"[Job {id} is gone: {title}]" for id, title in gone), GONE]) if gone else ""


def changed_files(history: list[Json], others: Iterable[str], workspace: Workspace, since_ns: int) -> str:
    """Of the files that the model has read or written, and these others."""
    worked = {step["call_id"] for step in history if step["type"] == "function_result" and not step.get("is_error")}
    calls = [step for step in history if step["type"] == "function_call" and step["id"] in worked]
    paths = {str(call["arguments"].get("path")) for call in calls if call["name"] in FILE_TOOLS}

    changed = []
    for path in sorted({*paths, *others}):
        with suppress(OSError, ValueError):
            file = workspace.resolve(path)
            if not file.is_dir() and time_of_change(file) > since_ns:
                changed.append(path if file.exists() else f"{path} (gone)")
    return CHANGED.format(some_of(changed, 40)) if changed else ""


def time_of_change(file: Path) -> int:
    """For a file that is gone, that of its folder. The ctime also tells of one that was replaced by an older one."""
    status = next(filter(Path.exists, [file, *file.parents]), file).stat()
    return max(status.st_mtime_ns, status.st_ctime_ns)
