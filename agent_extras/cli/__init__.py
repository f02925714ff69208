"""The `gemloop` command."""
