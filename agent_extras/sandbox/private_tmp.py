"""Makes the file tools see the sandbox's /tmp, as its commands do."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import tools
from tools import Request, Tool, Workspace

FILE_TOOLS = (tools.read_file, tools.search, tools.write_file, tools.edit_file)


def seeing_private_tmp(tool: Tool, behind: Callable[[Path], Path | None]) -> Tool:
    """`behind` gives the real place of a path in the sandbox's /tmp, and None for any other."""
    if tool.function not in FILE_TOOLS or not (usual_rule := tool.rule):
        return tool

    def real_place(workspace: Workspace, arguments: dict[str, Any]) -> Path | None:
        return behind(Path(os.path.normpath(workspace.root / os.path.expanduser(arguments.get("path", ".")))))

    def function(workspace: Workspace, **arguments: Any) -> object:
        if not (place := real_place(workspace, arguments)):
            return tool.function(**arguments, workspace=workspace)
        result = tool.function(**arguments | {"path": str(place)}, workspace=workspace)
        if tool.function is tools.read_file:
            return result  # a file's own text stays as it is
        return result.replace(str(behind(Path("/tmp"))), "/tmp")

    def rule(workspace: Workspace, **arguments: Any) -> Request | None:
        if not (place := real_place(workspace, arguments)):
            return usual_rule(workspace, **arguments)
        request = usual_rule(workspace, **arguments | {"path": str(place)})
        if not request or behind(workspace.resolve(str(place))) != workspace.resolve(str(place)):  # a link leads out
            return request
        # Undo does not cover /tmp, but a confined command could do the same. So it is judged as one.
        return Request("command", f"Write {arguments['path']}", request.detail) if request.changes else None

    return replace(tool, function=function, rule=rule)
