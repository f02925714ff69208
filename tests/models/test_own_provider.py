"""A provider of the user's own: the recipe, and the mistakes that one can make."""

import re

import pytest
from support.drive import ROOT

from agent import Agent, Model, Text, Usage

HELLO = {"type": "model_output", "content": [{"type": "text", "text": "hi"}]}
CALL = {"type": "function_call", "id": "1", "name": "read_file", "arguments": {"path": "."}}


class Giving(Model):
    name = "giving"

    def __init__(self, steps, event=None):
        self.steps, self.event, self.tries = steps, event or Text("hi"), 0

    def stream(self, system, history, tools):
        self.tries += 1
        yield self.event
        return self.steps


def test_the_recipe_for_a_provider(work, capsys):
    (work / "notes.txt").write_text("Buy milk.\n")
    page = (ROOT / "docs/recipes.md").read_text("utf-8")
    exec(re.search(r"(?s)## Add a provider\n.*?```python\n(.*?)```", page)[1], {"__name__": "recipe"})
    assert "Buy milk." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([{"type": "model_output", "text": "hi"}], '"content": [{"type": "text"'),
        ([{"type": "model_output", "content": "hi"}], '"content": [{"type": "text"'),
        ([{"type": "model_output", "content": ["hi"]}], '"content": [{"type": "text"'),
        ([{"type": "model_output", "content": [{"text": "hi"}]}], '"content": [{"type": "text"'),
        ([{"role": "assistant", "content": "hi"}], '"model_output"'),
        (["hi"], '"model_output"'),
        ([HELLO, CALL | {"type": "tool_call"}], '"function_call"'),
        ([CALL | {"id": 1}], '"id": "..."'),
        ([{"type": "function_call", "name": "read_file", "arguments": {}}], '"id": "..."'),
        ([{"type": "function_call", "id": "1", "name": "read_file", "args": {"path": "."}}], '"arguments"'),
        ([CALL | {"arguments": {"path": b"."}}], "JSON"),
        (HELLO, "a list of steps"),
        ("hi", "a list of steps"),
        (None, "a list of steps"),
    ],
)
def test_a_wrong_step_is_named_at_once(steps, expected):
    model = Giving(steps)
    *_, notice, result = Agent(model).run("go")
    assert (result.stop, model.tries) == ("error", 1)
    assert notice.text.startswith("Giving.stream returned")
    assert expected in notice.text.partition("Expected")[2]


@pytest.mark.parametrize("event", ["hi", Text(None), Usage(20, None, 5)], ids=repr)
def test_so_is_a_wrong_event(event):
    notice, _ = Agent(Giving([HELLO], event=event)).run("go")
    assert f"yielded {event!r}" in notice.text


def test_so_is_a_stream_that_is_no_generator():
    model = Giving([HELLO])
    model.stream = lambda *_: [HELLO]
    notice, _ = Agent(model).run("go")
    assert "Expected a generator" in notice.text
