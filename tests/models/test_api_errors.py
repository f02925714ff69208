import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import PNG, RECORDED, cli
from support.standin import Reply, call, calls, error, interaction_events, say, shell

from agent import Agent, Gemini, Notice, Thought, ToolCall


def stream(*events):
    return b"".join(b"data: %s\n\n" % json.dumps(event, ensure_ascii=False).encode() for event in events)


def events(reply):
    return list(interaction_events(reply, 1, "c2ln", 100))


def notices(happened):
    return " ".join(event.text for event in happened if isinstance(event, Notice))


def recorded(name):
    file = RECORDED / "gemini" / name
    if not file.exists():
        pytest.skip("the recordings are not here")
    return Reply(status=int(name[:3]) if name[0].isdigit() else 200, body=file.read_bytes())


def test_the_request(api):
    list(Agent(Gemini(thinking="high")).run("hi"))
    list(Agent().run("hi"))
    first, second = api.requests
    assert first.path == "/v1beta/interactions" and first.body["model"] == "gemini-4-hydrogen"
    assert first.body["generation_config"] == {"thinking_summaries": "auto", "thinking_level": "high"}
    assert "thinking_level" not in second.text and "additionalProperties" not in second.text
    assert "workspace" not in json.dumps([tool["parameters"] for tool in second.body["tools"]])
    assert len(second.body["tools"]) == 6 and second.size <= 4000


