"""How an extra takes hold of the agent."""

import functools
import importlib.util
import shlex
import sys
from collections.abc import Callable, Generator
from typing import Any

from agent import Event, UsageError

Events = Generator[Event, None, None]
Run = Callable[[str], Events]


def wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in the place of `owner.name`. It is given the one it replaces as its first argument."""
    return lambda wrapper: setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))


def require(package: str, purpose: str) -> None:
    if not importlib.util.find_spec(package):
        python = shlex.quote(sys.executable)
        pip = f"{python} -m pip install" if importlib.util.find_spec("pip") else f"uv pip install --python {python}"
        raise UsageError(f"{purpose} needs the package {package}. Install it with: {pip} {package}")
