import contextlib
import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drive import written_pid
from support.standin import Reply, call, calls, error, say, shell

from tools import Tool


@pytest.mark.slow
def test_ctrl_c_in_the_second_of_three_calls(terminal, api, either):
    api.play(calls(shell("touch one"), shell("echo so far; echo $$ > two; sleep 300"), shell("touch three")), say("ok"))
    screen = terminal(*either, "-y").enter("go")
    written_pid("two")
    screen.see("  so far").keys("\x03").see("cancelled").enter("carry on").see("done ·")
    first, second, third = api.told()
    assert "Exit code 0" in first and "Interrupted" in second and "so far" in second and "Not run" in third
    assert not Path("three").exists()


def test_ctrl_c_while_the_reply_streams_keeps_none_of_it(terminal, api, either):
    api.play(say("partial\n", *["more\n"] * 100, delay=0.2), say("ok"))
    terminal(*either).enter("first task").see("partial").keys("\x03").see("cancelled").enter("second").see("done ·")
    assert "partial" not in api.requests[1].text and "first task" in api.requests[1].text


FATES = st.sampled_from(["yes", "yes", "no", "ctrl-c at the prompt", "ctrl-c inside", "raises"])
REPLIES = st.tuples(
    st.sampled_from(["whole"] * 4 + ["cut", "capped", "503", "400", "empty"]), st.lists(FATES, max_size=3)
)


@pytest.mark.slow
def test_whatever_happens_the_next_request_is_valid_and_no_call_runs_twice_or_without_its_yes(agent, api):
    def act(number: int, fate: str) -> str:
        ran.append(number)
        if fate in ("ctrl-c inside", "raises"):
            raise RuntimeError if fate == "raises" else KeyboardInterrupt
        return str(number)

    def approve(request):
        if "at the prompt" in request.detail:
            raise KeyboardInterrupt
        return '"no"' not in request.detail

    @given(
        st.lists(REPLIES, max_size=5), st.lists(st.tuples(st.integers(0, 15), st.booleans()), min_size=1, max_size=3)
    )
    def check(replies, stops):
        numbers, script, may_run = itertools.count(), [], set()
        for kind, fates in replies:
            made = [call("act", number=next(numbers), fate=fate) for fate in fates]
            options = {"cut": {"cut_after": 8 + 4 * len(made)}, "capped": {"end": {"status": "incomplete"}}}.get(
                kind, {}
            )
            faults = {"503": error(503, "busy", "Busy"), "400": error(400, "invalid_request", "No"), "empty": Reply()}
            script.append(faults.get(kind) or calls(*made, pieces=["text"], **options))
            allowed = itertools.takewhile(lambda a: a["fate"] != "no", (one.calls[0][1] for one in made))
            may_run |= {a["number"] for a in allowed if kind == "whole" and "prompt" not in a["fate"]}
        for state in (agent, ran, api.requests):
            state.clear()
        api.play(*script, say("end"))
        for taken, interrupt in stops:
            events = agent.run("go")
            list(itertools.islice(events, taken))
            with contextlib.suppress(KeyboardInterrupt, StopIteration):
                events.throw(KeyboardInterrupt) if interrupt else None
        api.play(say("end"))
        assert list(agent.run("finish"))[-1].stop == "done" and not api.violations
        assert len(set(ran)) == len(ran) and set(ran) <= may_run
        sent = [step["arguments"]["number"] for step in api.requests[-1].body["input"] if "arguments" in step]
        assert [number for number, told in zip(sent, api.told(), strict=True) if "Not run" not in told] == ran
        inputs = [request.body["input"] for request in api.requests]
        without_nudges = [[step for step in steps if "reply was empty" not in str(step)] for steps in inputs]
        for earlier, later in itertools.pairwise(without_nudges):
            assert later[: len(earlier)] == earlier or "Withheld" in str([earlier, later])  # after two refusals

    ran = []
    agent.tools, agent.approve = {"act": Tool.of(act)}, approve
    check()
