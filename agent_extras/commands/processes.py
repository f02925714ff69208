"""Ending all that a command started."""

import subprocess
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
    with suppress(KeyboardInterrupt):
        tools.end_processes(processes, force=False)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(is_running, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)

    tools.end_processes(processes, force=True)
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)


def stop_command(process: Process) -> str:
    """A command line with which the model can end what it left running."""
    groups = sorted(tools.groups_of(process))
    return "kill --" + "".join(f" -{group}" for group in groups)
