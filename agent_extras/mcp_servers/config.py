"""Which servers to start. People copy these files from other programs' manuals, so their forms are read too."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from agent import UsageError
from agent_extras.folders import pasting_hint, read_text, settings_folder
from agent_extras.mcp_servers.entries import is_entry, is_switched_off, read_entry
from agent_extras.mcp_servers.trust import is_trusted, trust, trust_record
from agent_extras.mcp_servers.variables import fill_variables
from agent_extras.optional import require
from tools import Json

Warn = Callable[[str], object]
# Given a question, its title and its detail. It returns True, False, or "remember" for a yes that is to last.
Agrees = Callable[[str, str, str], bool | Literal["remember"]]

WRAPPERS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp")
EXAMPLE = '{"mcpServers": {"name": {"command": "...", "args": []}}}'


def configured_servers(root: Path, files: list[Path], own: bool, warn: Warn, agrees: Agrees) -> dict[str, Json]:
    """The servers of the user's mcp.json (if `own`), of `files`, and, after a yes, of the workspace's .mcp.json."""
    files = [Path(os.path.expanduser(file)) for file in files]
    for file in files:
        if not os.path.exists(file):
            raise UsageError(f"There is no file {file}, which --mcp-config names.")

    own_file = settings_folder() / "mcp.json"
    if own and os.path.exists(own_file):
        files.insert(0, own_file)

    entries: dict[str, Json] = {}
    for file in files:
        entries |= read_servers(file, warn)
    if entries:
        require("mcp", "MCP")

    local_file = root / ".mcp.json"
    if os.path.exists(local_file) and not any(map(local_file.samefile, files)):
        offered = {name: entry for name, entry in read_servers(local_file, warn).items() if name not in entries}
        if offered and may_start(root, offered, own, warn, agrees):
            entries |= offered

    return prepare(entries, warn, lambda entry: fill_variables(entry, root))


def given_servers(entries: dict[str, Json], warn: Warn) -> dict[str, Json]:
    """A program's entries. They are read as a file's are, but a $ in them is only a $."""
    return prepare({name: entry for name, entry in entries.items() if not is_switched_off(entry)}, warn, lambda _: [])


def prepare(entries: dict[str, Json], warn: Warn, fill: Callable[[Json], list[str]]) -> dict[str, Json]:
    servers = {}
    for name, written in entries.items():
        try:
            entry, remarks = read_entry(written)
            remarks += fill(entry)
            servers[name] = entry
        except UsageError as error:
            remarks = [f"not started. {error}"]
        for remark in remarks:
            warn(f"MCP server {name}: {remark}")
    return servers


def may_start(root: Path, offered: dict[str, Json], own: bool, warn: Warn, agrees: Agrees) -> bool:
    """Anyone may have written a workspace's file, and it names programs to run. Only a person can say yes to that."""
    try:
        require("mcp", "MCP")
    except UsageError as error:
        warn(f"The servers of .mcp.json are not started. {error}")
        return False

    record = trust_record(root, offered)
    if own and is_trusted(root, record):
        return True

    detail = json.dumps(offered, indent=2, ensure_ascii=False)
    answer = agrees("Start them?", "This workspace's .mcp.json names MCP servers", detail)
    if answer == "remember":
        try:
            trust(root, record)
        except OSError as error:
            warn(f"The yes to .mcp.json cannot be remembered: {error.strerror}.")
    if not answer:
        warn("The servers of .mcp.json are not started. They need a person's yes, or --mcp-config .mcp.json.")
    return bool(answer)


def read_servers(file: Path, warn: Warn) -> dict[str, Json]:
    """A file's entries as they are written, less those that are switched off. A bad file has none."""
    try:
        content = read_json(file)
    except UsageError as error:
        warn(f"{error} Its MCP servers are not started.")
        return {}

    entries = unwrap(content)
    if is_entry(entries):
        entries = {file.stem.lstrip("."): entries}
    if not isinstance(entries, dict):
        warn(f"{file}: expected {EXAMPLE}. Its MCP servers are not started.")
        return {}

    servers = {}
    for name, entry in entries.items():
        if not isinstance(entry, dict):
            warn(f'{file}: "{name}" is not a server. Expected {EXAMPLE}.')
        elif not is_switched_off(entry):
            servers[name] = entry
    return servers


def unwrap(content: object) -> object:
    """The table of servers, under whichever names it lies. VS Code's settings use two: "mcp", then "servers"."""
    if isinstance(content, list) and content and all(is_entry(entry) and "name" in entry for entry in content):
        return {str(entry["name"]): entry for entry in content}
    if not isinstance(content, dict):
        return content

    wrapped = [unwrap(content[name]) for name in WRAPPERS if name in content and not is_entry(content[name])]
    tables = [table for table in wrapped if isinstance(table, dict)]
    if tables:
        return {name: entry for table in tables for name, entry in table.items()}
    return wrapped[0] if wrapped else content


def read_json(file: Path) -> object:
    import jsonc  # type: ignore[import-untyped]

    text = read_text(file)
    if not text.strip():
        return {}
    if text.lstrip().startswith('"'):  # manuals often show a block without its outer braces
        text = f"{{{text}\n}}"

    try:
        return jsonc.loads(text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        raise UsageError(f"{file}, line {line_of(error, text)}: {problem}.{pasting_hint(text)}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{file} holds too long a number, or is nested too deeply.") from None


def line_of(error: json.JSONDecodeError, text: str) -> int:
    """The parser counts lines after comments have been taken out, so the faulty one is looked for from there on."""
    faulty = error.doc.split("\n")[error.lineno - 1].strip().rstrip("]},")
    for number, line in enumerate(text.split("\n"), 1):
        if number >= error.lineno and faulty in line:
            return number
    return error.lineno
