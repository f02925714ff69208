"""The Redactor, for extras of the App."""

from collections.abc import Callable

from agent import App
from agent_extras.settings.keys import Redactor


def redactor(app: App) -> Callable[[str], str]:
    known = Redactor(app.agent.workspace.root, saved=True)

    def redact(text: str) -> str:
        known.add(app.agent.model.key)
        return known(text)

    return redact
