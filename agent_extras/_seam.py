"""How an extra takes hold of the agent."""

import functools
from collections.abc import Callable
from typing import Any

from agent_extras.events import Events

Run = Callable[[str], Events]


def wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in the place of `owner.name`. It is given the one it replaces as its first argument."""
    return lambda wrapper: setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))
