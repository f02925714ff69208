"""What threads, sub-agents and many Sessions may and may not share."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.drive import needs, wait_until
from support.standin import call, calls, say, shell
from support.systems import linux_only

from agent_extras import Session
from agent_extras._seam import wrap


def result_of(session, task="go"):
    return list(session.run(task))[-1]


def test_a_command_stays_confined_while_another_runs_outside(api, home):
    needs("bwrap")
    api.play(call("run_outside_sandbox", command="touch began; until [ -e end ]; do sleep 0.01; done"), say("ok"))
    with Session(approve=lambda request: True, sandbox=True, direct=True) as session, ThreadPoolExecutor() as pool:
        running = pool.submit(result_of, session)
        wait_until(Path("began").exists)
        session.run_approved_command(f"touch {home}/escaped; touch end")
        assert running.result(30).stop == "done"
    assert not (home / "escaped").exists()


def test_a_child_in_the_sandbox_keeps_a_wrapped_launcher(api, home):
    needs("bwrap")
    with Session(sandbox=True, direct=True) as session:
        wrap(session.agent.workspace, "launcher")(lambda inner, command: inner(f"echo wrapped; {command}"))
        assert "wrapped" in session.child().run_approved_command(f"touch {home}/escaped")
    assert not (home / "escaped").exists()


@pytest.mark.parametrize(
    "act", [Session.close, lambda session: session.cancel() or session.undo()], ids=["close", "undo"]
)
def test_a_worker_gets_its_result_though_it_was_handling_an_event(api, act):
    handling, acted = threading.Event(), threading.Event()

    def work():
        for event in session.run("go"):
            if event.type == "tool_result":
                handling.set()
                acted.wait(30)
        return event

    api.play(calls(call("write_file", path="a", content="x"), call("write_file", path="b", content="x")), say("ok"))
    with Session(yes=True, direct=True) as session, ThreadPoolExecutor() as pool:
        running = pool.submit(work)
        handling.wait(30)
        act(session)
        acted.set()
        result = running.result(30)
    assert (result.stop, result.extra["changed_files"]) == ("cancelled", ["a"])


def test_an_undo_right_after_a_cancel_waits_for_the_running_command(api):
    api.play(shell("echo x > began; sleep 60"))
    with Session(yes=True, direct=True) as session, ThreadPoolExecutor() as pool:
        running = pool.submit(result_of, session)
        wait_until(Path("began").exists)
        session.cancel()
        assert session.undo().restored == ["began"]
        assert running.result(30).stop == "cancelled"


def test_children_outside_their_parents_task_each_have_their_own_receipt(api):
    both_have_written = threading.Barrier(2, timeout=30)

    def reply(request):
        if len(request.body["input"]) == 1:
            return call("write_file", path=request.body["input"][0]["content"][0]["text"], content="x")
        both_have_written.wait()
        return say("ok")

    api.play(reply)
    with Session(yes=True, direct=True) as session, ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda name: result_of(session.child(), name), "ab"))
    assert [result.extra["changed_files"] for result in results] == [["a"], ["b"]]


@linux_only
def test_closed_sessions_keep_no_descriptor(api):
    def count():
        return len(os.listdir("/proc/self/fd"))

    kept, before = [], count()
    for _ in range(10):
        with Session(direct=True) as session:
            result_of(session)
        kept.append(session)
    wait_until(lambda: count() <= before, count, seconds=10)  # the stand-in closes its ends a moment later
