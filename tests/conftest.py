import os

import pytest
from hypothesis import HealthCheck, settings
from support.drive import Screen
from support.standin import StandIn, say

from agent import Agent

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.getenv("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with a scratch home and none of the user's keys or settings."""
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "GEMINI_", "LLM_", "OPENAI_", "XDG_", "GIT_")) or name in ("NO_COLOR", "VISUAL"):
            monkeypatch.delenv(name)
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    for name, value in {"HOME": tmp_path / "home", "TERM": "xterm-256color", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def home(work):
    return work.parent / "home"


@pytest.fixture
def api(work, monkeypatch):
    """The stand-in, where the SDK will find it. A test fails if any of its requests was invalid."""
    with StandIn(say("Done.")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
    assert not server.violations


@pytest.fixture
def agent(api):
    """An agent that approves everything and does not dawdle between tries."""
    made = Agent(approve=lambda request: True)
    made.model.first_wait = 0.001
    yield made
    made.workspace.close()


@pytest.fixture
def terminal(api):
    opened = []

    def open_screen(*arguments, **options):
        opened.append(Screen(*arguments, **options))
        return opened[-1]

    yield open_screen
    for screen in opened:
        screen.child.close(force=True)


@pytest.fixture(params=[["--no-extras"], []], ids=["core", "extras"])
def either(request):
    """Flags for running a test with the two files alone, and again with the extras."""
    return request.param
