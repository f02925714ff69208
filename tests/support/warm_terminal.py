"""A warm start on a pseudo-terminal. Windows has none, and cannot import this."""

import os
import termios

import pexpect
import ptyprocess

from support.warm import can_fork, fork


class ForkedOnTerminal(pexpect.spawn):
    def _spawnpty(self, args, dimensions, **_):
        controller, terminal = os.openpty()
        termios.tcsetwinsize(terminal, dimensions)
        pid = fork(args, [terminal] * 3, ".", os.environ, terminal=True)
        os.close(terminal)
        return ptyprocess.PtyProcess(pid, controller)


def spawn(argv, rows, columns):
    """As pexpect.spawn."""
    kind = ForkedOnTerminal if can_fork(argv, os.environ) else pexpect.spawn
    return kind(argv[0], argv[1:], dimensions=(rows, columns))
