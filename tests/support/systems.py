"""Marks for tests that cannot apply on every system, or to every user."""

import ctypes
import os
import signal
import sys

import pytest

WINDOWS = sys.platform == "win32"
ROOT_USER = not WINDOWS and os.geteuid() == 0
SIGHUP = getattr(signal, "SIGHUP", signal.SIGTERM)  # for a list of parameters, which Windows must be able to load


def is_wine():
    return WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


posix_only = pytest.mark.skipif(WINDOWS, reason="needs a POSIX system")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
windows_only = pytest.mark.skipif(not WINDOWS, reason="needs Windows")
ordinary_user = pytest.mark.skipif(WINDOWS or ROOT_USER, reason="needs a user whom a file's mode stops")


def fault_of_wine(fault):
    """For a test that should pass on Windows, and that only Wine fails."""
    return pytest.mark.skipif(is_wine(), reason=f"Wine: {fault}")
