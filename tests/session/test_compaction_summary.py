from types import SimpleNamespace

import pytest
from support.standin import PLACEHOLDER_SIGNATURE, broken_rule

from agent import UNSIGNED_THOUGHT, ToolCall, Usage, block_of, result_step, text_of
from agent_extras.session.compaction import HEADING, Compactor, message
from tools import Workspace


def answer(text):
    return {"type": "model_output", "content": [block_of(text)]}


def round_of(output):
    call = {"type": "function_call", "id": "c", "name": "search", "arguments": {}}
    return [dict(UNSIGNED_THOUGHT), call, result_step(ToolCall("c", "search", {}), output * 900)]


def reply(tokens=0):
    yield Usage(tokens, 0, 0)
    return [answer("THE SUMMARY")]


@pytest.fixture
def compactor():
    agent = SimpleNamespace(history=[], workspace=Workspace("."), request=lambda *_: reply(), compactions=[])
    return Compactor(agent, 1000, lambda: agent.compactions.append(1))


def compact(compactor):
    """Returns the user's messages that follow the summary."""
    list(compactor.compact())
    history = compactor.agent.history
    assert not broken_rule({"store": False, "input": history}, {PLACEHOLDER_SIGNATURE})
    assert text_of(history[:1]).startswith(HEADING)
    return [text_of([step]) for step in history[1:] if step["type"] == "user_input"]


def test_the_task_and_its_steering_outlast_every_compaction_and_end_with_the_task(compactor):
    history = compactor.agent.history
    history += [message("an old task"), *round_of("a"), answer("Finished.")]
    compactor.begin_task()
    huge_task = "x" * 60_000
    history += [message(huge_task), *round_of("b"), message("steer 1"), *round_of("c")]
    history += [answer("Done."), message("steer 2"), *round_of("d")]

    for output in "efg":
        history[:] = [dict(step) for step in history]  # it must not matter which objects the steps are
        assert compact(compactor) == [huge_task, "steer 1", "steer 2"]
        history += round_of(output)

    history.append(answer("Done at last."))
    compactor.begin_task()
    history += [message("a new task"), *round_of("h")]
    assert compact(compactor) == ["a new task"]
    assert len(compactor.agent.compactions) == 4


def test_results_that_the_model_has_not_seen_stay_whole_when_steering_follows_them(compactor):
    compactor.agent.history += [message("task"), *round_of("a"), *round_of("unseen"), message("steer")]
    assert compact(compactor) == ["task", "steer"]
    assert "unseen" * 900 in text_of(compactor.agent.history)


def test_the_count_of_tokens_is_set_after_a_resume_and_forgotten_by_a_reset(compactor):
    agent = compactor.agent
    agent.history = [message("task"), *round_of("a"), *round_of("b")]
    list(compactor.reply(lambda: reply(tokens=5000)))
    compactor.reset()
    list(compactor.reply(reply))
    assert not agent.compactions

    compactor.tokens = 5000
    list(compactor.reply(reply))
    assert agent.compactions and text_of(agent.history[1:2]) == "task"
