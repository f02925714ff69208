import json
import sys
from pathlib import Path

import pytest
from support.documents import pdf
from support.drive import PNG, RECORDED, ROOT, cli, result_of
from support.providers import DEEPSEEK, GEMINI, OPENROUTER, Visit, open_session, refusal, stream
from support.standin import Reply, StandIn, call, calls, error, say, shell

from agent import Agent, Notice, Text, Thought, ToolCall
from agent_extras.models.openai_compatible import OpenAICompatible
from tools import Image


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
    assert result_of("-c", "--base-url", "", "third")["answer"] == "three" and len(api.told()) == 3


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


def test_no_sdk_is_needed(local):
    done = cli(*local, "go", program=[sys.executable, "-X", "importtime", str(ROOT / "agent.py")])
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "httpx2" in loaded and not {"openai", "google.genai"} & loaded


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


def test_a_model_that_only_prints_calls_fails_at_the_second(agent, api):
    api.play(say('{"name": "search", "arguments": {}}'))
    assert (list(agent.run("go"))[-1].stop, len(api.requests)) == ("error", 2)


def test_there_are_eight_requests_at_most(agent, api):
    api.play(*[error(503, "busy", "Loading")] * 6, Reply())
    assert (list(agent.run("go"))[-1].stop, len(api.requests)) == ("error", 8)


@pytest.mark.parametrize("provider", [DEEPSEEK, OPENROUTER, GEMINI], ids=["deepseek", "openrouter", "gemini"])
def test_a_providers_own_fields_are_saved_and_go_back_to_it_alone(api, provider):
    api.play(provider.call, provider.answer)
    assert open_session(api).do("go").stop == "done"
    assert open_session(api, continue_=True).do("again").stop == "done"
    assert len(api.requests) == 3 and "OPAQUE" in api.requests[2].text

    with StandIn(say("ok")) as other:
        assert open_session(other, continue_=True).do("elsewhere").stop == "done"
    api.play(say("ok"))
    assert Visit(continue_=True, base_url="", direct=True).do("at Gemini").stop == "done"

    for request in (other.requests[0], api.requests[-1]):
        assert "again" in request.text and "OPAQUE" not in request.text and '"provider"' not in request.text


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "abort", "error", "length", None])
def test_half_an_answer_is_never_done(api, reason):
    api.play(stream({"content": "The answer is"}, finish=reason))
    result = open_session(api).do("go")
    assert (result.stop, result.answer) == ("error", "")


RAW = json.dumps({"error": {"message": "THE CAUSE", "code": "insufficient_quota"}})


@pytest.mark.parametrize(
    "fault",
    [
        refusal(429, "THE CAUSE", type="insufficient_quota", code=None),
        refusal(402, "THE CAUSE", code=402),
        refusal(429, "Provider returned error", code=429, metadata={"raw": RAW}),
        refusal(400, "Provider returned error", code=400, metadata={"raw": "THE CAUSE"}),
        Reply(body=b'data: {"choices": [{"error": {"code": 402, "message": "THE CAUSE"}}]}\n\n'),
        error(429, "rate_limit_exceeded", "THE CAUSE", retry_after="7200"),
        Reply(status=401, body=b"THE CAUSE"),
        Reply(body=b"<html>THE CAUSE</html>"),
        Reply(body=b'{"choices": [{"message": {"content": "THE CAUSE"}}]}'),
        Reply(body=b'data: {"object": "error", "code": 400, "message": "THE CAUSE"}\n\n'),
        Reply(body=b'data: {"error": {"type": "invalid_request_error", "message": "THE CAUSE"}}\n\n'),
    ],
)
def test_what_cannot_pass_fails_at_once_with_the_cause(api, fault):
    api.play(fault)
    session = open_session(api)
    assert (session.do("go").stop, len(api.requests)) == ("error", 1)
    assert "THE CAUSE" in session.said(Notice) and "gemini" not in session.said(Notice).lower()


