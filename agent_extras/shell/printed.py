"""The files that a command has printed whole. They count as read, which saves the model a step."""

import re
from contextlib import suppress
from pathlib import Path

import tools
from agent_extras.shell.reading import with_places
from agent_extras.shell.syntax import NotUnderstood, parse
from tools import ToolError, Workspace

PRINTERS = {"cat", "nl", "head", "tail", "sed", "type", "Get-Content"}
LINE_NUMBER = re.compile(r"^(?: *\d+\t| {7}$)", re.MULTILINE)  # of cat -n and nl, which pads an empty line


def files_printed(command: str, result: str, workspace: Workspace) -> dict[Path, bytes]:
    """Those that the command gave to a printer, and that stand uncut in its result as they are now."""
    forms = (result, LINE_NUMBER.sub("", result))
    printed = {}
    for file in files_given_to_printers(command, workspace):
        with suppress(OSError, ToolError):
            if file.stat().st_size <= tools.PAGE_BYTES:
                data = tools.read_bytes(file)
                document = workspace.parts.decode(data)
                if document and any(document.plain.rstrip() in form for form in forms):
                    printed[file] = data
    return printed


def files_given_to_printers(command: str, workspace: Workspace) -> set[Path]:
    files: set[Path] = set()
    with suppress(NotUnderstood, OSError, ValueError):
        for part, place in with_places(parse(command), workspace):
            if part.texts[0] in PRINTERS:
                names = place.expand([*part.words[1:], *part.inputs])
                files.update(workspace.resolve(str(place.folder / name)) for name in names)
    return files
