import functools
import itertools
import os
from pathlib import Path
from typing import Literal

import pytest
from support.drive import is_alive, make_repository, written_pid
from support.standin import call, calls, say, shell

from agent import Agent, Text
from tools import Tool, Workspace, run_command, safe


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


async def asynchronous(): ...


def generator():
    yield


async def both():
    yield


@pytest.mark.parametrize("function", [asynchronous, generator, both])
def test_a_function_that_would_never_run_is_refused_when_it_is_added(function):
    with pytest.raises(TypeError, match="async or a generator"):
        Agent(tools=[function])


def test_a_wrapped_one_counts_as_a_success_only_if_the_wrapper_runs_it(api):
    runs = functools.wraps(generator)(lambda: list(generator()))
    api.play(calls(call("generator"), call("lazy")), say("ok"))
    list(Agent(tools=[runs, Tool("lazy", "", {}, lambda: generator())], approve=lambda request: True).run("go"))
    assert [result["is_error"] for result in api.results()] == [False, True]


def test_parameters_are_declared_and_checked_as_the_signature_says(api):
    @safe
    def f(either: int | str, maybe: int | None, y=3, flag=False, name=None, ratio: float | None = 0.5) -> str:
        return repr([either, maybe, y, flag, name, ratio])

    given = [{"either": "5", "maybe": None, "y": 4, "ratio": None}, {"either": 5, "maybe": 1}]
    wrong = [{"either": [], "maybe": 1}, {"either": 1, "maybe": 1, "y": "many"}, {"either": 1}]
    api.play(calls(*(call("f", **arguments) for arguments in given + wrong)), say("ok"))
    list(Agent(tools=[f]).run("go"))

    assert api.told()[:2] == ["['5', None, 4, False, None, None]", "[5, 1, 3, False, None, 0.5]"]
    assert [result["is_error"] for result in api.results()[2:]] == [True] * 3
    declared = api.requests[0].body["tools"][0]["parameters"]
    assert declared["required"] == ["either", "maybe"]
    assert [declared["properties"][name]["type"] for name in ("y", "flag", "name")] == ["integer", "boolean", "string"]


def test_a_workspace_can_be_used_and_closed_again():
    workspace = Workspace()
    for name in ("first", "second"):
        run_command(f"sleep 120 & echo $! > {name}", workspace=workspace)
        workspace.close()
        assert not is_alive(written_pid(name))


def test_a_message_while_a_reply_streams_is_not_lost(agent, api):
    api.play(calls(shell("ls"), pieces=["a", "b"]), say("ok"))
    for event in agent.run("go"):
        if event == Text("a"):
            agent.tell("by the way")
    assert [step["type"] for step in api.requests[1].body["input"][-2:]] == ["function_result", "user_input"]
    assert "by the way" in api.requests[1].text
