"""Large and compiled libraries are optional."""

import importlib.util
import shlex
import sys

from agent import UsageError


def require(module: str, purpose: str, package: str | None = None) -> None:
    """If a module is missing, fail with the command that installs its package."""
    if importlib.util.find_spec(module):
        return

    package = package or module
    python = shlex.quote(sys.executable)
    has_pip = importlib.util.find_spec("pip")
    install = f"{python} -m pip install" if has_pip else f"uv pip install --python {python}"
    raise UsageError(f"{purpose} needs the package {package}. Install it with: {install} {package}")
