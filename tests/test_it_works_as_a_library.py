import itertools
import os
from pathlib import Path
from typing import Literal

import pytest
from support.drive import make_repository
from support.standin import call, calls, say, shell

from agent import Agent
from tools import Workspace, safe


def test_a_run_is_lazy_and_can_be_abandoned(agent, api):
    api.play(calls(shell("touch x"), pieces=["a", "b"]), say("ok"))
    events = agent.run("go")
    assert not api.requests
    assert [event.type for event in itertools.islice(events, 3)] == ["text", "text", "usage"]
    assert list(agent.run("again"))[-1].answer == "ok" and len(api.requests) == 2 and not os.listdir()


def test_by_default_what_needs_a_yes_is_refused(api):
    api.play(shell("touch x"), say("ok"))
    assert list(Agent().run("go"))[-1].stop == "needs_approval" and not os.listdir()


def test_a_function_is_a_tool_and_asks_unless_marked_safe(api):
    @safe
    def convert(amounts: list[float], unit: Literal["m", "ft"] | None = None, *, workspace: Workspace) -> dict:
        """Convert lengths."""
        return {"sum": sum(amounts), "in": workspace.root.name}

    def launch() -> None:
        raise AssertionError

    api.play(calls(call("convert", amounts=[1, 2.5], unit=None), call("launch")), say("ok"))
    list(Agent(tools=[convert, launch]).run("go"))
    assert api.told()[0] == '{"sum": 3.5, "in": "work"}' and "needs a yes" in api.told()[1]
    properties = {
        "amounts": {"type": "array", "items": {"type": "number"}},
        "unit": {"type": "string", "enum": ["m", "ft"]},
    }
    declared = api.requests[0].body["tools"][0]
    assert declared["description"] == "Convert lengths."
    assert declared["parameters"] == {"type": "object", "properties": properties, "required": ["amounts"]}


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (call("cat", path="f"), "Use one of: read_file"),
        (call("read_file", file="f"), "needs ['path']"),
        (call("read_file", path="f", workspace="/"), "takes ['path', 'offset', 'limit']"),
        (call("read_file", path=["f"]), "`path` must be of type string"),
        (call("read_file", path="f", offset="2", limit=1.0), "second"),
        (call("read_file", path="f\0"), "null"),
        (call("update_plan", items=[{"text": "a", "status": "later"}]), "one of ['pending'"),
        (shell("ls", timeout=-1), "timeout above 0"),
    ],
)
def test_a_wrong_call_tells_the_model_what_to_do(agent, api, reply, told):
    Path("f").write_text("first\nsecond\n")
    api.play(reply, say("ok"))
    assert list(agent.run("go"))[-1].stop == "done" and told in api.told()[0]


def test_two_agents_share_nothing(agent, api):
    Path("f").write_text("a")
    plan = [{"text": "look", "status": "done"}]
    api.play(calls(call("read_file", path="f"), call("update_plan", items=plan)), say("ok"))
    assert list(agent.run("go"))[-1].todos == plan
    api.play(call("write_file", path="f", content="b"), say("ok"))
    assert list(Agent(approve=lambda request: True).run("go"))[-1].todos == [] and Path("f").read_text() == "a"


def test_without_a_key_the_result_says_so():
    notice, result = Agent().run("go")
    assert "GEMINI_API_KEY" in notice.text and result.stop == "error"


def test_instructions_come_from_the_repository_root_down(work, home):
    make_repository()
    (work / "a/b").mkdir(parents=True)
    for name, text in {
        "../AGENTS.md": "ABOVE",
        "AGENTS.md": "TOP",
        "GEMINI.md": "SHADOWED",
        "a/GEMINI.md": "MID é",
    }.items():
        (work / name).write_text(text, encoding="utf-16")
    (home / "private").write_text("PRIVATE")
    (work / "a/b/AGENTS.md").symlink_to(home / "private")
    system = Agent(workspace="a/b").system
    assert system.index("TOP") < system.index("MID é") and str(work / "a/b") in system
    assert not any(word in system for word in ("ABOVE", "SHADOWED", "PRIVATE"))
