"""Marks for tests that cannot apply on every system, or to every user."""

import os
import signal
import sys

import pytest

WINDOWS = sys.platform == "win32"
ROOT_USER = not WINDOWS and os.geteuid() == 0
SIGHUP = getattr(signal, "SIGHUP", signal.SIGTERM)  # for a list of parameters, which Windows must be able to load


posix_only = pytest.mark.skipif(WINDOWS, reason="needs a POSIX system")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
windows_only = pytest.mark.skipif(not WINDOWS, reason="needs Windows")
