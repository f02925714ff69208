"""The receipt's lines on what the check gave on the past."""

from agent_extras.undo.changes import some_of
from tools import Json

OLD_TESTS = {
    "passed": "changed tests: {} (the check also passes with them as they were)",
    "failed": "the check passes only with the changed tests: {}",
}


def check_lines(fields: Json) -> list[str]:
    lines = []
    before, old_tests, old_code = map(fields.get, ["check_before", "check_with_old_tests", "check_with_old_code"])
    if before and not before == fields["check"] == "passed":
        lines.append(f"the check {before} before this task")

    if tests := some_of(fields.get("changed_tests", []), 3):
        plain = "changed tests: {}" if old_code else "changed tests, not compared: {}"
        lines.append(OLD_TESTS.get(old_tests or "", plain).format(tests))
    if old_code == "passed":
        lines.append("the old code passes the changed tests too, so they would have caught nothing")
    elif old_code and before == "passed":
        lines.append("the old code fails the changed tests, so they would have caught it")
    elif old_code:
        lines.append("the old code fails with the changed tests, but an older test may be the cause")
    if reason := fields.get("not_compared_because"):
        lines.append(f"no comparison with the past: {reason}")
    return lines
