"""The other tests start the program by a fork (support/warm.py). A script must not be able to tell."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import warm
from support.drive import cli, start

pytestmark = pytest.mark.skipif(not warm.usual_start, reason="every start is cold here")

PROBE = """
import atexit, json, os, signal, sys

streams = [sys.stdin, sys.stdout, sys.stderr]
facts = {
    "script": [__name__, __file__, sys.argv, sys.path],
    "process": [os.getsid(0) == os.getpid(), os.getcwd(), os.umask(0), os.listdir("/proc/self/fd")],
    "environment": sorted(os.environ.items()),
    "signals": [str(signal.getsignal(number)) for number in signal.Signals],
    "streams": [[one.isatty(), one.encoding, one.errors, one.line_buffering, one.seekable()] for one in streams],
    "project": [name for name in sys.modules if name in ("agent", "tools", "agent_extras")],
}
try:
    facts["terminal"] = os.get_terminal_size(os.open("/dev/tty", os.O_RDONLY))
except OSError:
    facts["terminal"] = None

with open("warm.json" if "google.genai" in sys.modules else "cold.json", "w") as file:
    json.dump(facts, file)
atexit.register(print, "at exit")
sys.exit(7)
"""


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_script_finds_the_same_world(terminal, home, monkeypatch, on_terminal):
    (home / "probe.py").write_text(PROBE)
    program = [sys.executable, str(home / "probe.py")]
    for _ in ("warm", "cold"):
        if on_terminal:
            assert terminal("é", "", program=program).see("at exit").exit_code() == 7
        else:
            done = cli("é", "", program=program)
            assert (done.returncode, done.stdout) == (7, "at exit\n")
        monkeypatch.setattr(warm, "usual_start", None)

    forked, started = (json.loads(Path(name).read_text()) for name in ("warm.json", "cold.json"))
    assert forked == started


def test_a_killed_script_has_the_signal_as_its_status(home):
    (home / "wait.py").write_text("input()")
    with start(program=[sys.executable, home / "wait.py"], stdin=subprocess.PIPE) as process:
        process.kill()
    assert isinstance(process, warm.ForkedProcess) and process.returncode == -signal.SIGKILL


def test_a_variable_that_python_reads_at_its_start_makes_the_start_cold(home, monkeypatch):
    (home / "probe.py").write_text(PROBE)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    cli(program=[sys.executable, home / "probe.py"])
    assert os.listdir() == ["cold.json"]
