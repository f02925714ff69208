"""--check: running it, and telling the model and the person what it shows when it is compared with the past."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass

import tools
from agent import Event, Notice, ToolCall, UsageError
from agent_extras.events import Events, abridge
from agent_extras.sandbox.throwaway import Run
from agent_extras.session.changed_tests import ChangedTests, find_changed_tests
from agent_extras.session.past import NotCompared, Past, then_and_now
from agent_extras.session.session_agent import SessionAgent
from agent_extras.undo import some_of
from agent_extras.undo.reports import BETWEEN_CALLS, IN_THE_BACKGROUND, BeforeAndAfter

CHECK_SECONDS = 1800
SPARE_SECONDS, SLOWER = 60, 5  # a run on the past may take this much longer than the real one, as it may hang
LINES_SHOWN, LINES_TOLD = 6, 30  # of each side, where two outputs differ

Objecting = Generator[Event, None, str | None]  # returns what the model is told, if the task is not done


@dataclass(frozen=True)
class CheckRun:
    command: str
    passed: bool
    report: str  # the exit code and the output


def run_now(agent: SessionAgent) -> CheckRun:
    """At the person's wish, between tasks. Undo does not record it, and the model is shown its output."""
    command = agent.options.check
    if not command:
        raise UsageError("No check is set. /check COMMAND sets one.")

    call = ToolCall("check", "run_command", {"command": command, "timeout": CHECK_SECONDS})
    report = agent.run_tool(call, is_the_models=False)
    done = CheckRun(command, not isinstance(report, tools.Failure), tools.limit_result(str(report)))
    agent.tell(f"[The user ran the check `{command}`:]\n{done.report}")
    agent.conversation.save_all()
    return done


class Check:
    """The check of one task, which runs each time that the model says that it is done."""

    def __init__(self, command: str, agent: SessionAgent) -> None:
        self.command = command
        self.agent = agent
        self.before: Run | None = None  # on the workspace as it was
        self.why_no_before: str | None = None

    def versions(self) -> dict[str, BeforeAndAfter]:
        undo = self.agent.records.undo
        return undo.versions() if undo else {}

    def start_over(self, outcome: str) -> ChangedTests:
        """The result's fields, as they are until something has been compared."""
        fields, tests = self.agent.result.extra, find_changed_tests(self.versions(), self.agent.options.test_files)
        fields |= {"check": outcome, "changed_tests": tests.paths, "check_before": outcome_of(self.before)}
        fields |= dict.fromkeys(["check_with_old_tests", "check_with_old_code", "not_compared_because"])
        return tests

    def run(self) -> Objecting:
        agent, result = self.agent, self.agent.result
        tests = self.start_over("skipped")  # first, since a report that the check writes among the tests is no test
        yield Notice(f"Checking: {self.command}")

        began = time.monotonic()
        report = agent.run_approved_command(self.command, CHECK_SECONDS)
        real = Run(getattr(report, "exit_code", 0), report.partition("\n")[2])
        timeout = min(CHECK_SECONDS, SPARE_SECONDS + SLOWER * (time.monotonic() - began))
        past = Past(self.command, real, self.versions(), agent.control, timeout)

        result.extra["check"] = outcome_of(real)  # in case a run on the past is cancelled
        if real.exit_code == 0:
            objection = yield from self.after_pass(past, tests)
        else:
            objection = yield from self.after_failure(past, report)
        result.extra["check"] = "failed" if objection else "passed"
        result.stats.seconds = round(result.stats.seconds + time.monotonic() - began, 3)
        return objection

    def after_failure(self, past: Past, report: str) -> Objecting:
        yield Notice(f"The check failed. {abridge(report, 7)}")
        objection = (
            f"The task is not done: the check `{self.command}` fails. Fix the cause.\n{tools.limit_result(report)}"
        )

        yield from self.look_before(past)
        if not self.before:
            return objection

        yield Notice(then_and_now(self.before, past.real, LINES_SHOWN).replace("\n", "\n  "))
        return f"{objection}\n\n{then_and_now(self.before, past.real, LINES_TOLD)}"

    def after_pass(self, past: Past, tests: ChangedTests) -> Objecting:
        yield Notice("The check passed.")
        if tests.altered:
            yield Notice("Checking with the tests as they were.")
            old_tests = self.compare("check_with_old_tests", lambda: past.with_old_tests(tests))
            if self.agent.options.frozen_tests and outcome_of(old_tests) != "passed":
                yield Notice("The tests are frozen, and the check has not passed with them as they were.")
                return self.frozen(tests, old_tests)

        if tests.written and not self.agent.result.extra["not_compared_because"]:
            yield Notice("Checking the old code with the changed tests.")
            old_code = self.compare("check_with_old_code", lambda: past.with_old_code(tests))
            if outcome_of(old_code) == "failed":  # which an older test may have caused
                yield from self.look_before(past)
        return None

    def look_before(self, past: Past) -> Events:
        """It runs once in a task, however many checks and attempts that has."""
        fields = self.agent.result.extra
        if self.agent.records.undo and not (self.before or self.why_no_before):
            yield Notice("Checking the workspace as it was before the task.")
            self.before = self.compare("check_before", past.before_task)
            self.why_no_before = fields["not_compared_because"]
        fields["not_compared_because"] = self.why_no_before

    def frozen(self, tests: ChangedTests, old_tests: Run | None) -> str:
        start = f"The task is not done: the tests are frozen, and you changed {some_of(tests.altered, 20)}."
        if not old_tests:  # what cannot be compared must not get through
            return f"{start} Put them back exactly as they were, and fix the code. New tests can go in new files."
        failure = tools.limit_result(old_tests.output)
        return f"{start} With them as they were, `{self.command}` fails. Put them back, and fix the code.\n{failure}"

    def compare(self, field: str, run_it: Callable[[], Run]) -> Run | None:
        try:
            self.require_full_record()
            run = run_it()
        except NotCompared as reason:
            self.agent.result.extra["not_compared_because"] = str(reason)
            return None
        self.agent.result.extra[field] = outcome_of(run)
        return run

    def require_full_record(self) -> None:
        """What undo did not see would stay in the past, and be blamed on it."""
        undo = self.agent.records.undo
        tasks = [task for history in undo.histories() for task in history.load([undo.task_id])] if undo else []
        if reasons := {reason for task in tasks for reason in task.unknown} - {IN_THE_BACKGROUND, BETWEEN_CALLS}:
            raise NotCompared(f"Undo does not know what commands changed: {min(reasons)}.")


def outcome_of(run: Run | None) -> str | None:
    if run is None:
        return None
    return "passed" if run.exit_code == 0 else "failed"
