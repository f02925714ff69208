"""A user's extra, written for 0.1, that leans on every row of "The seam" in that release's docs/extras.md.

It notes what it sees in ~/seen.jsonl. Later releases must run it as it is.
"""

import json
from pathlib import Path

from agent import Model, Text, ToolCall, UsageError
from agent_extras._seam import wrap
from tools import Tool


def note(what, value=True):
    with open(Path.home() / "seen.jsonl", "a") as file:
        print(json.dumps([what, value]), file=file)


class Parrot(Model):
    name = "parrot"

    def stream(self, system, history, tools):
        yield Text("Squawk.")
        return [{"type": "model_output", "content": [{"type": "text", "text": "Squawk."}]}]


def add_arguments(parser):
    parser.add_argument("--mine", choices=["refuse", "instead", "parrot", "stop"])


def attach(app):
    agent = app.agent
    if app.args.mine == "refuse":
        raise UsageError("My extra says no.")
    if app.args.mine == "parrot":
        agent.model = Parrot()

    note("args", {name: getattr(app.args, name) for name in ("yes", "read_only", "json", "max_steps", "sandbox")})
    app.exit_stack.callback(note, "exit")
    app.commands["/mine"] = ("a command of my own", lambda words: app.terminal.say(f"Mine got <{words}>"))

    agent.system += "\nMY INSTRUCTION"
    agent.history.append({"type": "user_input", "content": [{"type": "text", "text": "MY MEMORY"}]})
    agent.tools["greet"] = Tool("greet", "Greet.", {"type": "object", "properties": {}}, lambda: "Greetings.")
    del agent.tools["search"]

    @wrap(agent.workspace, "launcher")
    def launcher(inner, command):
        return ["env", "LAUNCHED_BY=mine", *inner(command)]

    @wrap(app, "start")
    def start(inner):
        app.terminal.say("Mine starts.")
        return 42 if app.args.mine == "instead" else inner()

    @wrap(app, "run")
    def run(inner, task):
        note("task", task)
        for event in inner(task):
            if app.args.mine == "stop" and isinstance(event, ToolCall):
                return
            yield event

        if task == "twice":
            agent.tell("MY SECOND THOUGHT")
            yield from agent.carry_on()
        agent.result.extra["mine"] = "added"

    @wrap(app, "render")
    def render(inner, event):
        note("render", event.type)
        inner(Text(event.text.replace("plain", "CHANGED")) if isinstance(event, Text) else event)

    @wrap(app, "make_prompt")
    def make_prompt(inner):
        from prompt_toolkit.key_binding import KeyBindings, merge_key_bindings

        keys = KeyBindings()
        keys.add("c-t")(lambda event: event.current_buffer.insert_text("typed by my key"))
        session = inner()
        session.key_bindings = merge_key_bindings([session.key_bindings or KeyBindings(), keys])
        return session

    @wrap(app, "handle")
    def handle(inner, line):
        if line.startswith("%"):
            app.terminal.say(f"Mine took <{line}>")
        else:
            inner(line)

    @wrap(agent.model, "reply")
    def reply(inner, system, history, tools):
        steps = yield from inner(system + "\nMY POSTSCRIPT", history, tools)
        note("reply", steps[-1]["type"])
        return steps

    @wrap(agent, "approve")
    def approve(inner, request):
        if "forbidden" in request.detail:
            return "My extra forbids that."
        if "delicate" in request.detail:
            return app.ask_person(request)
        return request.kind == "tool" or inner(request)

    @wrap(agent, "execute")
    def execute(inner, call, approved):
        note("execute", [call.name, approved and approved.kind])
        return inner(call, approved)
