"""The exit code, and the words, for each way that a task ends."""

STOPS = {
    "done": (0, "done"),
    "error": (1, "failed"),
    "loop": (3, "stopped: the model repeated itself"),
    "max_steps": (3, "stopped at the step limit (--max-steps)"),
    "max_cost": (3, "stopped at the cost limit (--max-cost)"),
    "needs_approval": (4, "not done: something needed a yes"),
    "check_failed": (5, "not done: the check still fails"),
    "cancelled": (130, "cancelled"),
}
