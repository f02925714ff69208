"""The package's way to run a command: its output is logged and tidied, and it is ended politely."""

from agent_extras.commands.job import LoggedJob, last_finding, last_output, logs_of
from agent_extras.commands.output import last_state, with_note
from agent_extras.commands.processes import end_processes, is_running, stop_command

__all__ = [
    "LoggedJob",
    "end_processes",
    "is_running",
    "last_finding",
    "last_output",
    "last_state",
    "logs_of",
    "stop_command",
    "with_note",
]
