"""A receipt after each task, made of facts and not of the model's words."""

from agent_extras.receipt.facts import Receipt
from agent_extras.receipt.lines import receipt_lines
from agent_extras.receipt.prices import Price, cost_of, list_prices, own_prices

__all__ = ["Price", "Receipt", "cost_of", "list_prices", "own_prices", "receipt_lines"]
