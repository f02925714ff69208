"""A person's yes to a workspace's .mcp.json, kept outside the workspace for as long as that file stays the same."""

import json
from contextlib import suppress
from pathlib import Path

from agent import UsageError
from agent_extras.files.text import digest
from agent_extras.folders import read_text, save_private, workspace_folder
from tools import Json

VERSION = 1


def trust_file(root: Path) -> Path:
    return workspace_folder("allowed", root) / "servers.json"


def trust_record(root: Path, offered: dict[str, Json]) -> Json:
    """It covers the entries that were shown too, since the file may have changed between the two readings."""
    content = read_text(root / ".mcp.json") + json.dumps(offered)
    return {"version": VERSION, "sha256": digest(content.encode(errors="replace"))}


def is_trusted(root: Path, record: Json) -> bool:
    with suppress(UsageError, ValueError):  # a missing or damaged file costs only a question
        return bool(json.loads(read_text(trust_file(root))) == record)
    return False


def trust(root: Path, record: Json) -> None:
    save_private(trust_file(root), json.dumps(record) + "\n")
