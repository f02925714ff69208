"""--attempts: a failed attempt is undone, and it all stays one task."""

from pathlib import Path

import pytest
from support.drive import make_repository, result_of, tree
from support.standin import call, say, shell
from support.undoing import open_session

from agent import UsageError, text_of
from agent_extras.receipt import receipt_lines
from agent_extras.session import finishing

CHECK = "grep right answer || { echo answer is $(cat answer); false; }"


def failing(command):
    return [shell(command), say("Surely done.")]


def run(*replies, session=None, **options):
    session = session or open_session(**{"check": CHECK, "attempts": 3} | options)
    session.agent.model.script = list(replies)
    *_, result = session.run("Answer it.")
    return session, result


@pytest.fixture(autouse=True)
def start(work, monkeypatch):
    monkeypatch.setattr(finishing, "CHANCES", 0)  # to mend the check within an attempt
    Path("answer").write_text("none\n")
    return tree()


def test_the_first_that_passes_stays_as_one_task(start):
    session, result = run(*failing("echo wrong > answer; touch litter"), shell("echo right >> answer"))
    assert (result.stop, result.extra["attempts"], result.extra["changed_files"]) == ("done", 2, ["answer"])
    assert result.stats.model_calls == 4
    assert "took 2 attempts" in "".join(receipt_lines(result.extra))
    assert Path("answer").read_text() == "none\nright\n"

    told = text_of(session.agent.history)
    assert told.startswith("Answer it.")
    assert "answer is wrong" in told
    assert "Surely" not in told

    session.close()
    resumed = open_session(continue_=True)
    assert text_of(resumed.agent.history) == told
    assert len(resumed.conversation.tasks()) == 1
    resumed.undo()
    assert tree() == start
    assert resumed.undo().status == "nothing"


def test_if_none_passes_the_last_stays():
    _, result = run(*failing("touch first"), *failing("touch second"), attempts=2)
    assert (result.stop, result.extra["attempts"]) == ("check_failed", 2)
    assert sorted(tree()) == ["answer", "second"]


def test_each_attempt_has_its_steps_and_hears_what_the_person_said():
    session = open_session(check=CHECK, attempts=2, max_steps=2)
    session.front_end.agrees = lambda *question: False

    def steered():
        session.steer("Use capitals.")
        return call("read_file", path="answer")

    _, result = run(steered, shell("touch x"), shell("echo right > answer"), session=session)
    assert (result.stop, result.extra["attempts"]) == ("done", 2)
    assert "Use capitals." in text_of(session.agent.history)


def test_a_failed_attempts_jobs_are_stopped_and_its_added_folder_is_undone(home):
    serving = call("start_job", command="sleep 60")
    (home / "lib").mkdir()
    replies = [serving, *failing("touch ~/lib/litter"), shell("echo right > answer")]
    with open_session(check=CHECK, attempts=2, add_dir=["~/lib"]) as session:
        _, result = run(*replies, session=session)
        assert not session.shared.jobs.running()
    assert (result.stop, tree(home / "lib")) == ("done", {})


def test_the_budget_is_for_all_attempts(api):
    flags = ["--direct", "-y", "--check", "false", "--max-steps", "1"]
    api.play(shell("touch first"))
    one_request = result_of(*flags, "go")["cost_usd"]
    api.play(*(shell(f"touch {number}") for number in range(9)))
    result = result_of(*flags, "--attempts", "9", "--max-cost", f"{one_request * 1.5:f}", "go")
    assert (result["attempts"], result["changed_files"]) == (2, ["1"])


@pytest.mark.parametrize(
    "command", ["touch ../elsewhere", "git -c user.name=t -c user.email=t@example.com commit -qam x", "rm -rf .git"]
)
def test_an_attempt_that_undo_cannot_take_back_stays(command):
    make_repository()
    session, result = run(*failing(f"echo wrong > answer; {command}"))
    assert (result.stop, result.extra["attempts"]) == ("check_failed", 1)
    assert Path("answer").read_text() == "wrong\n"


@pytest.mark.parametrize(
    "options", [{"check": None}, {"without": ["undo"]}, {"workspace": "~"}, {"attempts": 0}, {"attempts": 1.5}]
)
def test_it_is_refused_before_any_work(options):
    with pytest.raises(UsageError, match="attempts"):
        run(**options)
