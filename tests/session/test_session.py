"""Session from Python: with no terminal, on any thread, several at once."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.drive import is_alive, wait_until, write_setting, written_pid
from support.standin import StandIn, call, calls, error, say, shell

from agent import Gemini, UsageError
from agent_extras import Session
from agent_extras._seam import wrap
from tools import Tool, safe


def yes(request):
    return True


def write(path, content="x"):
    return call("write_file", path=path, content=content)


def result_of(session, task="go"):
    *_, result = session.run(task)
    return result


def kinds_of_steps(request):
    return [step["type"] for step in request.body["input"]]


@pytest.fixture
def session(api):
    with Session(approve=yes) as made:
        yield made


@pytest.fixture
def worker():
    pool = ThreadPoolExecutor(4)
    yield pool
    pool.shutdown(wait=False)


def test_it_prints_nothing_and_leaves_the_process_as_it_was(api, work, capfd):
    (work / "project").mkdir()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    variables = dict(os.environ)
    api.play(calls(write("a"), shell("echo made > b")), say("Made."))

    with Session("project", approve=yes, check="test -e b") as session:
        events = list(session.run("go"))
        result = events[-1].to_json()
        assert [event.type for event in events].count("result") == 1
        assert (result["stop"], result["changed_files"], result["check"]) == ("done", ["a", "b"], "passed")
        assert result["cost_usd"] > 0

        assert session.undo().status == "done" and not os.listdir("project")
        assert session.redo().status == "done" and sorted(os.listdir("project")) == ["a", "b"]

    assert capfd.readouterr() == ("", "") and Path.cwd() == work and dict(os.environ) == variables
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]


def test_the_users_settings_are_read_only_if_asked_for(api):
    write_setting("config.toml", 'yes = true\nmodel = "from-the-file"')
    api.play(write("a"), say("ok"))
    with Session() as session:
        assert result_of(session).stop == "needs_approval" and not os.listdir()

    api.play(write("a"), say("ok"))
    with Session(settings=True, max_steps=7) as session:
        assert result_of(session).stop == "done" and session.agent.max_steps == 7
    assert os.listdir() == ["a"] and api.requests[-1].body["model"] == "from-the-file"


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"workspace": "missing"}, UsageError, "not a folder"),
        ({"sandbx": True}, TypeError, "sandbx"),
        ({"yes": "no"}, TypeError, "True or False"),
        ({"max_steps": 0}, UsageError, "above 0"),
        ({"timeout": None}, UsageError, "above 0"),
        ({"check": ["pytest"]}, TypeError, "a string"),
        ({"thinking": "hard"}, UsageError, "one of"),
        ({"check": " "}, UsageError, "empty"),
        ({"allow": ["make; rm x"]}, UsageError, "make; rm x"),
        ({"resume": "nothing"}, UsageError, "saved"),
    ],
)
def test_a_wrong_option_is_refused_at_once(api, options, kind, cause):
    with pytest.raises(kind, match=cause):
        Session(**options)


def test_a_conversation_is_saved_compacted_and_resumed(api):
    Path("long").write_text("a line of text\n" * 1000)
    api.play(call("read_file", path="long"), say("First."), say("Second."), say("A summary."), say("Third."))
    with Session() as session:
        result_of(session, "one")
        result_of(session, "two")
        session.compact()
        saved = session.conversation.id

    with Session(resume=saved) as session:
        assert result_of(session, "three").answer == "Third."
    assert "A summary." in api.requests[-1].text and "a line of text" not in api.requests[-1].text


def test_several_work_at_once_on_their_own_threads(api, work, worker):
    all_running = threading.Barrier(3, timeout=30)

    def reply(request):
        if request.body["input"][-1]["type"] == "function_result":
            return say("ok")
        all_running.wait()
        name = request.body["input"][0]["content"][0]["text"]
        return calls(write(f"{name}.txt"), shell("rm old"))

    def work_in(name):
        (work / name).mkdir()
        (work / name / "old").write_text(name)
        with Session(name, approve=yes) as session:
            changed = result_of(session, name).extra["changed_files"]
            if name != "c":
                session.undo()
        return changed, os.listdir(name)

    api.play(reply)
    assert list(worker.map(work_in, "abc")) == [
        (["a.txt", "old"], ["old"]),
        (["b.txt", "old"], ["old"]),
        (["c.txt", "old"], ["c.txt"]),
    ]


def test_a_second_task_cannot_begin_while_one_runs(session, api, worker):
    api.play(shell("echo $$ > pid; sleep 60"))
    running = worker.submit(result_of, session)
    written_pid("pid")

    for act in (lambda: result_of(session), session.undo, session.redo, session.rewind):
        with pytest.raises(RuntimeError, match="is running"):
            act()
    session.cancel()
    assert running.result(30).stop == "cancelled" and os.path.exists("pid")


def test_an_abandoned_task_can_be_undone_and_followed_by_another(session, api):
    api.play(calls(write("a"), write("b")), say("ok"))
    events = session.run("go")
    next(event for event in events if event.type == "tool_result")

    assert session.undo().status == "done" and not os.listdir()
    assert result_of(session).answer == "ok" and not os.listdir()


def test_a_task_given_to_the_agent_beneath_is_undone_by_itself(session, api):
    api.play(write("a"), say("ok"), write("b"), say("ok"))
    result_of(session)
    session.cancel()
    assert result_of(session.agent).extra["changed_files"] == ["b"]
    assert session.undo().restored == ["b"] and os.listdir() == ["a"]


def test_ones_own_commands_run_after_a_cancel_and_without_the_models_tool(api):
    with Session(tools=[], check="touch checked") as session:
        assert result_of(session).stop == "done"
        session.cancel()
        assert "Exit code 0" in session.run_approved_command("sleep 0.1; test -e checked")


def test_one_path_can_be_attached_without_a_list(session, api):
    Path("a.txt").write_text("ITS CONTENT")
    list(session.run("go", attach="a.txt"))
    assert len(api.requests[0].body["input"]) == 2 and "ITS CONTENT" in api.requests[0].text


# Steering


def test_a_message_stops_the_changes_that_have_not_begun_and_joins_the_next_request(session, api):
    api.play(calls(write("a"), write("b"), call("read_file", path="a")), say("As you wish."))
    kinds = []
    for event in session.run("go"):
        kinds.append(event.type)
        if event.type == "tool_result" and "Created a" in event.text:
            session.steer("leave b alone")

    created, held_back, read = api.told()
    assert os.listdir() == ["a"] and "new message" in held_back and read == "x"
    assert kinds_of_steps(api.requests[1])[-2:] == ["function_result", "user_input"]
    assert "leave b alone" in api.requests[1].text and kinds.count("steer") == 1


def test_a_message_that_comes_while_the_person_is_asked_is_heard_too(api):
    api.play(calls(write("a"), write("b")), say("ok"))
    with Session(approve=lambda request: session.steer("only that one") or True) as session:
        result_of(session)
    assert os.listdir() == ["a"] and "only that one" in api.requests[1].text


@pytest.mark.parametrize("speak", ["steer", "tell"])
def test_a_message_during_the_last_reply_gets_a_further_request(session, api, speak):
    def reply_and_interrupt(request):
        (session.steer if speak == "steer" else session.agent.tell)("one more thing")
        return say("First.")

    api.play(reply_and_interrupt, say("Second."))
    assert result_of(session).answer == "Second."
    assert kinds_of_steps(api.requests[1]) == ["user_input", "thought", "model_output", "user_input"]


def test_a_message_during_the_check_is_not_left_waiting(api, worker):
    api.play(say("First."), say("Second."))
    with Session(check="echo $$ > pid; until [ -e go-on ]; do sleep 0.01; done") as session:
        running = worker.submit(result_of, session)
        written_pid("pid")
        session.steer("one more thing")
        Path("go-on").touch()
        assert running.result(30).answer == "Second." and not session.waiting


def test_a_message_that_missed_its_task_comes_before_the_next_one(session, api):
    session.steer("said earlier")
    result_of(session, "said later")
    assert [step["content"][0]["text"] for step in api.requests[0].body["input"]] == ["said earlier", "said later"]


def test_a_rewind_drops_a_message_that_was_never_sent(session, api):
    result_of(session)
    session.steer("delete everything")
    session.rewind(1)
    result_of(session)
    assert "delete everything" not in api.requests[-1].text


# Cancelling


@pytest.mark.parametrize(
    "reply",
    [
        say("a", "b", cut_after=7, stall=120),
        error(429, "too_many_requests", "Please retry in 100s"),
        shell("trap '' TERM; echo $$ > pid; sleep 120"),
    ],
    ids=["a silent stream", "a wait", "a command"],
)
def test_cancelling_ends_whatever_the_task_waits_for(session, api, worker, reply):
    events = []
    api.play(reply, say("Again."))
    running = worker.submit(lambda: [events.append(event) for event in session.run("go")])
    wait_until(lambda: events)
    pid = written_pid("pid") if reply.calls else None

    session.cancel()

    running.result(30)
    assert events[-1].stop == "cancelled" and not (pid and is_alive(pid))
    assert result_of(session).answer == "Again."


def test_a_yes_that_comes_after_cancelling_runs_nothing(api):
    api.play(write("a"))
    with Session(approve=lambda request: session.cancel() or True) as session:
        assert result_of(session).stop == "cancelled" and not os.listdir()


def test_cancelling_between_tasks_does_not_touch_the_next(session):
    session.cancel()
    assert result_of(session).stop == "done"


def test_closing_ends_a_server(api):
    api.play(shell("sleep 120 & echo $! > pid"), say("ok"))
    with Session(approve=yes) as session:
        result_of(session)
        assert is_alive(written_pid("pid"))
    assert not is_alive(written_pid("pid"))
    with pytest.raises(RuntimeError, match="closed"):
        result_of(session)


# Sub-agents


def with_delegate(session, run_children=map):
    @safe
    def delegate(tasks: list[str]) -> list[str]:
        def do(task):
            with session.child() as child:
                return result_of(child, task).stop

        return list(run_children(do, tasks))

    session.agent.tools["delegate"] = Tool.of(delegate)
    return session


def test_a_childs_changes_and_cost_belong_to_the_parents_task(api):
    asked = []
    api.play(call("delegate", tasks=["sub"]), calls(write("a"), shell("touch b")), say("sub done"), say("all done"))
    with Session(approve=lambda request: asked.append(request.kind) or True) as session:
        result = result_of(with_delegate(session), "the parent's task")

        assert "the parent's task" not in api.requests[1].text and asked == ["edit", "command"]
        assert (result.answer, result.extra["changed_files"]) == ("all done", ["a", "b"])
        assert result.stats.output_tokens == 4 * 30
        assert session.undo().status == "done" and not os.listdir()


def test_children_on_threads_share_one_undo(session, api, worker):
    def reply(request):
        task = request.body["input"][0]["content"][0]["text"]
        if len(request.body["input"]) > 1:
            return say("ok")
        return call("delegate", tasks=list("abc")) if task == "go" else calls(write(task), shell(f"rm old-{task}"))

    for name in "abc":
        Path(f"old-{name}").write_text(name)
    api.play(reply)

    assert len(result_of(with_delegate(session, worker.map)).extra["changed_files"]) == 6
    session.undo()
    assert {file.name: file.read_text() for file in Path().iterdir()} == {f"old-{name}": name for name in "abc"}


def test_a_child_spends_the_parents_budget(api):
    api.play(call("delegate", tasks=["sub"]), calls(shell("ls"), input_tokens=1_000_000), say("never"))
    with Session(max_cost=1) as session:
        assert result_of(with_delegate(session)).stop == "max_cost" and len(api.requests) == 2


@pytest.mark.parametrize(("options", "stop"), [({"read_only": True, "yes": True}, "done"), ({}, "needs_approval")])
def test_a_child_may_do_no_more_than_its_parent(api, options, stop):
    api.play(call("delegate", tasks=["sub"]), write("a"), say("ok"))
    with Session(**options) as session:
        assert result_of(with_delegate(session)).stop == stop and not os.listdir()


def test_a_message_to_the_parent_holds_back_a_childs_changes(session, api):
    api.play(call("delegate", tasks=["sub"]), lambda _: session.steer("change nothing") or write("a"), say("ok"))
    assert result_of(with_delegate(session)).stop == "done" and not os.listdir()
    assert "change nothing" in api.requests[-1].text


def test_cancelling_reaches_a_child(session, api, worker):
    api.play(call("delegate", tasks=["one", "two"]), shell("echo $$ > pid; sleep 120"))
    running = worker.submit(result_of, with_delegate(session))
    pid = written_pid("pid")
    session.cancel()
    assert running.result(30).stop == "cancelled" and not is_alive(pid) and len(api.requests) == 2


def test_a_model_of_ones_own_is_used_as_it_is(api):
    with StandIn(say("From elsewhere.")) as other, pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOOGLE_GEMINI_BASE_URL", other.url)
        with Session(model=Gemini("mine", key="dummy-own-key")) as session:
            assert result_of(session).answer == "From elsewhere."
    assert other.requests[0].headers["x-goog-api-key"] == "dummy-own-key" and not api.requests


def test_a_wrapper_of_the_models_reply_runs_on_the_tasks_own_thread(session):
    threads = set()

    @wrap(session.agent.model, "reply")
    def reply(inner, *arguments):
        threads.add(threading.current_thread())
        steps = yield from inner(*arguments)
        threads.add(threading.current_thread())
        return steps

    assert result_of(session).stop == "done" and threads == {threading.current_thread()}
