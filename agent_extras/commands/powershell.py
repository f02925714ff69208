"""A command for PowerShell, made to arrive unaltered and to give its exit code and all of its output."""

import base64
import re
from pathlib import Path

from tools import find_program

UTF8_OUTPUT = "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)"
EXIT_CODE = "if (-not $?) { $Host.SetShouldExit([Math]::Max(1, [Math]::Abs($LASTEXITCODE))) }"
MAY_END_ABRUPTLY = re.compile(
    r"(?im)(^|[;{(|&])\s*(exit|throw)\b|\bstop\b"
)  # such as `; exit 1` or `-ErrorAction Stop`


def powershell_script(command: str) -> str:
    """The command travels as base64, which no layer of quoting can alter."""
    encoded = base64.b64encode(f"{command}\n{EXIT_CODE}".encode()).decode()
    script = f"Invoke-Expression ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('{encoded}')))"

    # A table is held back to measure its columns, and is lost at an abrupt end unless other output pushes it out.
    # This is not done always, because within `try` more errors end a script.
    if MAY_END_ABRUPTLY.search(command):
        script = f"try {{ {script} }} finally {{ '' | Format-Wide -Force {{ '' }} }}"
    return f"{UTF8_OUTPUT}; {script}"


def powershell_argv(command: str) -> list[str]:
    """For PowerShell on any system. On Windows, tools.shell_argv gives the same."""
    program = find_program("pwsh", Path.cwd()) or "powershell"
    return [program, "-NoProfile", "-NonInteractive", "-Command", powershell_script(command)]
