"""What an editor shows beside the messages: its options, the plan and the usage. Each is sent when it changes."""

from collections.abc import Callable
from typing import Any, cast

from acp import schema

from agent import printable
from agent_extras.acp.config_options import MODES, config_options, set_option
from agent_extras.session.permissions import Mode
from agent_extras.session.session import Session

PLAN_STATUSES: dict[str, schema.PlanEntryStatus] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "done": "completed",
}


class Status:
    def __init__(self, session: Session, send: Callable[[Any], None]) -> None:
        self.session = session
        self.send = send
        self.shown: dict[type, object] = {  # the latest update of each kind
            schema.CurrentModeUpdate: self.mode_update(),
            schema.ConfigOptionUpdate: self.options_update(),
            schema.AgentPlanUpdate: schema.AgentPlanUpdate(entries=[]),
        }

    def modes(self) -> schema.SessionModeState:
        return schema.SessionModeState(current_mode_id=self.session.mode, available_modes=MODES)

    def set_mode(self, mode: str) -> None:
        """The editor has chosen it, and so need not be told. Raises UsageError."""
        self.session.mode = cast(Mode, mode)
        self.shown[schema.CurrentModeUpdate] = self.mode_update()

    def set_option(self, option: str, value: object) -> None:
        """The response tells the editor all the options. Raises UsageError."""
        set_option(self.session, option, value)
        self.shown[schema.ConfigOptionUpdate] = self.options_update()

    def state(self) -> dict[str, Any]:
        """For the response that opens a conversation. Older editors know only modes."""
        return {"modes": self.modes(), "config_options": config_options(self.session)}

    def show(self) -> None:
        updates: list[object] = [self.mode_update(), self.options_update(), self.plan_update()]
        if self.session.context_tokens or schema.UsageUpdate in self.shown:
            updates.append(self.usage_update())

        for update in updates:
            if self.shown.get(type(update)) != update:
                self.shown[type(update)] = update
                self.send(update)

    def mode_update(self) -> schema.CurrentModeUpdate:
        return schema.CurrentModeUpdate(current_mode_id=self.session.mode)

    def options_update(self) -> schema.ConfigOptionUpdate:
        return schema.ConfigOptionUpdate(config_options=config_options(self.session))

    def plan_update(self) -> schema.AgentPlanUpdate:
        entries = [
            schema.PlanEntry(content=printable(item["text"]), status=PLAN_STATUSES[item["status"]], priority="medium")
            for item in self.session.agent.workspace.plan
        ]
        return schema.AgentPlanUpdate(entries=entries)

    def usage_update(self) -> schema.UsageUpdate:
        """The size is that at which the conversation is compacted."""
        tokens, usd = self.session.context_tokens, self.session.cost
        cost = None if usd is None else schema.Cost(amount=usd, currency="USD")
        return schema.UsageUpdate(used=tokens, size=max(tokens, self.session.options.compact_at), cost=cost)
