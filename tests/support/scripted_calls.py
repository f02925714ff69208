"""Run tool calls through whichever agent.py lies in the folder given. Each line of stdin is a job.

A job is {"root": a workspace, "yes": whether to approve, "calls": [[name, arguments], ...]}, with one call to a reply.
"""

import json
import sys

from small_shell_start import stand_in_for_bash

sys.path[0] = sys.argv[1]
if sys.platform == "win32":
    stand_in_for_bash()

from agent import Agent, Model, ToolResult, block_of  # noqa: E402


class Scripted(Model):
    name = "scripted"

    def __init__(self, calls):
        self.steps = [
            {"type": "function_call", "id": f"c{number}", "name": name, "arguments": json.dumps(arguments)}
            for number, (name, arguments) in enumerate(calls)
        ]

    def stream(self, system, history, tools):
        yield from ()
        return [self.steps.pop(0) if self.steps else {"type": "model_output", "content": [block_of("Done.")]}]


def do(job):
    asked = []

    def approve(request):
        asked.append(request.kind)
        return job["yes"]

    agent = Agent(Scripted(job["calls"]), approve=approve, workspace=job["root"])
    results = [event for event in agent.run("go") if isinstance(event, ToolResult)]
    agent.workspace.close()
    return {
        "told": [result.text for result in results],
        "failed": [result.is_error for result in results],
        "asked": asked,
        "stop": agent.result.stop,
        "has_package": "agent_extras" in sys.modules,
    }


for line in sys.stdin:
    print(json.dumps(do(json.loads(line))), flush=True)
