"""Errors, patience and long replies, each through the SDK and with --direct."""

import base64
import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from support.drive import PNG, ROOT, write_setting
from support.standin import ERROR_SHAPES, Reply, call, error, interaction_events, long_reply, say, shaped_error

from agent import Agent, Gemini, Notice
from agent_extras import Session
from agent_extras.models import patience
from agent_extras.models.gemini import wire
from tools import Image


@pytest.fixture
def both(api):
    """Makes a Session for each way of posting."""
    with ExitStack() as stack:

        def make(**options):
            for direct in (False, True):
                session = Session(direct=direct, yes=True, no_save=True, without=["undo", "compaction"], **options)
                session.agent.model.first_wait = 0.001
                api.requests.clear()
                yield stack.enter_context(session)

        yield make


def outcome(session, task="go", attach=()):
    events = list(session.run(task, attach))
    return events[-1].stop, " ".join(event.text for event in events if isinstance(event, Notice))


def stream(*events):
    return Reply(body=b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events))


@pytest.mark.parametrize(("version", "path"), [("", "/v1beta"), ("beta", "/v1beta"), ("v1", "/v1")])
def test_both_ways_send_the_same_on_one_connection(both, api, work, monkeypatch, version, path):
    monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", version)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{api.url}/gateway/")
    (work / "a.png").write_bytes(PNG)
    sent = []
    for session in both(thinking="high", model="models/gemini-4-neon"):
        api.play(call("read_file", path="a.png"), say("ok"))
        assert outcome(session, "żółć \u2028 🙂")[0] == "done"
        assert len({request.port for request in api.requests}) == 1

        names = ("x-goog-api-key", "x-server-timeout", "content-type", "accept", "api-revision")
        sent.append([(one.path, one.body, [one.headers.get(name) for name in names]) for one in api.requests])

    assert sent[0] == sent[1] and sent[1][1][0] == f"/gateway{path}/interactions"
    assert sent[1][1][2][:2] == ["dummy-key-0000", "1200"]


