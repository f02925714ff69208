"""What a task costs, and --max-cost. A Session and its sub-agents share one."""

import datetime
from contextlib import closing

from agent import Gemini, Model, ModelError, Notice, Reply, Usage, UsageError
from agent_extras.folders import settings_folder
from agent_extras.models.usage import PartUsage
from agent_extras.receipt import Price, Receipt, cost_of, list_prices, own_prices
from agent_extras.settings.options import Options


class OverBudget(ModelError):
    stop = "max_cost"


class Accounts:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.own_prices = own_prices() if options.settings and options.has("receipt") else {}
        self.receipt = Receipt()  # of the current or latest task
        self.earlier_cost: float | None = None  # of the conversation's other tasks

    def price_of(self, model: Model) -> Price | None:
        # Another provider may charge otherwise for a model of the same name.
        listed = list_prices(datetime.date.today()) if isinstance(model, Gemini) else {}
        return (listed | self.own_prices).get(model.name.removeprefix("models/"))

    def begin_task(self, model: Model) -> None:
        self.earlier_cost = self.conversation_cost
        self.receipt = Receipt()
        self.pay(Usage(0, 0, 0), model)  # so that an unknown price shows even if no request is answered

    def pay(self, usage: Usage, model: Model) -> None:
        price = self.price_of(model)
        self.receipt.add_cost(cost_of(usage, price) if price else None)

    def start_over(self, earlier_cost: float | None = None) -> None:
        """For another conversation."""
        self.receipt = Receipt()
        self.earlier_cost = earlier_cost

    @property
    def conversation_cost(self) -> float | None:
        """None until something with a known price has been paid."""
        return ((self.earlier_cost or 0) + (self.receipt.cost or 0)) or None

    @property
    def is_spent(self) -> bool:
        return bool(self.options.max_cost and self.receipt.spent >= self.options.max_cost)

    def within_budget(self, reply: Reply, model: Model) -> Reply:
        """Checks the budget before each further request of a reply: its next part, or another try."""
        with closing(reply):
            while True:
                try:
                    event = next(reply)
                except StopIteration as end:
                    return list(end.value)

                yield event
                if isinstance(event, Notice) or (isinstance(event, PartUsage) and not event.is_last):
                    self.check_budget(model)

    def check_budget(self, model: Model) -> None:
        limit = self.options.max_cost
        if not limit:
            return
        if not self.price_of(model):
            file = settings_folder() / "prices.toml"
            raise UsageError(f"--max-cost needs the price of {model.name}, which is unknown. Give it in {file}.")
        if self.is_spent:
            raise OverBudget(f"The task has cost ${self.receipt.spent:.4f}, and the limit is ${limit:g}.")
