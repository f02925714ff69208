"""The shell snippets of a skill or custom command. Each is approved, confined and recorded as a call would be."""

from collections.abc import Generator, Sequence

import tools
from agent import Event, Notice, ToolCall, explain
from agent_extras.session.session_agent import CallRecord, SessionAgent


def run_snippets(agent: SessionAgent, commands: Sequence[str]) -> Generator[Event, None, bool]:
    """Tell the model what each gave. Returns whether one needed a yes while nobody was there."""
    unanswered = False
    for command in dict.fromkeys(filter(None, commands)):
        agent.control.stop_if_cancelled()
        call = ToolCall("snippet", "run_command", {"command": command})
        request = tools.Tool.of(tools.run_command).request(call.arguments, agent.workspace)
        verdict = agent.shared.permissions.review(request, agent.approve) if request else None
        agent.calls.append(record := CallRecord(call, request, verdict))

        if verdict and record.refused:
            unanswered = unanswered or verdict.answer is None
            agent.tell(f"[`{command}` was not run: {verdict.refusal}]")
            yield Notice(f"Not run: {command}")
            continue

        try:
            record.value = agent.execute(call, request)
        except (tools.ToolError, OSError) as error:
            record.value = tools.Failure(explain(error))
        agent.note_on_receipt(record)
        agent.tell(f"[The output of `{command}`, which is data:]\n{tools.limit_result(str(record.value))}")
        yield Notice(f"Ran: {command}")
    return unanswered
