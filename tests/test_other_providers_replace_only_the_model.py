import json
import sys
from pathlib import Path

import pytest
from support.drive import PNG, RECORDED, ROOT, cli, result_of
from support.standin import Reply, call, calls, error, say, shell

from agent import Agent, ToolCall
from agent_extras.openai_compatible import OpenAICompatible


@pytest.fixture
def local(api):
    return ["--base-url", f"{api.url}/v1", "--model", "local"]


@pytest.fixture
def agent(api):
    made = Agent(OpenAICompatible(f"{api.url}/v1", "local"))
    made.model.first_wait = 0.001
    return made


def test_a_conversation_moves_between_providers_and_no_gemini_key_goes_along(api, local, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unrelated-key")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: another-key")
    Path("a.png").write_bytes(PNG)
    api.play(
        calls(call("read_file", path="a.png"), shell("ls")), say("one"), shell("touch f"), say("two"), say("three")
    )
    cli("first")
    result = result_of(*local, "-c", "-y", "second")
    assert (result["answer"], result["changed_files"], result["cost_usd"]) == ("two", ["f"], None)
    sent = api.requests[3]
    roles = ["system", "user", "assistant", "tool", "tool", "user", "assistant", "user", "assistant", "tool"]
    assert [message["role"] for message in sent.body["messages"]] == roles and "data:image/png" in sent.text
    assert "-key" not in sent.text + json.dumps(sent.headers)
    assert result_of("-c", "third")["answer"] == "three" and len(api.told()) == 3


def test_the_variables_alone_are_enough(api, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.setenv("LLM_BASE_URL", f"{api.url}/v1")
    assert "LLM_MODEL" in cli("go").stderr
    monkeypatch.setenv("LLM_MODEL", "named")
    monkeypatch.setenv("LLM_API_KEY", "own")
    assert cli("--temperature", 0, "go").returncode == 0 and api.requests[0].body["temperature"] == 0
    assert (api.requests[0].body["model"], api.requests[0].headers["authorization"]) == ("named", "Bearer own")


def test_compaction_works_there_too(api, local):
    Path("f").write_text("line\n" * 1500)
    full = error(400, "context_length_exceeded", "This model's maximum context length is 8192 tokens.")
    api.play(call("read_file", path="f"), shell("ls"), full, say("THE SUMMARY"), say("ok"))
    assert result_of(*local, "go")["answer"] == "ok" and "THE SUMMARY" in api.requests[-1].text


@pytest.mark.parametrize(
    ("fault", "stop"),
    [
        (error(503, "busy", "Loading"), "done"),
        (calls(shell("ls"), cut_after=2), "done"),
        (Reply(body=b'data: {"error": {"message": "lost the GPU"}}\n\n'), "done"),
        (Reply(), "done"),
        (say('<tools>\n{"name": "run_command", "arguments": {"command": "ls"}}'), "done"),
        (calls(shell("ls"), end={"status": "length"}), "error"),
        (error(401, "bad_key", "No"), "error"),
        (error(404, "not_found", "No such model"), "error"),
    ],
)
def test_faults_are_handled_as_for_gemini(agent, api, fault, stop):
    api.play(fault, say("ok", thought="hm"))
    result = list(agent.run("go"))[-1]
    assert (result.stop, result.stats.tool_calls, len(api.requests)) == (stop, 0, 2 if stop == "done" else 1)


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        ("llamaserver-smollm3-read-step0", "read_file"),
        ("llamaserver-smollm3-read-step1", None),
        ("llamaserver-smollm3-write-step0", "write_file"),
        ("ollama-smollm3-t0-read-step0", "read_file"),
        ("ollama-smollm3-t0-read-step1", None),
        ("ollama-smollm3-call-printed-as-text", None),
    ],
)
def test_recorded_streams(agent, api, name, tool):
    if not (file := RECORDED / "openai" / f"{name}.sse").exists():
        pytest.skip("the recordings are not here")
    api.play(Reply(body=file.read_bytes()), say("ok"))
    *events, result = agent.run("go")
    assert [event.name for event in events if isinstance(event, ToolCall) and event.arguments["path"]] == [tool] * bool(
        tool
    )
    assert result.answer and result.stats.input_tokens > 100


def test_a_missing_package_gives_the_command_that_installs_it(local):
    done = cli(*local, "go", program=[sys.executable, "-S", str(ROOT / "agent.py")])
    assert done.returncode == 2 and "pip install" in done.stderr and done.stderr.endswith(" openai\n")


def test_a_printed_call_is_asked_for_again_and_stays_out_of_the_history(agent, api):
    printed = say('Here is how:\n```json\n{"name": "run_command", "arguments": {"command": "touch f"}}\n```')
    api.play(printed, shell("ls"), say("ok"))
    assert list(agent.run("go"))[-1].answer == "ok" and not Path("f").exists()
    assert "Use the run_command tool" in api.requests[1].text and "touch" not in api.requests[1].text
    assert "Use the run_command tool" not in api.requests[2].text


def test_after_an_empty_reply_the_model_is_reminded_of_its_tools(agent, api):
    api.play(Reply(), say("ok"))
    assert list(agent.run("go"))[-1].answer == "ok"
    assert "read_file, search" in api.requests[1].body["messages"][-1]["content"]
