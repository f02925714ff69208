"""The tool by which a command leaves the sandbox."""

import functools

import tools
from agent_extras.session.permissions import RUN_OUTSIDE
from tools import Launcher, Request, Workspace


def run_outside_sandbox(command: str, timeout: float = 120, *, workspace: Workspace) -> str:
    """Only for a command that needs the network or .git."""
    tools.check_command(command, timeout)
    return tools.run_job(workspace.parts.job(command, workspace, unconfined(workspace)), timeout, workspace)


def unconfined(workspace: Workspace) -> Launcher:
    return functools.partial(tools.shell_argv, root=workspace.root)


def ask_to_leave_sandbox(workspace: Workspace, command: str, **_: object) -> Request:
    return Request("tool", RUN_OUTSIDE, command, reach="outside", command=command)
