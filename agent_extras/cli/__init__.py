"""The `gemloop` command: its flags, and the extras that a user adds to it."""