@pytest.mark.parametrize(
    "fault",
    [
        refusal(400, "unknown variant, expected `text`"),
        refusal(404, "No endpoints found that support this input"),
        refusal(422, "Input should be a valid string"),
        refusal(422, "Input should be a valid string, not ['display: flex', ...]"),
        refusal(500, "the model runner has stopped"),
        refusal(500, "image input requires --mmproj"),
        Reply(body=b'data: {"error": {"message": "no projector"}}\n\n'),
    ],
)
def test_a_rejected_image_is_left_out(api, fault):
    Path("a.png").write_bytes(PNG)
    api.play(call("read_file", path="a.png"), lambda request: fault if "data:image" in request.text else say("ok"))
    assert open_session(api).do("go").stop == "done" and "left out" in api.requests[-1].text


@pytest.mark.parametrize(
    "fault",
    [
        refusal(500, "Oops"),
        refusal(404, "model 'x' not found"),
        refusal(401, "No"),
        refusal(407, "No"),
        refusal(400, "x does not support tools"),
        refusal(400, "x/y is not a valid model ID"),
        refusal(400, "Model Not Exist"),
        refusal(400, "Failed to call a function.", code="tool_use_failed"),
        refusal(503, "Closed for repairs. Please try again in 2h"),
    ],
)
def test_an_image_outlasts_other_faults(api, fault):
    api.play(fault, say("ok"))
    session = open_session(api)
    list(session.session.run("look", [Image("image/png", PNG)]))
    assert session.do("again").stop == "done" and "data:image" in api.requests[-1].text


def test_a_spent_quota_behind_a_gateway_fails_at_once(api):
    cause = '{"error": {"message": "Pay up", "type": "insufficient_quota", "code": null}}'
    api.play(refusal(429, "Provider returned error", code=429, metadata={"raw": cause}))
    assert open_session(api).do("go").stop == "error" and len(api.requests) == 1


@pytest.mark.parametrize("unwanted", ["FORBIDDEN", '"tool_calls"'])
@pytest.mark.parametrize("status", [400, 403])
def test_whatever_is_rejected_the_next_message_can_be_sent(api, unwanted, status):
    Path("a.txt").write_text("FORBIDDEN")
    fault = refusal(status, "It was flagged.")
    api.play(call("read_file", path="a.txt"), lambda request: fault if unwanted in request.text else say("ok"))

    assert open_session(api).do("go").stop == "error"
    assert open_session(api, continue_=True).do("next").stop == "done"

    sent = len(api.requests)
    assert open_session(api, continue_=True).do("and next").stop == "done" and len(api.requests) == sent + 1


@pytest.mark.parametrize(
    ("reply", "thought", "answer"),
    [
        ("<think>Hm, 3 < 4.</think>Seven.", "Hm, 3 < 4.", "Seven."),
        ("\n<think>Hm.</think>\n\nSeven.", "Hm.", "Seven."),
        ("<thought></thought>Seven.", "", "Seven."),
        ("<b>Use</b> <think>tags</think>.", "", "<b>Use</b> <think>tags</think>."),
    ],
)
@pytest.mark.parametrize("size", [1, 5, 100])
def test_think_tags_make_a_thought(api, reply, thought, answer, size):
    api.play(say(*(reply[start : start + size] for start in range(0, len(reply), size))))
    session = open_session(api)
    assert (session.do("go").answer, session.said(Text), session.said(Thought)) == (answer, answer, thought)


@pytest.mark.parametrize("ending", ["/v1?api-version=1", "/v1/?api-version=1", "/v1/chat/completions?api-version=1"])
def test_a_query_is_kept_and_thinking_can_be_off(api, ending):
    Visit(base_url=api.url + ending, model="local", thinking="off").do("go")
    assert api.requests[0].path == "/v1/chat/completions?api-version=1"
    assert api.requests[0].body["reasoning_effort"] == "none"


def test_a_model_that_needs_reasoning_off_says_so_and_the_task_is_kept(api):
    fault = refusal(400, "Function tools with reasoning_effort are not supported for this model.")
    api.play(lambda request: say("ok") if request.body.get("reasoning_effort") == "none" else fault)
    first = open_session(api)
    assert first.do("THE TASK").stop == "error" and "--thinking off" in first.said(Notice)
    assert open_session(api, continue_=True, thinking="off").do("go on").stop == "done"
    assert "THE TASK" in api.requests[-1].text


