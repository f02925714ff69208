"""Ending all that a command started."""

import subprocess
import sys
import time
from contextlib import suppress

import tools
from tools import Process

GRACE_SECONDS = 0.7  # so that cancelling takes less than a second


def is_running(process: Process) -> bool:
    """Whether it lives, or anything that it started."""
    return process.poll() is None or bool(tools.groups_of(process))


def end_processes(processes: list[Process]) -> None:
    """Politely at first, so that programs can clean up. After a moment, or a second Ctrl-C, by force."""
    if sys.platform == "win32":  # which has no polite way for a program without a window
        for process in processes:
            process.kill()
    else:
        end_politely(processes)
        tools.end_processes(processes, force=True)

    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)


def end_politely(processes: list[Process]) -> None:
    with suppress(KeyboardInterrupt):
        tools.end_processes(processes, force=False)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(is_running, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)


def let_outlive(process: Process) -> None:
    """On Windows it would otherwise end with gemloop."""
    if sys.platform == "win32":
        from agent_extras.windows_processes import ProcessTree

        if isinstance(process, ProcessTree):
            process.outlive_us()


def stop_command(process: Process) -> str:
    """A command line with which the model can end what it left running."""
    groups = sorted(tools.groups_of(process))
    if sys.platform == "win32":
        return "taskkill /F" + "".join(f" /PID {pid}" for pid in groups)
    return "kill --" + "".join(f" -{group}" for group in groups)
