"""A run in the two forms of --export: a transcript to share, and a trajectory for benchmarks."""

from agent_extras.conversations.atif import to_atif
from agent_extras.conversations.transcript import to_markdown

__all__ = ["to_atif", "to_markdown"]