def test_a_pdf_goes_as_its_text(api):
    Path("a.pdf").write_bytes(pdf("THE WORDS"))
    assert open_session(api).do("sum up", "a.pdf").stop == "done"
    assert "THE WORDS" in api.requests[0].text and "base64" not in api.requests[0].text


def chunks(*items, done=True):
    return Reply(
        body="".join([*(f"data: {json.dumps(item)}\n\n" for item in items), "data: [DONE]\n\n" * done]).encode()
    )


def calling(arguments, **choice):
    delta = {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "search", "arguments": arguments}}]}
    return chunks({"choices": [{"delta": delta, "finish_reason": "tool_calls", **choice}]})


FOUR = {"choices": [{"delta": {"content": "4"}}]}
COUNTS = {"choices": [], "usage": {"prompt_tokens": 12, "completion_tokens": 1, "total_tokens": 303}}
# Each recording, our own reply of its shape, how the task ends, after how many requests, and what its events show.
QUIRKS = {
    "openrouter_cut_call.sse": (calling('{"a', native_finish_reason="max_output_tokens"), "error", 1, "output cap"),
    "groq_null_arguments.sse": (calling("null"), "done", 2, "arguments={}"),
    "snowflake_no_finish_reason.sse": (chunks(FOUR, COUNTS), "done", 1, "answer='4'"),
    "xai_reasoning_tokens.sse": (chunks(FOUR, COUNTS), "done", 1, "output_tokens=291"),
    "400_deepseek_unknown_model.json": (refusal(400, "The model names are a or b"), "error", 1, "Check the model"),
    "500_llamacpp_no_jinja.json": (refusal(500, "tools requires --jinja"), "error", 1, "Start the server again"),
}


@pytest.mark.parametrize("name", QUIRKS)
@pytest.mark.parametrize("source", ["recorded", "ours"])
def test_each_providers_quirk(agent, api, name, source):
    reply, stop, requests, shown = QUIRKS[name]
    if source == "recorded":
        if not (file := RECORDED / "openai" / name).exists():
            pytest.skip("the recordings are not here")
        reply = Reply(status=reply.status, body=file.read_bytes())

    api.play(reply, say("ok"))
    events = list(agent.run("THE TASK"))
    assert (events[-1].stop, len(api.requests)) == (stop, requests)
    assert shown in repr(events)
    assert "THE TASK" in json.dumps(agent.history)


def test_a_stream_with_counts_but_no_end_is_cut_off(agent, api):
    api.play(chunks(FOUR, COUNTS, done=False), say("ok"))
    assert list(agent.run("go"))[-1].answer == "ok"


def test_a_refusal_in_unknown_words_does_not_cost_the_task(agent, api):
    api.play(*[refusal(400, "Nein.")] * 3, say("ok"))
    assert [list(agent.run(task))[-1].stop for task in ("THE TASK", "again", "again")] == ["error", "error", "done"]
    assert "THE TASK" in api.requests[-1].text


def test_a_model_that_cannot_stop_reasoning_is_not_told_to(api):
    api.play(refusal(400, "Unsupported value: 'reasoning_effort' does not support 'none'. Use 'low' or 'xhigh'."))
    session = open_session(api, thinking="off")
    session.do("go")
    assert "does not take --thinking off" in session.said(Notice)
    assert "Responses API" in session.said(Notice)


def test_claude_is_asked_to_cache_unless_the_server_refuses_that(agent, api):
    api.play(say("ok"), refusal(400, "Unknown field: cache_control"), say("ok"))
    list(agent.run("go"))
    agent.model.name = "anthropic/claude-sonnet-4.6"
    assert list(agent.run("go"))[-1].stop == "done"
    assert [request.body.get("cache_control") for request in api.requests] == [None, {"type": "ephemeral"}, None]


def test_the_advice_for_small_models_comes_last(agent, api):
    list(agent.run("go"))
    assert api.requests[0].body["messages"][0]["content"].endswith("with no text before it.")
