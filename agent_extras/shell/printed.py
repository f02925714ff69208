"""The files that a command has printed whole. They count as read, which saves the model a step."""

import re
from contextlib import suppress
from pathlib import Path

import tools
from agent_extras.shell.reading import with_places
from agent_extras.shell.syntax import NotUnderstood, parse
from tools import ToolError, Workspace

PRINTERS = {"cat", "nl", "head", "tail", "sed", "awk", "grep", "rg", "more", "less", "type", "Get-Content"}
LINE_NUMBER = re.compile(r"^(?: *\d+[\t:]| {7}$)", re.MULTILINE)  # of cat -n, grep -n and nl, which pads empty lines


def files_printed(command: str, result: str, workspace: Workspace) -> dict[Path, bytes]:
    """The files that the command names to a program such as cat, and whose present text is whole in its output."""
    output = result.partition("\n")[2]  # the first line gives the exit code
    forms = (output, LINE_NUMBER.sub("", output))
    printed = {}
    for file in files_given_to_printers(command, workspace):
        with suppress(OSError, ToolError):
            if file.stat().st_size <= tools.PAGE_BYTES:
                data = tools.read_bytes(file)
                document = workspace.parts.decode(data)
                if document and any(document.plain.strip() in form for form in forms):
                    printed[file] = data
    return printed


def files_given_to_printers(command: str, workspace: Workspace) -> set[Path]:
    files: set[Path] = set()
    with suppress(NotUnderstood, OSError, ValueError):
        for part, place in with_places(parse(command), workspace):
            if part.texts and Path(part.texts[0]).name in PRINTERS:
                names = place.expand([*part.words[1:], *part.inputs])
                files.update(workspace.resolve(str(place.folder / name)) for name in names)
    return files
