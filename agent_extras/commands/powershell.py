"""A command for PowerShell, made to arrive unaltered and to give its exit code and all of its output."""

import base64
import re
import tempfile
from pathlib import Path

from tools import find_program

UTF8_OUTPUT = "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)"
EXIT_CODE = "if (-not $?) { $Host.SetShouldExit([Math]::Max(1, [Math]::Abs($LASTEXITCODE))) }"
# Such as `; exit 1` or `-ErrorAction Stop`.
MAY_END_ABRUPTLY = re.compile(r"(?im)(^|[;{(|&])\s*(exit|throw)\b|\bstop\b")
LONGEST_INLINE = 20_000  # bytes; as base64 they still fit into the 32,767 characters of a command line


def literal(text: bytes) -> str:
    """An expression for this text, in base64, which no layer of quoting can alter."""
    return f"([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('{base64.b64encode(text).decode()}')))"


def powershell_script(command: str) -> str:
    """A command that is too long for a command line travels in a file, which is deleted once it is read."""
    data = f"{command}\n{EXIT_CODE}".encode(errors="replace")
    if len(data) <= LONGEST_INLINE:
        script = f"Invoke-Expression {literal(data)}"
    else:
        with tempfile.NamedTemporaryFile(prefix="gemloop-", suffix=".ps1", delete=False) as file:
            file.write(data)
        name = literal(file.name.encode())
        script = f"Invoke-Expression $([IO.File]::ReadAllText({name}); [IO.File]::Delete({name}))"

    # A table is held back to measure its columns, and is lost at an abrupt end unless other output pushes it out.
    # This is not done always, because within `try` more errors end a script.
    if MAY_END_ABRUPTLY.search(command):
        script = f"try {{ {script} }} finally {{ '' | Format-Wide -Force {{ '' }} }}"
    return f"{UTF8_OUTPUT}; {script}"


def powershell_argv(command: str) -> list[str]:
    """For PowerShell on any system. On Windows, tools.shell_argv gives the same."""
    program = find_program("pwsh", Path.cwd()) or "powershell"
    return [program, "-NoProfile", "-NonInteractive", "-Command", powershell_script(command)]
