import itertools
from pathlib import Path

import pytest
from support.drive import cli, result_of
from support.standin import Reply, call, calls, error, say

TASK = "Read it all, and keep  THESE\nwords é."
FULL = error(400, "invalid_request", "The input token count exceeds the maximum number of tokens allowed.")
PLAN = [{"text": "the plan item", "status": "pending"}]


def reader(steps, summary=None):
    """A model that reads a new page at each step, and gives `summary` when it is sent no tools."""
    Path("f").write_text("".join(f"line {n} {'x' * 90}\n" for n in range(1100)))
    counter = itertools.count(1)

    def reply(request):
        if "tools" not in request.body:
            return summary or say("THE SUMMARY")
        read = call("read_file", path="f", offset=(n := next(counter)), limit=20)
        return say("finished") if n > steps else calls(call("update_plan", items=PLAN), read) if n == 1 else read

    return reply


def working(api):
    return [request for request in api.requests if "tools" in request.body]


def test_compacting_at_every_point_keeps_the_task_the_plan_and_the_latest_round(api):
    api.play(reader(30))
    done = cli("--compact-at", 1, TASK)
    assert (done.returncode, done.stdout) == (0, "finished\n" * 2)  # its open plan brings a reminder
    for n, request in enumerate(working(api)[2:-1], 2):
        summary, task = (step["content"][0]["text"] for step in request.body["input"][:2])
        assert "THE SUMMARY" in summary and "the plan item" in summary and task == TASK
        assert request.body["input"][-1]["result"][0]["text"].startswith(f"line {n - 1} ")


@pytest.mark.slow
def test_a_thousand_steps_run_with_bounded_requests(api):
    api.play(reader(999))
    result = result_of("--direct", "--compact-at", 20_000, "--max-steps", 1000, TASK)
    assert (result["stop"], result["stats"]["model_calls"]) == ("done", 1000)
    assert max(request.size for request in api.requests) < 90_000
    assert result["stats"]["output_tokens"] == 30 * len(api.requests)


@pytest.mark.parametrize("summary", [Reply(), error(500, "oops", "Down"), say(" ".join(map(str, range(30_000))))])
def test_a_bad_summary_leaves_the_history_and_trims_old_output(api, summary):
    api.play(reader(8, summary))
    assert "trimmed instead" in cli("--compact-at", 5000, TASK).stderr
    assert len(api.told()) == 9 and "Trimmed" in api.told()[1] and "Trimmed" not in api.told()[-1]


def test_a_full_context_is_compacted_even_if_the_summary_does_not_fit_at_first(api):
    model = reader(20)
    api.play(lambda request: FULL if request.size > (20_000 if "tools" in request.body else 6000) else model(request))
    assert result_of(TASK)["stop"] == "done" and "THE SUMMARY" in api.requests[-1].text


def test_a_context_that_cannot_be_made_to_fit_is_a_clear_error(api):
    api.play(FULL)
    assert "no longer fits" in cli(TASK).stderr and len(api.requests) == 1


def test_compact_exit_resume(api, terminal):
    api.play(reader(6))
    terminal().enter("task").see("done ·").enter("/compact").see("Compacted").enter("/exit").exit_code()
    cli("-c", "next")
    assert "THE SUMMARY" in api.requests[-1].text and "line 1 " not in api.requests[-1].text


def test_what_was_read_is_forgotten(api):
    Path("small").write_text("x\n" * 2000)
    script = [call("read_file", path="small"), call("search", pattern="y"), say("summary")]
    api.play(*script, call("write_file", path="small", content=""), say("summary"), say("ok"))
    cli("-y", "--compact-at", 1000, TASK)
    assert "not read" in api.told()[-1]


def test_go_on_keeps_the_task_that_it_refers_to_and_its_attachment(api):
    Path("spec").write_text("THE SPEC")
    api.play(reader(8))
    cli("--max-steps", 3, "build @spec")
    cli("-c", "--compact-at", 1, "go on")
    assert all(words in api.requests[-1].text for words in ("THE SUMMARY", "THE SPEC", "build @spec", "go on"))
