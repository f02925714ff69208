import os
import re
import subprocess
import sys

import pytest
from support.drive import ROOT
from support.standin import call, calls, say

STAGES = sorted(ROOT.glob("docs/tutorial/stage*.py"))


def run(*argv, typed=""):
    return subprocess.run(argv, input=typed, capture_output=True, text=True, start_new_session=True, timeout=120)


def test_stage_1_streams(api):
    api.play(say("Hel", "lo"))
    assert run(sys.executable, STAGES[0], "hi").stdout == "Hello"


@pytest.mark.parametrize("stage", STAGES[1:], ids=lambda path: path.stem)
def test_each_later_stage_is_an_agent(api, stage):
    api.play(calls(call("run", command="touch a"), call("run", command="ls"), pieces=["Looking"]), say("One file."))
    assert "One file." in run(sys.executable, stage, "go", typed="y\ny\n").stdout and api.told() == ["(no output)", "a"]


@pytest.mark.parametrize("stage", STAGES[2:], ids=lambda path: path.stem)
def test_from_stage_3_a_no_is_obeyed(api, stage):
    api.play(call("run", command="touch a"), say("ok"))
    run(sys.executable, stage, "go", typed="n\n")
    assert "refused" in api.told()[0] and not os.listdir()


@pytest.mark.parametrize("stage", STAGES[3:], ids=lambda path: path.stem)
def test_from_stage_4_a_loop_is_warned_then_stopped(api, stage):
    api.play(call("run", command="ls"))
    run(sys.executable, stage, "go", typed="y\n" * 9)
    assert len(api.requests) == 5 and "repeating" in api.told()[3]


def test_the_tutorial_quotes_its_programs_and_names_what_exists():
    quotes = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    assert all(any(quote in stage.read_text() for stage in STAGES) for quote in quotes)
    table = (ROOT / "docs/tutorial.md").read_text().split("## What the real files add")[1]
    source = (ROOT / "agent.py").read_text() + (ROOT / "tools.py").read_text()
    for name in re.findall(r"(?m)`(?:\w+\.)?(\w+)`(?=[^|]*\|$)", table):
        assert re.search(rf"(def|class) {name}\b", source), name
