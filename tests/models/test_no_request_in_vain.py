"""Long replies, empty replies, optional fields and the flex tier: no request is made twice or priced wrongly."""

import copy
import json
import os

import pytest
from support.drive import PNG
from support.standin import Reply, call, error, interaction_events, say

from agent import Notice, Text, Usage
from agent_extras import Session
from agent_extras.conversations.turns import Turn
from tools import Image

BUSY = error(503, "service_unavailable", "Overloaded")
VAGUE = error(400, "invalid_request", "Request contains an invalid argument.")
USAGE = {"total_input_tokens": 57_963, "total_output_tokens": 5002}
CHECKPOINT = {"event_type": "interaction.status_update", "continuation_token": "T", "usage": USAGE}
FIRST_PART = say(
    "one ", end={"status": "requires_continuation", "continuation_token": "T", "usage": {"total_output_tokens": 65_536}}
)


def new_session(**options):
    session = Session(**{"direct": True} | options, yes=True, no_save=True, without=["undo", "compaction"])
    session.agent.model.first_wait = 0.001
    return session


class Run:
    def __init__(self, **options):
        with new_session(**options) as session:
            self.events = list(session.run("go"))
            self.history = session.agent.history
        self.result = self.events[-1]
        self.cost = self.result.extra["cost_usd"]
        self.notices = " ".join(event.text for event in self.events if isinstance(event, Notice))
        self.shown = "".join(event.text for event in self.events if isinstance(event, Text))


def sent(api, field):
    return [(request.body | request.body["generation_config"]).get(field) for request in api.requests]


def stream(*events):
    return Reply(body=b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events))


def broken_after_checkpoint(*ending):
    *start, kept, lost, _, _ = interaction_events(say("one ", "LOST"), 1, "c2ln", 100)
    return stream(*start, kept, CHECKPOINT, lost, *ending)


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("fault", [BUSY, say("LOST", cut_after=7)], ids=["overload", "cut"])
def test_only_the_part_that_failed_is_tried_again(api, fault, direct):
    api.play(FIRST_PART, fault, fault, fault, say("two"))
    run = Run(direct=direct)
    assert sent(api, "continuation_token") == [None, "T", "T", "T", "T"]
    assert run.result.answer == run.shown == "one two"


def test_an_export_keeps_the_text_before_a_failed_part(api):
    api.play(FIRST_PART, BUSY, say("two"))
    turn = Turn(text="one ")
    turn.interrupt(next(event for event in Run().events if isinstance(event, Notice)))
    assert turn.text == "one "


def test_a_part_that_keeps_failing_does_not_buy_the_first_again(api):
    api.play(FIRST_PART, BUSY)
    run = Run()
    assert sent(api, "continuation_token") == [None] + ["T"] * 8
    assert (run.result.stop, run.result.stats.output_tokens) == ("error", 65_536)


def test_a_refused_token_starts_the_reply_over(api):
    api.play(FIRST_PART, error(400, "invalid_request", "The token has expired."), say("anew"))
    assert Run().result.answer == "anew"
    assert sent(api, "continuation_token") == [None, "T", None]


@pytest.mark.parametrize("ending", [[], [{"error": {"code": "gateway_timeout"}}]], ids=["cut", "error"])
def test_a_broken_stream_goes_on_from_its_checkpoint(api, ending):
    api.play(broken_after_checkpoint(*ending), say("two", input_tokens=7))
    run = Run()
    assert sent(api, "continuation_token") == [None, "T"]
    assert run.result.answer == run.shown == "one two"
    assert (run.result.stats.input_tokens, run.result.stats.output_tokens) == (57_970, 5032)


def test_a_checkpoint_of_a_whole_reply_is_not_counted_twice(api):
    *events, end = interaction_events(say("one"), 1, "c2ln", 100)
    api.play(stream(*events, CHECKPOINT, end))
    usages = [event.to_json() for event in Run().events if isinstance(event, Usage)]
    assert usages == [{"type": "usage", "input_tokens": 100, "cached_tokens": 0, "output_tokens": 30}]


def test_a_reply_that_is_blocked_after_a_checkpoint_is_still_paid_for(api):
    api.play(broken_after_checkpoint({"error": {"code": "recitation"}}))
    run = Run()
    assert (run.result.stop, len(api.requests)) == ("error", 1)
    assert run.cost == pytest.approx(0.1245, abs=0.0001)


@pytest.mark.parametrize(("stop", "text"), [("cancelled", "one "), ("loop", "again " * 2000)], ids=["cancel", "loop"])
def test_a_reply_that_is_given_up_after_a_checkpoint_is_still_paid_for(api, stop, text):
    *events, end = interaction_events(say(text), 1, "c2ln", 100)
    api.play(stream(CHECKPOINT | {"continuation_token": None}, *events, end))
    with new_session() as session:
        for event in session.run("go"):
            if event == Text("one "):
                session.cancel()
    assert event.stop == stop
    assert event.extra["cost_usd"] == pytest.approx(0.1245, abs=0.0001)


def test_a_checkpoint_within_a_call_is_not_gone_on_from(api):
    *start, _, _, _, _ = interaction_events(call("read_file", path="a"), 1, "c2ln", 100)
    api.play(stream(*start, CHECKPOINT), say("ok"))
    assert Run().result.stats.tool_calls == 0
    assert sent(api, "continuation_token") == [None, None]


