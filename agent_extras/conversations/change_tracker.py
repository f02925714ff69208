"""Turns the changes in a history into records. Each step has a number, and a later record of a number wins."""

import operator

from agent_extras.conversations.timeline import Context
from tools import Json, PlanItem


class ChangeTracker:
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

    def state(self) -> Context:
        return Context(list(self.copies), self.plan)

    def recent_changes(self, history: list[Json], call_id: str) -> list[Json]:
        """Look only at one call's result and at new steps, so that the cost does not grow with the history."""
        records = []
        known = len(self.steps)

        position = self.result_positions.get(call_id, known)
        if position < known <= len(history) and history[position].get("call_id") == call_id:
            step = self.steps[position] = history[position]
            if step != self.copies[position]:
                self.copies[position] = dict(step)
                records.append(step_record(self.numbers[position], step))

        was_rearranged = known > len(history) or (known and history[known - 1] is not self.steps[-1])
        if was_rearranged:
            return records + self.all_changes(history)

        for step in history[known:]:
            number = self.take_number()
            self.add(number, step)
            records.append(step_record(number, step))
        return records

    def all_changes(self, history: list[Json]) -> list[Json]:
        # The long unchanged start is passed over without a Python loop.
        same = [*map(operator.eq, history, self.copies), False].index(False)
        rest = {id(self.steps[at]): (self.numbers[at], self.copies[at]) for at in range(same, len(self.steps))}
        numbers_in_file = list(self.numbers)

        self.steps = history[:same]
        del self.copies[same:]
        del self.numbers[same:]

        records = []
        for step in history[same:]:
            number, copy = rest.pop(id(step), (None, None))
            if number is None:
                number = self.take_number()
                numbers_in_file.append(number)
            self.add(number, step)
            if step != copy:
                records.append(step_record(number, step))

        if self.numbers != numbers_in_file:
            records.append({"type": "keep", "steps": list(self.numbers)})
        return records

    def plan_changes(self, plan: list[PlanItem]) -> list[Json]:
        if plan == self.plan:
            return []
        self.plan = list(plan)
        return [{"type": "plan", "items": plan}]

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1

    def add(self, number: int, step: Json) -> None:
        if step["type"] == "function_result":
            self.result_positions[step["call_id"]] = len(self.steps)
        self.steps.append(step)
        self.copies.append(dict(step))
        self.numbers.append(number)


def step_record(number: int, step: Json) -> Json:
    return {"type": "step", "n": number, "step": step}