def test_the_api_version_can_be_chosen(api, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", "v1")
    list(Agent().run("hi"))
    assert api.requests[0].path == "/v1/interactions"


@pytest.mark.parametrize(
    ("name", "stop", "requests", "shown"),
    [
        ("400_bad_key.json", "error", 1, "aistudio.google.com/apikey"),
        ("400_overflow.json", "error", 1, "/clear"),
        ("400_sse_framed.sse", "error", 1, "(400): Request contains an invalid argument."),
        ("400_thinking_level.json", "error", 1, "other thinking level"),
        ("402_credits.json", "error", 1, "credits are depleted"),
        ("404_retired_model.json", "error", 1, "gemini-3.5-flash-lite"),
        ("incomplete_thought_only.sse", "error", 1, "output cap"),
        ("empty_thought_only.sse", "done", 2, "was empty"),
        ("cached_text.sse", "done", 1, "input_tokens=36402, cached_tokens=34348, output_tokens=157"),
        ("text_after_tool.sse", "done", 1, "answer='The weather in San Francisco right now"),
        ("call_no_args.sse", "done", 2, "name='make_ticket', arguments={}"),
        ("tool_call.sse", "done", 2, "arguments={'location': 'San Francisco'}"),
        ("parallel_calls.sse", "done", 2, "arguments={'city': 'Porto'}"),
    ],
)
def test_recorded_replies(agent, api, name, stop, requests, shown):
    api.play(recorded(name), say("ok"))
    happened = list(agent.run("go"))
    assert (happened[-1].stop, len(api.requests)) == (stop, requests) and shown in repr(happened)


def test_the_request_after_parallel_calls_is_the_recorded_one(api):
    def get_weather(city: str) -> str:
        return {"Lisbon": "18 C, sunny", "Porto": "16 C, rain"}[city]

    expected = json.loads(recorded("parallel_calls.next-request.json").body)["input"]
    api.play(recorded("parallel_calls.sse"), say("ok"))
    list(Agent(tools=[get_weather], approve=lambda request: True).run(expected[0]["content"][0]["text"]))
    assert api.requests[1].body["input"] == expected


PARTIAL = events(calls(shell("touch x"), pieces=["partial"]))
FAULTS = {
    "cut": Reply(body=stream(*PARTIAL[:-1])),
    "cut in a line": Reply(body=stream(*PARTIAL)[:-30]),
    "silent": calls(shell("touch x"), pieces=["partial"], cut_after=12, stall=3),
    "half the arguments": Reply(body=stream(*PARTIAL[:-3], *PARTIAL[-2:])),
    "malformed": error(400, "malformed_tool_call", "Bad call"),
    "error event": Reply(body=stream(*PARTIAL[:-1], {"event_type": "error", "error": {"code": "gateway_timeout"}})),
    "bare error": Reply(body=stream(*PARTIAL[:-1]) + b'{\n "error": {"code": 503, "message": "busy"}\n}\n'),
    "failed": calls(shell("touch x"), end={"status": "failed"}),
    "gateway": Reply(status=502, body=b"<html>Bad gateway</html>"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_visibly_and_nothing_of_it_is_kept(agent, api, work, fault):
    agent.model.timeout = 1.5
    api.play(FAULTS[fault], say("ok"))
    happened = list(agent.run("go"))
    assert "Trying again" in notices(happened) and ("partial" in repr(happened)) <= ("starts over" in notices(happened))
    assert (happened[-1].answer, happened[-1].stats.model_calls) == ("ok", 1)
    assert api.requests[0].body == api.requests[1].body and not (work / "x").exists()


@pytest.mark.parametrize(("failures", "stop"), [(5, "done"), (7, "done"), (8, "error")])
def test_a_request_is_tried_eight_times(agent, api, failures, stop):
    api.play(*[error(503, "service_unavailable", "Overloaded")] * failures, say("ok"))
    assert list(agent.run("go"))[-1].stop == stop and len(api.requests) == min(failures + 1, 8)


def test_a_short_limit_is_waited_out_with_a_countdown(terminal, api):
    api.play(error(429, "too_many_requests", "Please retry in 2.4s"), say("ok"))
    assert terminal("go").see("Trying again in 2 s").see("1 s · Waiting").exit_code() == 0


def test_a_daily_limit_fails_at_once_and_another_model_carries_on(terminal, api, either):
    spent = error(429, "too_many_requests", "Please retry in 8h39m34s", retry_after="31174")
    api.play(shell("echo kept"), spent, say("ok"))
    screen = terminal(*either, columns=300).enter("go").see("8 h 39 min").see("gemini-3.5-flash-lite")
    screen.enter("/model gemini-3.5-flash-lite").enter("go on").see("done ·")
    assert (
        len(api.requests) == 3 and api.requests[2].body["model"] == "gemini-3.5-flash-lite" and "kept" in api.told()[0]
    )


def test_after_the_retries_the_repl_keeps_the_work(terminal, api):
    api.play(shell("echo kept"), *[error(503, "service_unavailable", "Please retry in 0.01s")] * 8, say("ok"))
    terminal().enter("go").see("conversation is kept").enter("go on").see("done ·")
    assert "kept" in api.told()[0]


def test_a_reply_cut_by_the_output_cap_runs_nothing_and_is_not_done(agent, api, work):
    api.play(calls(shell("touch x"), pieces=["half"], end={"status": "incomplete"}))
    assert list(agent.run("go"))[-1].stop == "error" and not (work / "x").exists() and len(agent.history) == 1


def test_a_long_reply_is_continued(agent, api):
    api.play(say("one ", end={"status": "requires_continuation", "continuation_token": "T"}), say("two"))
    result = list(agent.run("go"))[-1]
    assert (result.answer, result.stats.model_calls, result.stats.output_tokens) == ("one two", 1, 60)
    assert api.requests[1].body == api.requests[0].body | {"continuation_token": "T"}


def test_unknown_steps_are_kept_and_unsigned_thoughts_are_not(agent, api):
    novel = {"event_type": "step.start", "index": 9, "step": {"type": "novel", "field": 1}}
    given = [
        event for event in events(calls(shell("ls"), thought="**Hm**", pieces=["a\u2028b"])) if "c2ln" not in str(event)
    ]
    api.play(Reply(body=stream(*given[:-1], novel, given[-1])), say("ok"))
    assert Thought("**Hm**") in list(agent.run("go"))
    assert novel["step"] in api.requests[1].body["input"] and "Hm" not in api.requests[1].text
    assert "a\u2028b" in api.requests[1].text


@pytest.mark.parametrize(
    ("content", "sign", "refusal", "stop"),
    [
        (b"poison", "poison", error(400, "safety", "No"), "error"),
        (PNG, "image/png", error(400, "bad", "Unable to process image"), "done"),  # it is tried without the image
    ],
    ids=["blocked", "image"],
)
def test_rejected_content_does_not_spoil_the_conversation(agent, api, work, content, sign, refusal, stop):
    (work / "f").write_bytes(content)
    api.play(call("read_file", path="f"), lambda request: refusal if sign in request.text else say("ok"))
    assert list(agent.run("go"))[-1].stop == stop
    assert list(agent.run("something else"))[-1].stop == "done"


def test_a_stopped_server_and_a_wrong_address_are_named(api, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url in (f"http://127.0.0.1:{closed.getsockname()[1]}", "nonsense"):
            monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)
            done = cli("go")
            assert done.returncode == 1 and "base URL" in done.stderr


def test_any_cut_or_corruption_gives_a_reply_or_a_clear_error(agent, api):
    whole = stream(*events(calls(call("update_plan", items=[]), pieces=["é", "b"], thought="t")))
    agent.model.patience, agent.max_steps = 0, 1

    @given(st.integers(0, len(whole)), st.sampled_from([0, 1, 5, 90, len(whole)]), st.binary(max_size=3))
    def check(at, dropped, noise):
        agent.clear()
        api.play(Reply(body=whole[:at] + noise + whole[at + dropped :]))
        happened = list(agent.run("go"))
        if happened[-1].stop == "error":
            assert notices(happened) and len(agent.history) == 1 and ToolCall not in map(type, happened)
        else:
            assert len(agent.history) > 1

    check()
