"""--sandbox for the command line's `attach` extras."""

import argparse
from collections.abc import Callable

import tools
from agent import App, ToolCall
from agent_extras._seam import wrap
from agent_extras.sandbox.confinement import INSTRUCTION, Sandbox
from tools import Request, Tool

OUTSIDE = "Run OUTSIDE the sandbox"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "confine commands (Linux, bubblewrap), and run them and edits unasked"
    parser.add_argument("--sandbox", action="store_true", help=about)


def attach(app: App) -> None:
    if not app.args.sandbox:
        return
    agent, workspace = app.agent, app.agent.workspace
    sandbox = Sandbox(workspace.root)
    workspace.launcher = sandbox.argv
    agent.system += INSTRUCTION

    @wrap(app, "start")
    def start(inner: Callable[[], int]) -> int:
        sandbox.start(app.exit_stack)
        return inner()

    @wrap(agent, "approve")
    def approve(inner: Callable[[Request], object], request: Request) -> object:
        if (app.args.read_only and request.changes) or (request.kind == "tool" and request.title != OUTSIDE):
            return inner(request)
        if request.kind != "command" and tools.EDITS_INSIDE not in request.scopes:
            # If --yes answered this, the model could step out of the sandbox whenever it liked.
            if (answer := app.ask_person(request)) is None:
                agent.unanswered = True
                return "Only a person can allow what reaches past the sandbox; --yes does not. Work inside it."
            return answer
        return True

    @wrap(agent, "execute")
    def execute(inner: Callable[..., object], call: ToolCall, approved: Request | None) -> object:
        if call.name != "run_command":
            return inner(call, approved)
        return sandbox.run(call.arguments["command"], workspace, lambda: inner(call, approved))

    def run_outside_sandbox(command: str, timeout: float = 120) -> str:
        """Only for a command that run_command cannot do, as it needs the network or .git. The user is asked."""
        workspace.launcher = tools.shell_argv
        try:
            return tools.run_command(command, timeout, workspace=workspace)
        finally:
            workspace.launcher = sandbox.argv

    agent.tools["run_outside_sandbox"] = outside = Tool.of(run_outside_sandbox)
    outside.rule = lambda _, command, timeout=0: Request("tool", OUTSIDE, command)
