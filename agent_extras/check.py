"""--check CMD: a task is done when a command says so, not when the model does."""

import argparse
import time

import tools
from agent import App, Notice, ToolCall, abridge
from agent_extras._seam import Events, Run, wrap

CHANCES = 3
SECONDS = 1800


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", type=command, metavar="CMD", help="a command that must pass before a task is done")


def command(text: str) -> str:
    if not text.strip():  # an unset variable in a CI script must not switch the check off
        raise argparse.ArgumentTypeError("the command is empty")
    return text


def attach(app: App) -> None:
    if not app.args.check:
        return
    agent, check = app.agent, app.args.check

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        yield from inner(task)
        for chances_left in range(CHANCES, -1, -1):
            if agent.result.stop != "done":
                return
            yield Notice(f"Checking: {check}")
            # It goes the way of an approved call, so that the sandbox confines it and undo sees what it changes.
            call = ToolCall("check", "run_command", {"command": check, "timeout": SECONDS})
            began, report = time.monotonic(), agent.execute(call, tools.Request("command", "Check", check))
            agent.result.stats.seconds = round(agent.result.stats.seconds + time.monotonic() - began, 3)
            if not isinstance(report, tools.Failure):
                yield Notice("The check passed.")
                return
            yield Notice(f"The check failed. {abridge(report, 7)}")
            agent.tell(f"The task is not done: the check `{check}` fails. Fix the cause.\n{tools.gate(report)}")
            if chances_left:
                yield from agent.carry_on()
        agent.result.stop = "check_failed"
