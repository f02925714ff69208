"""The user's own settings: config.toml, and API keys that are kept in files."""
