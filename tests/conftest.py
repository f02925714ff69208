import compileall
import gc
import os
import signal
import ssl
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings
from support import sdk_classes, warm
from support.drive import ROOT, Screen
from support.standin import StandIn, say
from support.systems import WINDOWS

from agent import Agent

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.getenv("HYPOTHESIS_PROFILE", "quick"))

USERS_PREFIXES = ("GOOGLE_", "GEMINI_", "LLM_", "OPENAI_", "XDG_", "GIT_", "SSL_CERT_")
USERS_SUFFIXES = ("_PROXY", "_CA_BUNDLE", "_COLOR")
HOME_VARIABLES = {"HOME": ""}
if WINDOWS:  # which ignores HOME
    HOME_VARIABLES |= {"USERPROFILE": "", "APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"}


def pytest_configure(config):
    config.addinivalue_line("markers", "powershell: on Windows, its commands go to the real shell")
    if WINDOWS:
        config.pluginmanager.import_plugin("support.on_windows")

    # Under nohup or in the background these are ignored, which children would inherit, unlike a handler.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in () if WINDOWS else (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)

    # The first would hide a missing flush, and the others the size of a test's terminal.
    for name in ("PYTHONUNBUFFERED", "COLUMNS", "LINES"):
        os.environ.pop(name, None)
        os.unsetenv(name)  # readline, which pytest imports, sets the last two behind os.environ's back

    # Where PYTHONDONTWRITEBYTECODE is set, each child would compile the whole project again.
    compileall.compile_dir(ROOT, maxlevels=0, quiet=2)
    compileall.compile_dir(ROOT / "agent_extras", quiet=2)

    if not os.getenv("GEMLOOP_COLD"):
        warm.enable()
        sdk_classes.keep()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported here stays to the end, so the garbage collector need never look through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """The authorities to trust. One will do on loopback, and reading them all costs each new client 0.1 s."""
    if os.getenv("GEMLOOP_LIVE"):
        return os.getenv("SSL_CERT_FILE", certifi.where())

    first, footer, _ = Path(certifi.where()).read_text("utf-8").partition(ssl.PEM_FOOTER)
    file = tmp_path_factory.mktemp("certificates") / "one.pem"
    file.write_text(first + footer, "utf-8")
    return file


def use_scratch_home(monkeypatch, home):
    for name in list(os.environ):
        if name.startswith(USERS_PREFIXES) or name.upper().endswith(USERS_SUFFIXES) or name == "VISUAL":
            monkeypatch.delenv(name)
    for name, place in HOME_VARIABLES.items():
        monkeypatch.setenv(name, str(home / place))


@pytest.fixture(scope="session", autouse=True)
def home_between_tests(tmp_path_factory, certificates):
    """A fixture that several tests share is set up before `work`, so it needs a scratch home of its own."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_scratch_home(monkeypatch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch, certificates):
    """Each test runs in an empty folder, with a scratch home and none of the user's keys, proxies or settings."""
    for name in ("home", "work"):
        (tmp_path / name).mkdir()

    use_scratch_home(monkeypatch, tmp_path / "home")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # on macOS, a proxy can also come from the system's settings
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def home(work):
    return work.parent / "home"


@pytest.fixture
def gc_paused():
    """Any test that reaches the recursion limit needs this: Hypothesis's hook in the collector would fail there."""
    gc.disable()
    yield
    gc.enable()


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
        screen.close()


@pytest.fixture(params=[["--no-extras"], []], ids=["core", "extras"])
def either(request):
    """Flags for running a test with the two files alone, and again with the extras."""
    return request.param
