"""The user's own settings: config.toml, and API keys that are kept in files."""

from agent_extras.settings.legacy import add_arguments

__all__ = ["add_arguments"]
