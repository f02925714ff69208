"""A process that imports the slow libraries once, and then forks to run each Python script that it is sent.

It imports nothing of the project, so each child loads the project afresh. warm.py is the other end of its socket.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import json
import os
import socket
import sys
import tempfile
import termios
import types
from contextlib import suppress
from importlib.machinery import SourceFileLoader

LIBRARIES = """httpcore2 httpx2 prompt_toolkit rich.console rich.live rich.markdown rich.syntax
    mcp acp jsonschema argparse difflib glob encodings.idna prompt_toolkit.input.vt100"""


def load_libraries():
    import httpx2
    import sdk_classes
    from google import genai

    sdk_classes.keep()

    # Half of the SDK is loaded only by its first request. This one reaches no socket.
    nowhere = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200)))
    options = {"base_url": "http://127.0.0.1", "httpx_client": nowhere}
    with genai.Client(api_key="dummy-key", http_options=options) as client:
        create = client.interactions.with_streaming_response.create
        with create(model="none", stream=True, store=False, extra_body={"input": []}):
            pass

    for name in LIBRARIES.split():
        with suppress(ImportError):
            importlib.import_module(name)


def spare(modules):
    """Keep these modules from being taken apart at exit, which would be most of a child's time."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(modules))
    for name in modules:
        sys.modules.pop(name, None)


def serve(connection):
    """Fork for each job. Returns the script's argv in the child, and None here once the tests have ended."""
    while True:
        connection.send(b"ready")
        message, descriptors, _, _ = socket.recv_fds(connection, 2**20, 5)
        if not message:
            return None

        if go_between := os.fork():
            os.waitpid(go_between, 0)
            for descriptor in descriptors:
                os.close(descriptor)
        elif os.fork():
            os._exit(0)  # the script's process is now an orphan, which the test's process adopts
        else:
            connection.close()
            job = json.loads(message)
            move_in(job, *descriptors)
            return job["argv"]


def move_in(job, stdin, stdout, stderr, folder, pid_pipe):
    """Take on what a newly started process would have: a session, streams, a folder and an environment."""
    os.setsid()
    if job["terminal"]:
        fcntl.ioctl(stdin, termios.TIOCSCTTY, 0)

    os.fchdir(folder)
    os.close(folder)
    for number, descriptor in enumerate([stdin, stdout, stderr]):
        os.dup2(descriptor, number)
        os.close(descriptor)

    sys.stdin = sys.__stdin__ = reopen(sys.stdin)
    sys.stdout = sys.__stdout__ = reopen(sys.stdout)
    sys.stderr = sys.__stderr__ = reopen(sys.stderr)
    sys.stderr.reconfigure(line_buffering=True)

    os.environ.clear()
    os.environ.update(job["environment"])
    tempfile.tempdir = None

    with open(pid_pipe, "w") as pipe:
        pipe.write(str(os.getpid()))


def reopen(stream):
    """A stream remembers whether it was on a terminal or a file, so it cannot serve its new descriptor."""
    return open(
        stream.fileno(), stream.mode, encoding=stream.encoding, errors=stream.errors, newline="\n", closefd=False
    )


def run_script(argv):
    script = os.path.abspath(argv[0])
    sys.argv = argv
    sys.path[0] = os.path.dirname(os.path.realpath(script))

    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = script
    exec(SourceFileLoader("__main__", script).get_code("__main__"), vars(module))


if __name__ == "__main__":
    libraries = {}
    atexit.register(spare, libraries)  # the first to be registered is the last to run

    gc.disable()
    load_libraries()
    libraries.update(sys.modules)
    for name in ("__main__", "sys", "builtins"):
        del libraries[name]
    gc.freeze()  # or each child's first collection would touch, and so copy, all this memory
    gc.enable()

    if argv := serve(socket.socket(fileno=int(sys.argv[1]))):
        run_script(argv)
