"""Shows long text in the user's pager."""

import os
import shlex
import subprocess
from pathlib import Path

import tools
from agent_extras.programs import find_program


def page(rows: list[str], root: Path) -> bool:
    """False if there is no pager, or it could not be started."""
    try:
        name, *arguments = shlex.split(os.getenv("PAGER", "less"), posix=os.name == "posix")
    except ValueError:  # $PAGER is empty, or has an open quote
        return False
    program = name if os.path.isabs(name) else find_program(name, root)
    if not program:
        return False

    environment = {key: value for key, value in os.environ.items() if key not in tools.KEY_NAMES}
    environment["LESS"] = f"{os.getenv('LESS', '')} -R"  # show colours
    try:
        pager = subprocess.Popen([program, *arguments], stdin=subprocess.PIPE, env=environment)
    except OSError:
        return False

    text: bytes | None = "\n".join([*rows, ""]).encode(errors="replace")
    while pager.returncode is None:
        try:
            pager.communicate(text)
        except KeyboardInterrupt:  # Ctrl-C is meant for the pager, which may well carry on
            text = None
    return True
