"""The mode, the model and the thinking level, as choices that an editor shows."""

import datetime
from typing import cast

from acp import schema

from agent import Gemini, UsageError
from agent_extras.receipt import list_prices
from agent_extras.session.permissions import Mode
from agent_extras.session.session import Session
from agent_extras.settings.options import THINKING_CHOICES, THINKING_LEVELS

MODES = [
    schema.SessionMode(id="ask", name="Ask", description="Ask before each change"),
    schema.SessionMode(id="edits", name="Accept edits", description="Edit files in the workspace unasked"),
    schema.SessionMode(id="plan", name="Plan", description="Change nothing, and end with a plan"),
]
CATEGORIES = {"mode": "mode", "model": "model", "thinking": "thought_level"}


def choices_for(session: Session) -> dict[str, tuple[str, dict[str, str]]]:
    """For each option: its value, and the name of each value that it can have. /model takes any other model."""
    model = session.agent.model
    is_gemini = isinstance(model, Gemini)
    models = [*(list_prices(datetime.date.today()) if is_gemini else []), model.name]
    levels = ["default", *(THINKING_LEVELS if is_gemini else THINKING_CHOICES)]
    return {
        "mode": (session.mode, {mode.id: mode.name for mode in MODES}),
        "model": (model.name, {name: name for name in models}),
        "thinking": (model.thinking or "default", {level: level.capitalize() for level in levels}),
    }


def config_options(session: Session) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
    return [
        schema.SessionConfigOptionSelect(
            type="select",
            id=option,
            name=option.capitalize(),
            category=CATEGORIES[option],
            current_value=current,
            options=[schema.SessionConfigSelectOption(value=value, name=name) for value, name in names.items()],
        )
        for option, (current, names) in choices_for(session).items()
    ]


def set_option(session: Session, option: str, value: object) -> None:
    if option not in CATEGORIES:
        raise UsageError(f"There is no option {option!r}. There are {', '.join(CATEGORIES)}.")
    _, names = choices_for(session)[option]
    if not isinstance(value, str) or value not in names:
        raise UsageError(f"{option} must be one of {', '.join(names)}.")

    if option == "mode":
        session.mode = cast(Mode, value)
    elif option == "model":
        session.agent.model.name = value
    else:
        session.agent.model.thinking = None if value == "default" else value
