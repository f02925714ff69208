"""What the person, the file tools and git see of the sandbox."""

import os
import shutil
import socket
import urllib.request
from pathlib import Path

import pytest
from support.drive import make_repository, sh, wait_until
from support.standin import call, say, shell

from agent_extras import Session

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ["bwrap", "git"])), reason="needs bubblewrap and git")


@pytest.fixture
def session(api):
    with Session(sandbox=True, direct=True) as made:
        yield made


def told(api, session, *steps):
    api.play(*steps, say("ok"))
    list(session.run("go"))
    return api.told()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve(session, port, host="127.0.0.1"):
    server = f"python3 -m http.server --bind {host} {port} >/dev/null 2>&1 & echo $! > /tmp/pid"
    return session.run_approved_command(f"{server}; until : <>/dev/tcp/{host}/{port}; do sleep 0.05; done 2>/dev/null")


def is_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_port_inside_is_served_on_our_loopback_for_as_long_as_it_listens(session, host):
    port, page = free_port(), os.urandom(1_000_000)
    Path("page").write_bytes(page)
    serve(session, port, host)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/page") as response:
        assert response.read() == page

    session.run_approved_command("kill $(cat /tmp/pid)")
    wait_until(lambda: not is_open(port))


def test_closing_the_session_frees_the_port(session):
    port = free_port()
    serve(session, port)
    session.close()
    assert not is_open(port)


def test_a_port_that_is_taken_outside_is_named(session):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        assert f"another program has port {port}" in serve(session, port)


def test_only_a_failure_for_want_of_a_network_points_outside(session):
    # A packet that finds no listener on the sandbox's own loopback, as a lookup of a name does there.
    lookup = "echo > /dev/udp/127.0.0.1/5399"
    assert "run_outside_sandbox" in session.run_approved_command(f"{lookup}; exit 1")
    assert "run_outside_sandbox" in session.run_approved_command(f"{lookup}; sleep 30", timeout=1)
    assert "run_outside_sandbox" not in session.run_approved_command(lookup)
    assert "run_outside_sandbox" not in session.run_approved_command("exit 1")
    assert "run_outside_sandbox" in session.run_approved_command(f"{lookup}; false | tail")


@pytest.mark.parametrize("serves", [False, True])
def test_a_job_that_tried_the_network_is_pointed_outside_unless_it_serves(api, session, serves):
    rest = f"python3 -m http.server --bind 127.0.0.1 {free_port()}" if serves else "echo Serving nothing; sleep 30"
    start = call("start_job", command=f"echo > /dev/udp/127.0.0.1/5399; {rest}")
    waits = [call("job", id=1, action="wait", text="Serving"), call("job", id=1, action="wait", timeout=0.1)]
    results = told(api, session, start, *waits)
    assert ["run_outside_sandbox" in result for result in results] == [False, not serves, not serves]


def test_the_file_tools_and_commands_share_one_tmp(api, session):
    name = f"/tmp/note-{os.getpid()}"
    results = told(
        api,
        session,
        call("write_file", path=name, content="one\n"),
        shell(f"echo two >> {name}"),
        call("edit_file", path=name, old="two", new="three"),
        call("read_file", path=name),
        call("search", pattern="three", path="/tmp"),
    )
    assert results[0] == f"Created {name} (4 bytes)."
    assert results[3] == "one\nthree\n"
    assert results[4].startswith(f"{name}:2:")
    assert not os.path.exists(name)


def test_a_link_in_tmp_opens_no_way_out(api, session, home):
    (home / "diary").write_text("private")
    steps = [call("read_file", path="/tmp/link/diary"), call("write_file", path="/tmp/link/new", content="x")]
    results = told(api, session, shell(f"ln -s {home} /tmp/link"), *steps)
    assert ["Only a person" in result for result in results] == [False, True, True]


def test_planning_writes_nothing_to_tmp_either(api, session):
    session.mode = "plan"
    assert "only planning" in told(api, session, call("write_file", path="/tmp/plan", content="x"))[0]


def test_a_command_can_read_a_log_but_not_change_it(session):
    log = session.run_approved_command("seq 30000").rpartition(" ")[2].rstrip("]")
    assert session.run_approved_command(f"tail -1 {log}") == "Exit code 0\n30000"
    assert "Read-only" in session.run_approved_command(f"rm {log}")


def test_a_tracked_secret_is_no_change_to_git_and_stays_hidden(session):
    sh("mkdir fixtures .aws; echo hush | tee fixtures/.env.production .aws/config; echo one > a")
    make_repository()
    sh("printf '#!/bin/sh\ntouch hooked' > .git/hooks/post-index-change; chmod +x .git/hooks/post-index-change")
    index = Path(".git/index").read_bytes()

    assert session.run_approved_command("echo two > a; git status --short") == "Exit code 0\n M a"
    assert "hush" not in session.run_approved_command("git diff; cat fixtures/.env.production")
    assert Path(".git/index").read_bytes() == index

    sh("rm .git/hooks/post-index-change; git add a")
    assert session.run_approved_command("git status --short") == "Exit code 0\nM  a"
