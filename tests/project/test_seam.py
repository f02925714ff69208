"""A user's extra meets the same app in the terminal and in an editor."""

import textwrap
from pathlib import Path

import pytest
from support.drive import write_setting
from support.editor import Editor
from support.standin import call, say, shell

EXTRA = """
    from agent import Result, Text, ToolCall
    from agent_extras._seam import wrap

    def attach(app):
        app.commands["/hello"] = ("greet", lambda words: app.terminal.say(f"Hello {words}"))
        app.commands["/again"] = ("start a task", lambda words: app.perform("from a command"))
        app.commands["/broken"] = ("fail", lambda words: 1 / 0)
        wrap(app.agent, "approve")(lambda inner, request: "Not today." if request.command else inner(request))
        wrap(app, "handle")(lambda inner, line: app.terminal.say("Mine took it") if line == "%" else inner(line))

        @wrap(app, "run")
        def run(inner, task):
            if task == "decline":
                return
            for event in inner(task):
                if task == "stop" and isinstance(event, ToolCall):
                    return
                yield event
            app.agent.result.extra["mine"] = 1 / (task != "fail")

        @wrap(app, "render")
        def render(inner, event):
            inner(Text(event.text.replace("plain", "CHANGED")) if isinstance(event, Text) else event)
            if isinstance(event, Result):
                app.terminal.say(f"Ended {event.stop} {event.answer or 'unanswered'} {event.extra.get('mine')}")
"""


@pytest.fixture(params=["terminal", "editor"])
def send(request, api, terminal):
    """Sends a message, and waits until the front end shows some words."""
    write_setting("extras/mine.py", textwrap.dedent(EXTRA))
    if request.param == "terminal":
        screen = terminal("--direct", "--yes", columns=200)
        yield lambda message, words: screen.enter(message).see(words)
        return

    editor = Editor(settings=True, direct=True, yes=True)
    editor.new()

    def send_to_editor(message, words):
        editor.send(message).exception(60)
        editor.see(words)

    yield send_to_editor
    editor.close()


def test_its_commands_and_wrappers_take_effect(api, send):
    send("/hello you", "Hello you")
    send("%", "Mine took it")
    send("/broken", "The extra mine failed")

    api.play(shell("touch a"), say("plain words"))
    send("/again", "Ended done plain words 1.0")
    send("/hello again", "CHANGED words")
    assert "Not today." in api.told()[0]


def test_it_can_decline_stop_or_fail_a_task(api, send):
    api.play(say("First"))
    send("go", "Ended done First")
    send("decline", "Ended cancelled unanswered")

    api.play(say("Second"))
    send("fail", "Ended error Second")

    api.play(call("write_file", path="a", content="x"))
    send("stop", "Ended cancelled unanswered")
    send("/hello you", "Hello you")
    assert not Path("a").exists()
