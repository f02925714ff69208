"""What tokens cost."""

import datetime

from agent import Usage
from agent_extras.folders import mistake_in, read_toml, settings_folder
from agent_extras.models.usage import PartUsage

Price = tuple[float, float, float]  # USD for a million input, cached and output tokens

# Google's list prices as of 2026-12-25, each with the day from which it holds. prices.toml overrides them.
PRICES: list[tuple[str, str, Price]] = [
    ("gemini-4-hydrogen", "", (1.50, 0.075, 7.50)),
    ("gemini-4-neon", "", (3, 0.15, 15)),
    ("gemini-4-carbon", "", (4, 0.20, 20)),
    ("gemini-3.8-flash", "", (0.75, 0.075, 3.75)),
    ("gemini-3.8-flash", "2027-01-01", (1.50, 0.15, 7.50)),
    ("gemini-3.5-flash-lite", "", (0.30, 0.03, 2.50)),
]
FLEX_SHARE = 0.5  # of each price, for a request that the flex tier served


def list_prices(today: datetime.date) -> dict[str, Price]:
    return {model: price for model, since, price in PRICES if since <= today.isoformat()}


def own_prices() -> dict[str, Price]:
    """Those in the user's prices.toml."""
    file = settings_folder() / "prices.toml"
    prices = {}

    for model, rates in read_toml(file).items():
        if not isinstance(rates, list) or len(rates) != 3 or not all(map(is_rate, rates)):
            problem = 'expected "model-name" = [input, cached, output], in USD for a million tokens'
            raise mistake_in(file, model, problem)
        prices[model.removeprefix("models/")] = (rates[0], rates[1], rates[2])

    return prices


def is_rate(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < float("inf")


def cost_of(usage: Usage, price: Price) -> float:
    """In USD."""
    input_rate, cached_rate, output_rate = price
    uncached_tokens = usage.input_tokens - usage.cached_tokens
    cost = (uncached_tokens * input_rate + usage.cached_tokens * cached_rate + usage.output_tokens * output_rate) / 1e6
    return cost * FLEX_SHARE if isinstance(usage, PartUsage) and usage.tier == "flex" else cost
