"""A plug-in with which tests that were written on Linux run on Windows, each as far as it can apply there.

Commands go to small_shell.py, unless the test is marked `powershell`. A test is skipped at the moment when it asks for
what Windows lacks. When gemloop itself asks for such a thing, the test fails.
"""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import small_shell_start
from support.drive import GEMLOOP, ROOT, skip_if_posix_was_needed
from support.not_on_windows import NOT_ON_WINDOWS
from support.small_shell_start import SMALL_SHELL, stand_in_for_bash

TESTS = str(ROOT / "tests")
POSIX_MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty")
POSIX_SHELLS = ("bash", "sh", "/bin/sh")


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, starts in NOT_ON_WINDOWS.items():
            if f"{item.path.name}::{item.name}".startswith(tuple(starts)):
                item.add_marker(pytest.mark.skip(reason=reason))


def is_called_by_a_test(depth=2):
    return sys._getframe(depth).f_code.co_filename.startswith(TESTS)


def lacking(error):
    """The part of POSIX for want of which a test's own code has failed, if any."""
    *_, last = pytest.ExceptionInfo.from_exception(error).traceback
    if not str(last.path).startswith(TESTS):
        return None
    if isinstance(error, AttributeError) and error.obj in (os, signal):
        return f"{error.obj.__name__}.{error.name}"
    return error.name if isinstance(error, ModuleNotFoundError) and error.name in POSIX_MODULES else None


def pytest_runtest_logstart():
    if note := os.getenv("NEEDS_POSIX"):
        Path(note).unlink(missing_ok=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if part := lacking(error):
            pytest.skip(f"needs {part}")
        raise
    finally:
        skip_if_posix_was_needed()


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session", autouse=True)
def note_of_needs(tmp_path_factory):
    """Where the small shell says what it lacks. It is one file for all tests, since some share a process."""
    os.environ["NEEDS_POSIX"] = str(tmp_path_factory.mktemp("shell") / "needs-posix")
    os.environ["TESTS_PYTHON"] = sys.executable


@pytest.fixture(autouse=True)
def as_on_linux(request, work, monkeypatch, can_link):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")  # which would turn line ends into CRLF
    monkeypatch.setattr(Path, "read_text", with_defaults(Path.read_text, 1, encoding="utf-8"))
    monkeypatch.setattr(Path, "write_text", with_defaults(Path.write_text, 2, encoding="utf-8", newline="\n"))
    monkeypatch.setattr(subprocess.Popen, "send_signal", lambda *_: pytest.skip("needs signals"))
    if not can_link:
        monkeypatch.setattr(os, "symlink", lambda *_, **__: pytest.skip("needs the right to make symbolic links"))

    if not request.node.get_closest_marker("powershell"):
        stand_in_for_bash(monkeypatch.setitem)
        needs_sdk = os.getenv("GEMLOOP_COLD") or request.path.parent.name == "models"
        monkeypatch.setattr(subprocess.Popen, "__init__", rerouted(subprocess.Popen.__init__, direct=not needs_sdk))


@pytest.fixture(scope="session")
def can_link(tmp_path_factory):
    """Windows allows it only in developer mode. Wine 8 reports success, and makes nothing."""
    link = tmp_path_factory.mktemp("links") / "link"
    try:
        link.symlink_to("target")
    except OSError:
        return False
    return link.is_symlink()


def with_defaults(method, usual_count, **defaults):
    """Linux's defaults for a test's own files. gemloop's calls get Windows's, which is what they must cope with."""

    def call(*arguments, **options):
        is_plain = len(arguments) == usual_count and is_called_by_a_test()
        return method(*arguments, **(defaults | options if is_plain else options))

    return call


def rerouted(start, direct):
    """Popen's __init__, with the small shell in the place of bash, and in the place of a child gemloop's shell."""

    @functools.wraps(start)
    def start_rerouted(process, args, *more, **options):
        words = [] if isinstance(args, str) else list(map(os.fspath, args))
        if words and words[0] in POSIX_SHELLS:
            if len(words) != 3 or words[1] not in ("-c", "-ec"):
                pytest.skip("needs bash")
            args = [*SMALL_SHELL, words[2], words[1]]
        elif words[:2] == GEMLOOP:
            # Without fork, each child would spend seconds on importing the SDK.
            flags = ["--direct"] if direct and "--no-extras" not in words else []
            args = [sys.executable, small_shell_start.__file__, words[1], *flags, *words[2:]]
        start(process, args, *more, **options)

    return start_rerouted
