"""Starts `python script.py` by a fork of warm_parent.py, which saves the two seconds that importing the SDK takes.

The script still has a real process, a child of the test's, with its own session, streams, signals and exit status.
Whatever a fork could not reproduce is started cold, in the usual way.
"""

import atexit
import ctypes
import functools
import inspect
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_")  # variables that are of no effect once Python runs
POPEN_OPTIONS = {"stdin", "stdout", "stderr", "cwd", "env", "text", "encoding", "errors", "bufsize"}

usual_start = None
one_at_a_time = threading.Lock()


def enable():
    """From now on, fork whenever a process would start as it would at this moment."""
    global usual_start
    if sys.platform == "linux":  # only there can a process adopt another
        usual_start = start_conditions(os.environ)


def start_conditions(environment):
    variables = {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}
    ignored = {number for number in signal.Signals if signal.getsignal(number) == signal.SIG_IGN}
    umask = re.findall(r"Umask:.*", Path("/proc/self/status").read_text())
    return variables, ignored, umask


def can_fork(argv, environment):
    is_script = len(argv) > 1 and argv[0] == sys.executable and argv[1].endswith(".py")
    return usual_start and is_script and start_conditions(environment) == usual_start


@functools.cache
def parent():
    """The connection to the warm parent, which is started on first use and ends when the connection does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("warm_parent.py"), str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            cwd="/",
            env=usual_start[0] | {"HOME": os.devnull},
            start_new_session=True,
        )
    atexit.register(process.wait)
    atexit.register(process.kill)
    assert ours.recv(16) == b"ready", "The warm parent did not start."
    return ours


def fork(argv, streams, folder, environment, terminal=False):
    """Run a script on three descriptors, and return the ID of its process."""
    variables = {name: os.fspath(value) for name, value in environment.items()}
    job = json.dumps({"argv": list(map(os.fsdecode, argv[1:])), "environment": variables, "terminal": terminal})

    with one_at_a_time:
        connection = parent()
        folder_descriptor = os.open(folder, os.O_PATH)
        pid_reader, pid_writer = os.pipe()
        adopt_orphans(True)
        try:
            socket.send_fds(connection, [job.encode()], [*streams, folder_descriptor, pid_writer])
            assert connection.recv(16) == b"ready", "The warm parent has died."
        finally:
            adopt_orphans(False)
            os.close(folder_descriptor)
            os.close(pid_writer)

    with open(pid_reader) as pipe:
        return int(pipe.read())


def adopt_orphans(wanted):
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(wanted)) == 0


class ForkedProcess(subprocess.Popen):
    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        child_ends = [given["p2cread"], given["c2pwrite"], given["errwrite"]]
        streams = [number if end == -1 else end for number, end in enumerate(child_ends)]

        self.pid = fork(self.args, streams, given["cwd"] or ".", given["env"] or os.environ)
        self._child_created = True
        self._close_pipe_fds(
            *(given[end] for end in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite"))
        )


def popen(argv, **options):
    """As subprocess.Popen, in a session of its own."""
    if sys.platform == "win32":  # which has no sessions: it would ask its questions on the console that pytest runs in
        return subprocess.Popen(argv, **{"creationflags": subprocess.CREATE_NO_WINDOW} | options)

    is_plain = options.keys() <= POPEN_OPTIONS and options.get("env") != {}
    kind = ForkedProcess if is_plain and can_fork(argv, options.get("env") or os.environ) else subprocess.Popen
    return kind(argv, start_new_session=True, **options)
