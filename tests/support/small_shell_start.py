"""Run agent.py with small_shell.py for its shell: `python small_shell_start.py AGENT.PY ARGUMENTS`."""

import operator
import os
import runpy
import sys

SMALL_SHELL = [sys._base_executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "small_shell.py")]


def small_shell_argv(command, root=None):
    return [*SMALL_SHELL, command]


def stand_in_for_bash(set_item=operator.setitem):
    """As in bash, and unlike in PowerShell, a plain `ls` then needs no yes."""
    import tools

    def ask_to_run(workspace, command, **_):
        is_plain = tools.Parts.PLAIN_READ.fullmatch(command)
        if is_plain and all(workspace.reach(word) == "inside" for word in command.split()[1:]):
            return None
        return tools.ask_to_run(workspace, command)

    set_item(vars(tools), "shell_argv", small_shell_argv)
    set_item(tools.RULES, tools.run_command, ask_to_run)


if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    stand_in_for_bash()
    runpy.run_path(sys.argv[0], run_name="__main__")
