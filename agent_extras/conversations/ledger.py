"""Turns the changes in a history into records. Each step has a number, and a later record of a number wins."""

import operator

from agent_extras.conversations.timeline import State
from tools import Json, PlanItem


class Ledger:
    """The history and the plan as they were last written."""

    def __init__(self) -> None:
        self.steps: list[Json] = []  # the history's own steps, by which one that has moved is recognised
        self.copies: list[Json] = []  # each as it was when written. A copy is replaced, never changed.
        self.numbers: list[int] = []
        self.next_number = 0
        self.plan: list[PlanItem] = []
        self.result_positions: dict[str, int] = {}  # by the ID of the call

    def start_from(self, steps: dict[int, Json], plan: list[PlanItem], next_number: int) -> None:
        """Take over what a file holds already."""
        self.copies = list(steps.values())
        self.steps = [dict(step) for step in self.copies]
        self.numbers = list(steps)
        self.next_number = next_number
        self.plan = list(plan)

    def state(self) -> State:
        return State(list(self.copies), self.plan)

    def history_changes(self, history: list[Json]) -> list[Json]:
        # The long unchanged start is passed over without a Python loop.
        same = [*map(operator.eq, history, self.copies), False].index(False)
        old_positions = {id(self.steps[at]): at for at in range(same, len(self.steps))}
        first_new_number = self.next_number
        numbers = self.numbers[:same]
        records = []

        for position, step in enumerate(history[same:], same):
            old = old_positions.pop(id(step), None)
            number = self.take_number() if old is None else self.numbers[old]
            numbers.append(number)
            if old is None or self.copies[old] != step:
                records.append({"type": "step", "n": number, "step": step})
            if step["type"] == "function_result":
                self.result_positions[step["call_id"]] = position

        only_appended = numbers == [*self.numbers, *range(first_new_number, self.next_number)]
        if not only_appended:
            records.append({"type": "keep", "steps": numbers})

        self.steps = list(history)
        self.copies[same:] = [dict(step) for step in history[same:]]
        self.numbers = numbers
        return records

    def result_changes(self, history: list[Json], call_id: str) -> list[Json]:
        """Look at one call's result alone. To look at every step for each of many calls would be quadratic."""
        position = self.result_positions.get(call_id, len(history))
        is_known = position < len(history) == len(self.steps) and history[position].get("call_id") == call_id
        if not is_known:
            return self.history_changes(history)

        step = history[position]
        if step == self.copies[position]:
            return []
        self.steps[position] = step
        self.copies[position] = dict(step)
        return [{"type": "step", "n": self.numbers[position], "step": step}]

    def plan_changes(self, plan: list[PlanItem]) -> list[Json]:
        if plan == self.plan:
            return []
        self.plan = list(plan)
        return [{"type": "plan", "items": plan}]

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1
