import os
from pathlib import Path

import pytest
from support.drive import make_repository, needs, sh
from support.standin import say
from support.systems import linux_only, posix_only

from agent import system_instruction
from agent_extras import Session
from agent_extras.instructions.overview import overview


def test_the_model_is_shown_the_top_entries_and_the_uncommitted_work(work):
    Path("app/src").mkdir(parents=True)
    for name in ("top.txt", "app/src/a.py", "app/b.py", "app/.hidden"):
        Path(name).write_text("old")
    make_repository()
    for name in ("top.txt", "app/src/a.py", "app/my notes"):
        Path(name).write_text("changed")

    told = system_instruction(work / "app")
    assert 'Top of the workspace: b.py "my notes" src/ .hidden\n' in told
    assert 'not yours to revert unasked: src/a.py "my notes"\n' in told


def test_the_view_is_bounded(work):
    for number in range(1000):
        Path(f"file-{number:04}").touch()
    [line] = overview(work)
    assert line.endswith("file-0008 (and 991 more)")


@posix_only
def test_it_runs_nothing_that_the_repository_names(work):
    sh("echo old > a; echo 'a filter=mine' > .gitattributes")
    make_repository()
    sh("git config filter.mine.clean 'touch sprung; cat'; echo new > a")
    overview(work)
    assert not os.path.exists("sprung")


@linux_only
@pytest.mark.parametrize("stem", ["a", "設計"])
def test_the_first_request_is_short_with_every_tool_and_full_lists(api, stem):
    needs("bwrap", "nsenter")
    make_repository()
    for number in range(200):
        Path(f"{stem}{number}").touch()
    api.play(say("Hello."))
    with Session(sandbox=True, web_search=True, direct=True) as session:
        list(session.run("Say hello."))

    [request] = api.requests
    assert {"start_job", "web_search", "run_outside_sandbox"} <= {tool["name"] for tool in request.body["tools"]}
    assert request.text.count(" more)") == 2
    assert request.size - len(os.getcwd()) < 4900 - 80  # which leaves room for a long path