def test_direct_in_the_settings_loads_no_sdk(api):
    write_setting("config.toml", "direct = true\n")
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); import agent; code = agent.main(['go'])\n"
        "print(code, [name for name in ('google.genai', 'pydantic') if name in sys.modules])"
    )
    api.play(error(503, "service_unavailable", "Please retry in 1ms"), say("ok"))
    done = subprocess.run([sys.executable, "-c", program], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout.endswith("0 []\n"), done


QUOTAS = "Quota exceeded for metric: generate_content_requests, limit: 20, model: gemini-4-hydrogen. " * 8
BLOCKS = ["safety", "prohibited_content", "spii", "blocklist", "content_blocked", "jailbreak", "language"]
SLIPS = ["malformed_tool_call", "unexpected_tool_call", "too_many_tool_calls", "missing_thought_signature"]
ROWS = [
    (429, "too_many_requests", "Please retry in 0.001s.", "done", "Trying again"),
    (429, "too_many_requests", "Please retry in 8h39m34s", "error", "8 h 39 min"),
    (429, "429", f"{QUOTAS} Please retry in 8h39m34s.", "error", "gemini-3.5-flash-lite"),
    (429, "too_many_requests", "limit: 0 on Free Tier. Please retry in 36s", "error", "billing"),
    (429, "quota_exceeded", "No more", "error", "quota is spent"),
    (500, "api_error", "Oops", "done", "Trying again"),
    (503, "service_unavailable", "Overloaded", "done", "2 of 8"),
    (504, "gateway_timeout", "Deadline", "done", "2 of 2"),
    (400, "invalid_request", "The input token count exceeds the maximum", "error", "/clear"),
    (400, 400, "API key not valid", "error", "aistudio.google.com/apikey"),
    (400, "invalid_request", "API key expired", "error", "aistudio.google.com/apikey"),
    (401, "UNAUTHENTICATED", "No", "error", "aistudio.google.com/apikey"),
    (429, "too_many_requests", "The token count exceeds the quota. Please retry in 1ms", "done", "Trying again"),
    (503, "service_unavailable", "Please retry in 2h", "error", "a wait of 2 h 0 min"),
    (401, "authentication", "Expired", "error", "aistudio.google.com/apikey"),
    (402, "payment_required", "Your prepayment credits are depleted", "error", "credits are depleted"),
    (403, "forbidden", "Not for you", "error", "Not for you"),
    (404, "not_found", "Use its successor", "error", "its successor"),
    (413, "payload_too_large", "Too large", "error", "/clear"),
    *[(400, code, "No", "error", code) for code in [*BLOCKS, "image_safety", "recitation"]],
    *[(400, code, "Slip", "done", "malformed call") for code in [*SLIPS, "malformed_function_call"]],
]


@pytest.mark.parametrize("shape", ERROR_SHAPES)
def test_each_error_is_met_alike_in_each_shape_and_the_next_message_is_sent(both, api, shape):
    said = []
    for session in both():
        for status, code, message, stop, shown in ROWS:
            api.requests.clear()
            api.play(shaped_error(shape, status, code, message), say("ok"))
            ended, notices = outcome(session)
            assert (ended, len(api.requests)) == (stop, 1 if stop == "error" else 2) and shown in notices, code
            said.append(notices.partition("until")[0])
        assert outcome(session)[0] == "done"
    assert said[: len(ROWS)] == said[len(ROWS) :]


def test_a_delay_may_be_in_the_header_or_the_details(both, api):
    details = json.dumps({"error": {"code": 429, "message": "Spent", "details": [{"retryDelay": "7200s"}]}})
    for session in both():
        for fault in (error(429, "x", "Spent", retry_after="7200"), Reply(status=429, body=details.encode())):
            api.play(fault)
            assert "2 h 0 min" in outcome(session)[1]


def test_a_stopped_server_is_named_alike(both, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        sdk, direct = map(outcome, both())
    assert sdk == direct and "Cannot reach the API" in direct[1]


GOOD, BAD = Image("image/png", PNG + b"good" * 3000), Image("image/png", PNG + b"bad" * 4000)


def sent_images(api):
    return [image for image in (GOOD, BAD) if base64.b64encode(image.data).decode() in api.requests[-1].text]


def test_a_bad_image_is_left_out_for_good_and_older_ones_stay(both, api):
    api.bad_media.add(base64.b64encode(BAD.data).decode())
    for session in both():
        stops = [outcome(session, attach=images)[0] for images in ([GOOD], [BAD], [])]
        assert stops == ["done"] * 3 and len(api.requests) == 4 and sent_images(api) == [GOOD]


def test_an_image_that_was_not_at_fault_is_kept(both, api):
    vague = error(400, "invalid_request", "This cannot be decoded.")
    for session in both():
        api.play(vague, vague, say("ok"))
        assert outcome(session, attach=[GOOD])[0] == "error" and not sent_images(api)
        assert outcome(session)[0] == "done" and sent_images(api) == [GOOD]


def test_older_media_give_way_in_a_request_that_is_too_large(both, api):
    for session in both():
        outcome(session, attach=[GOOD])
        api.most_bytes = api.requests[0].size + 8000
        assert outcome(session, attach=[BAD])[0] == "done" and sent_images(api) == [BAD]


VAGUE = error(400, "invalid_request", "Request contains an invalid argument.")


@pytest.mark.parametrize("task", ["POISON", "read it"], ids=["a message", "a result"])
def test_a_refused_input_gives_way_to_the_next_message(both, api, work, task):
    def answer(request):
        if "POISON" in request.text:
            return VAGUE
        return say("ok") if "next" in request.text else call("read_file", path="a.txt")

    (work / "a.txt").write_text("POISON")
    api.play(answer)
    for session in both():
        stop, notices = outcome(session, task, attach=[GOOD] if task == "read it" else [])
        assert stop == "error" and "send another message" in notices
        assert outcome(session, "next")[0] == "done" and "Withheld" in api.requests[-1].text
        assert outcome(session, "and next") == ("done", "")
        assert sent_images(api) == ([GOOD] if task == "read it" else [])


@pytest.mark.parametrize("refusals", [1, 2])
def test_an_input_that_was_not_at_fault_is_kept(both, api, refusals):
    for session in both():
        api.play(VAGUE)
        assert [outcome(session, "Keep me.")[0] for _ in range(refusals)] == ["error"] * refusals

        api.play(say("ok"))
        assert outcome(session) == ("done", "") and api.requests[-1].text.count("Keep me.") == refusals
        assert api.requests[-1].body["input"][0] == api.requests[0].body["input"][0]


def test_signatures_of_the_other_service_are_replaced(both, api):
    for session in both():
        api.play(say("ok"), error(400, "invalid_request", "Corrupted thought signature."), say("ok"))
        outcome(session)
        signature = session.agent.history[1]["signature"]
        assert outcome(session)[0] == "done" and signature not in api.requests[-1].text


def test_a_silent_reply_is_waited_for_visibly(both, api, monkeypatch):
    monkeypatch.setattr(patience, "SILENCE_NOTICE_SECONDS", 0.1)
    api.play(say("ok", silence=0.6))
    for session in both():
        session.load_model()
        stop, notices = outcome(session)
        assert (stop, len(api.requests), session.agent.model.timeout) == ("done", 1, 1200) and "silent" in notices


@pytest.mark.parametrize("reply", [say("ok", silence=2), say("ok", cut_after=3, stall=2)], ids=["at once", "midway"])
def test_a_reply_that_stays_silent_is_paid_for_only_twice(both, api, reply):
    api.play(reply)
    for session in both(timeout=0.3):
        stop, notices = outcome(session)
        assert (stop, len(api.requests)) == ("error", 2) and "fell silent" in notices


def test_so_is_one_that_is_cut_after_a_long_time(both, api, monkeypatch):
    monkeypatch.setattr(wire, "COSTLY_SECONDS", 0.01)
    api.play(say("ok", cut_after=3, stall=0.02))
    for session in both():
        assert (outcome(session)[0], len(api.requests)) == ("error", 2)


def test_a_finished_stream_that_stays_open_is_not_waited_for(both, api):
    api.play(say("ok", linger=3600))
    for session in both():
        assert outcome(session) == outcome(session) == ("done", "")


def test_a_long_reply_comes_in_parts_that_are_paid_for_once(both, api):
    api.play(long_reply("one ", "two ", "three"))
    for session in both():
        assert outcome(session) == ("done", "") and session.agent.result.answer == "one two three"
        assert [request.body.get("continuation_token") for request in api.requests] == [None, "1", "2"]


def test_a_model_that_refuses_the_raised_cap_goes_without(both, api):
    refusal = error(400, "invalid_request", "max_output_tokens must be at most 65536")
    api.play(lambda request: refusal if "max_output_tokens" in request.text else say("ok"))
    for session in both():
        assert outcome(session)[0] == outcome(session)[0] == "done" and len(api.requests) == 3


def test_another_model_gets_more_room_only_when_it_needs_it(both, api):
    api.play(long_reply("one ", "two ", "three"))
    for session in both(model="gemini-flash-latest"):
        assert "starts over" in outcome(session)[1] and session.agent.result.answer == "one two three"
        assert [request.body.get("continuation_token") for request in api.requests] == [None, None, "1", "2"]
        assert outcome(session)[0] == "done"


def test_unknown_steps_and_deltas_go_back_whole(both, api):
    novel = {"type": "novel_call", "id": "n1", "signature": "c2ln", "arguments": {"a": [1]}, "result": {"b": None}}
    sound = {"type": "sound", "data": "AAAA", "mime_type": "audio/wav"}
    events = list(interaction_events(say("Hear."), 1, "c2ln", 100))
    events.insert(-2, {"event_type": "step.delta", "index": 1, "delta": sound})
    for session in both():
        api.play(Reply(calls=[("read_file", {"path": "."})], first_steps=[novel]), stream(*events), say("ok"))
        assert outcome(session)[0] == outcome(session)[0] == "done"
        history = api.requests[-1].body["input"]
        assert history[1] == novel
        assert history[-2] == {"type": "model_output", "content": [{"type": "text", "text": "Hear."}, sound]}


def test_an_unknown_step_is_no_part_of_the_answer_and_a_count_may_be_null(both, api):
    novel = {"type": "novel", "id": "n1", "signature": "c2ln", "text": "aside", "content": ["aside"]}
    api.play(say("ok", first_steps=[novel], end={"usage": {"total_output_tokens": None}}))
    for session in both():
        events = list(session.run("go"))
        assert events[-1].answer == "ok" and "aside" not in repr(events) and session.agent.history[1] == novel


def test_what_another_provider_added_is_not_sent_to_gemini(api):
    agent = Agent(Gemini())
    agent.tell("Look.", BAD)
    agent.history[0]["provider"] = {"name": "elsewhere"}
    api.bad_media.add(base64.b64encode(BAD.data).decode())
    assert list(agent.run("go"))[-1].stop == "done"
    assert "elsewhere" not in api.requests[0].text and "provider" in agent.history[0]
