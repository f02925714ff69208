"""Saved conversations, as an editor lists and names them. They are the same ones that --resume takes up."""

import datetime
from contextlib import suppress
from pathlib import Path

from acp import RequestError, schema

from agent import UsageError
from agent_extras.conversations.journal import read_records
from agent_extras.conversations.listing import find_saved, last_used, one_line, saved_files, shorten, summarise
from agent_extras.folders import state_folder

PAGE = 50
TITLE_COLUMNS = 80


def find_exactly(root: Path, conversation_id: str) -> Path | None:
    """A person may give a number or part of an ID, but an editor must get no other than the one that it names."""
    with suppress(UsageError):
        file = find_saved(root.resolve(), conversation_id)
        return file if file.stem == conversation_id else None
    return None


def list_page(root: Path | None, cursor: str | None) -> schema.ListSessionsResponse:
    """Of one workspace, or of all. The one that was last used comes first."""
    if cursor and not cursor.isdecimal():
        raise RequestError(RequestError.invalid_params().code, f"{cursor!r} is not a cursor of this list.")
    start = int(cursor or 0)

    if root:
        files = saved_files(root.resolve())
    else:
        files = sorted(state_folder().glob("conversations/*/*.jsonl"), key=last_used, reverse=True)

    page = [describe(file, str(cwd)) for file in files[start : start + PAGE] if (cwd := root or workspace_of(file))]
    more = len(files) > start + PAGE
    return schema.ListSessionsResponse(sessions=page, next_cursor=str(start + PAGE) if more else None)


def describe(file: Path, cwd: str) -> schema.SessionInfo:
    summary = summarise(file)
    moment = datetime.datetime.fromtimestamp(summary.last_used, datetime.UTC)
    title = title_of(summary.first_task)
    return schema.SessionInfo(session_id=summary.id, cwd=cwd, title=title, updated_at=moment.isoformat())


def workspace_of(file: Path) -> str | None:
    """Where it was last used. None if the file cannot be read."""
    with suppress(OSError, UsageError):
        headers = list(read_records(file, lambda warning: None, lambda line: '"conversation"' in line[:30]))
        return headers[-1].get("workspace") if headers else None
    return None


def title_of(task: str) -> str:
    return shorten(one_line(task), TITLE_COLUMNS)
