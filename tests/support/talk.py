"""A Conversation around a real Agent whose model is scripted in this process, for tests that need no server."""

import itertools
import json

from agent import Agent, Model, Text, Usage, block_of
from agent_extras.conversations import Conversation
from support.standin import PLACEHOLDER_SIGNATURE, broken_rule


class Scripted(Model):
    """Plays replies of the stand-in in order, or functions that give them. After them it says "Done."."""

    name = "scripted"

    def __init__(self):
        self.script = []
        self.call_numbers = itertools.count()

    def stream(self, system, history, declarations):
        assert not broken_rule({"store": False, "input": history}, {PLACEHOLDER_SIGNATURE})
        reply = self.script.pop(0) if self.script else None
        reply = reply() if callable(reply) else reply
        text = "".join(reply.pieces) if reply else "Done."

        steps = []
        if text:
            yield Text(text)
            steps.append({"type": "model_output", "content": [block_of(text)]})
        for name, arguments in reply.calls if reply else []:
            call_id = f"call_{next(self.call_numbers)}"
            steps.append({"type": "function_call", "id": call_id, "name": name, "arguments": json.dumps(arguments)})
        yield Usage(100 * len(history), 0, 7)
        return steps


class Talk(Conversation):
    def __init__(self, workspace=".", save=True, redact=lambda text: text):
        self.warnings = []
        agent = Agent(Scripted(), approve=lambda request: True, max_steps=2000, workspace=workspace)
        super().__init__(agent, redact, self.warnings.append, save)

    def do(self, task, *replies, cost=None):
        self.agent.model.script = list(replies)
        self.begin_task(task, f"undo-{task}", "scripted")
        for event in self.agent.run(task):
            if event.type == "result":
                event.extra["cost_usd"] = cost
            self.record(event)
            self.save()
        return self

    def reopened(self):
        """Close this one, and resume it as a new program would."""
        self.close()
        other = Talk(self.agent.workspace.root)
        other.resumed = other.resume(self.id)
        return other

    def state(self):
        return json.loads(json.dumps([self.agent.history, self.agent.workspace.plan]))

    def texts(self):
        return [task.text for task in self.tasks()]
