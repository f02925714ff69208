"""One task against the real API: GEMLOOP_LIVE=1 GEMINI_API_KEY=... pytest tests/models/test_live.py"""

import os

import pytest

from agent import Agent, Gemini

KEY = os.getenv("GOOGLE_API_KEY") or os.getenv("GEMINI_API_KEY")  # read before the fixtures clear it


@pytest.mark.skipif(not (os.getenv("GEMLOOP_LIVE") and KEY), reason="needs GEMLOOP_LIVE=1 and a key")
def test_gemini_reads_and_edits_a_file(work):
    (work / "config.ini").write_text("port = 8123\n")
    agent = Agent(Gemini(key=KEY), approve=lambda request: request.kind == "edit", max_steps=8)
    events = list(agent.run("Add one to the port in config.ini."))
    assert events[-1].stop == "done", events
    assert (work / "config.ini").read_text() == "port = 8124\n"