@pytest.mark.parametrize(
    "dear", [FIRST_PART, broken_after_checkpoint(), Reply(input_tokens=100_000)], ids=["part", "checkpoint", "empty"]
)
def test_no_further_request_is_made_once_the_money_is_spent(api, dear):
    api.play(dear)
    run = Run(max_cost=0.10)
    assert (run.result.stop, len(api.requests)) == ("max_cost", 1)
    assert run.cost > 0.10


def test_a_whole_reply_that_overshoots_the_budget_is_kept(api):
    api.play(say("ok", input_tokens=100_000))
    assert Run(max_cost=0.10).result.stop == "done"


@pytest.mark.parametrize("empty", [Reply(), say(" \n")])
def test_an_empty_reply_gets_a_nudge_that_stays_out_of_the_conversation(api, empty):
    api.play(empty, say("ok"))
    run = Run()
    assert ["reply was empty" in request.text for request in api.requests] == [False, True]
    assert "empty" not in json.dumps(run.history)


@pytest.mark.parametrize("overloads", [0, 4])
def test_an_empty_reply_is_paid_for_four_times_at_most(api, overloads):
    api.play(*[BUSY] * overloads, Reply())
    assert (Run().result.stop, len(api.requests)) == ("error", overloads + 4)


@pytest.mark.parametrize(
    ("model", "other"), [("gemini-4-hydrogen", "gemini-3.8-flash"), ("gemini-3.8-flash", "gemini-3.5-flash-lite")]
)
def test_a_lasting_overload_names_another_model(api, model, other):
    api.play(BUSY)
    assert Run(model=model).notices.count(f"try {other}") == 1


@pytest.mark.parametrize(
    ("field", "value", "refusal"),
    [
        ("tool_choice", "validated", "Invalid value at 'generation_config.tool_choice'"),
        ("service_tier", "flex", "Flex is not supported for this model"),
    ],
)
def test_a_refused_field_is_done_without_from_then_on(api, field, value, refusal):
    api.play(error(400, "invalid_request", refusal), call("read_file", path="."), say("ok"))
    assert Run(flex=True).result.stop == "done"
    assert sent(api, field) == [value, None, None]


def test_a_refusal_without_a_cause_is_tried_again_without_the_tool_choice(api):
    api.play(VAGUE, say("ok"))
    assert Run().result.stop == "done"
    assert sent(api, "tool_choice") == ["validated", None]


def test_a_tool_choice_that_the_model_has_accepted_is_not_blamed(api):
    api.play(call("read_file", path="."), VAGUE)
    assert Run().result.stop == "error"
    assert sent(api, "tool_choice") == ["validated", "validated"]


@pytest.mark.parametrize("said", ["Thinking level XHIGH is not supported.", "Request contains an invalid argument."])
@pytest.mark.parametrize("is_gemini", [True, False])
def test_a_thinking_level_that_the_model_lacks_is_named(api, said, is_gemini):
    api.play(error(400, "invalid_request", said))
    notices = Run(model="gemini-3.8-flash", thinking="xhigh", base_url="" if is_gemini else f"{api.url}/v1").notices
    assert "--thinking" in notices
    assert "another message" not in notices


@pytest.mark.parametrize(("served", "cost"), [("flex", 0.75), ("standard", 1.5)])
def test_a_request_is_priced_by_the_tier_that_served_it(api, served, cost):
    api.play(say("ok", end={"service_tier": served, "usage": {"total_input_tokens": 1_000_000}}))
    assert Run(flex=True).cost == cost


@pytest.mark.parametrize("shed", [BUSY, error(429, "too_many_requests", "No capacity")])
def test_a_request_that_is_shed_too_often_goes_to_the_standard_tier_and_the_next_is_flex_again(api, shed):
    api.play(*[shed] * 4, call("read_file", path="."), say("ok"))
    run = Run(flex=True)
    assert sent(api, "service_tier") == ["flex"] * 3 + [None, None, "flex"]
    assert run.notices.count("standard tier") == 1


def test_no_tier_is_asked_for_and_no_advice_for_small_models_is_given(api):
    Run()
    assert sent(api, "service_tier") == [None]
    assert "start with the tool call" not in api.requests[0].text


def test_a_request_that_fails_leaves_the_history_as_it_was(api):
    api.play(error(400, "invalid_request", "Unable to process the image."), BUSY)
    with new_session() as session:
        session.agent.tell("Look.", Image("image/png", PNG))
        before = copy.deepcopy(session.agent.history)
        assert list(session.run("go"))[-1].stop == "error"
        assert "image/png" not in api.requests[-1].text
        assert session.agent.history[:1] == before


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
@pytest.mark.parametrize("way", ["sdk", "direct", "other"])
def test_closed_sessions_keep_no_connection(api, way):
    def connections():
        ports = {f":{request.port:04X}" for request in api.requests}
        with open("/proc/self/net/tcp") as table:
            rows = [line.split() for line in table]
        return [row for row in rows if row[1][-5:] in ports and row[2].endswith(f":{api.server_port:04X}")]

    options = {"base_url": f"{api.url}/v1", "model": "local"} if way == "other" else {"direct": way == "direct"}
    with new_session(**options) as session:
        list(session.run("go"))
        assert [row[3] for row in connections()] == ["01"]  # established
    assert "01" not in [row[3] for row in connections()]
