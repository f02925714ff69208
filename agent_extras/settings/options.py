"""What a Session can be told. Each option is a long flag of the command line; docs/reference.md explains them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from agent import PATIENCE, Model, UsageError
from tools import Json

THINKING_LEVELS = ("low", "medium", "high", "xhigh")
THINKING_CHOICES = (*THINKING_LEVELS, "off")  # Gemini always thinks, so the last is for other providers

STEPS, STEPS_BEHIND_A_BUDGET = 50, 300

Prefix = str | list[str]  # such as "npm test", or ["npm", "test"]


@dataclass
class Options:
    # The model
    model: str | Model | None = None
    thinking: str | None = None
    timeout: float = PATIENCE
    direct: bool = False
    flex: bool = False
    base_url: str | None = None
    temperature: float | None = None

    # What may run
    yes: bool = False
    read_only: bool = False
    sandbox: bool = False
    allow: Sequence[Prefix] = ()
    allow_outside: Sequence[Prefix] = ()
    add_dir: Sequence[str | Path] = ()
    keep_jobs: bool = False

    # When a task ends
    max_steps: int | None = None  # by default 50, or 300 if the cost is the limit
    max_cost: float | None = None
    check: str | None = None
    attempts: int = 1
    frozen_tests: bool = False
    test_files: Sequence[str] = ()
    output_schema: str | Path | Json | None = None

    # More tools
    web_search: bool = False
    mcp_config: Sequence[str | Path] = ()
    mcp_timeout: float = 120
    mcp_servers: dict[str, Json] = field(default_factory=dict)  # entries as in mcp.json; this one is no flag

    # The conversation
    no_save: bool = False
    compact_at: int = 200_000

    # No flags
    settings: bool = False  # whether to read the user's own files: settings, keys, skills and remembered prefixes
    without: Collection[str] = ()  # names of EXTRAS that are switched off
    defaulted: Collection[str] = ()  # names of options whose values come from config.toml

    def __post_init__(self) -> None:
        for name in (option.name for option in fields(Options) if option.type is bool):
            if not isinstance(getattr(self, name), bool):  # "no" would count as a yes
                raise TypeError(f"{name} must be True or False.")

        if self.max_steps is None:
            self.max_steps = STEPS if self.max_cost is None else STEPS_BEHIND_A_BUDGET

        cost_limit = [] if self.max_cost is None else ["max_cost"]
        for name in ("timeout", "max_steps", "mcp_timeout", "compact_at", *cost_limit):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and 0 < value < math.inf):
                raise UsageError(f"{name} must be a number above 0, not {value!r}.")

        if not isinstance(self.attempts, int) or self.attempts < 1:
            raise UsageError(f"attempts must be a whole number above 0, not {self.attempts!r}.")
        if not isinstance(self.check, str | None) or not isinstance(self.mcp_servers, dict):
            raise TypeError("check must be a string, and mcp_servers a dict.")
        if self.keep_jobs and self.sandbox:
            raise UsageError("--keep-jobs cannot be given with --sandbox, which ends all that runs in it at exit.")
        if self.thinking not in (None, *THINKING_CHOICES):
            raise UsageError(f"thinking must be one of {', '.join(THINKING_CHOICES)}.")
        if self.check is not None and not self.check.strip():  # an unset variable must not switch the check off
            raise UsageError("The command of the check is empty.")

        for name in ("allow", "allow_outside", "add_dir", "test_files", "mcp_config"):
            if isinstance(getattr(self, name), str | Path):
                setattr(self, name, [getattr(self, name)])
        for pattern in self.test_files:
            if not is_pattern(pattern):
                raise UsageError(f"{pattern!r} is no pattern for test files. Write it as in .gitignore: checks/*.sh")

    def names(self, option: str) -> bool:
        """Whether the person has given it for this run."""
        return getattr(self, option) is not None and option not in self.defaulted

    def has(self, extra: str) -> bool:
        return extra not in self.without


def is_pattern(text: object) -> bool:
    import gitmatch

    try:
        return isinstance(text, str) and bool(gitmatch.pattern2regex(text))
    except gitmatch.InvalidPatternError:
        return False
