"""Models stop too early. A task that would end with work left gets one reminder in all, since each costs a request."""

import re

from tools import PlanItem

FEW_STEPS = 5

# Such as "Now let me run the tests." Only English is known: a reminder in vain costs more than a missed one.
ANNOUNCEMENT = re.compile(
    r"""(?:(?:ok(?:ay)?|so|now|next|first|then|finally)\W+)*
    (?:let\ me | let's | i(?:'ll|\ will|'m\ going\ to|\ am\ going\ to|\ need\ to))
    \ (?:(?:now|first|next|then|also|quickly|go\ ahead\ and)\ )*
    (?:add|apply|begin|build|change|check|continue|create|delete|edit|examine|execute|find|fix|implement|inspect|install
      |investigate|list|look|modify|move|open|proceed|read|remove|rename|replace|re-?run|rewrite|run|search|start|test
      |try|update|verify|write)\b""",
    re.VERBOSE | re.IGNORECASE,
)
# A question, an offer, or a promise that waits for the user.
LEAVES_IT_TO_THE_USER = re.compile(
    r"[?？]|\b(?:let me know|tell me|please|(?:if|once|when|after|unless|until) you|I can|from now on|next time)\b",
    re.IGNORECASE,
)
SENTENCE_END = re.compile(r"(?<=[.!:])\s+|\n")


def reminder_of_work(answer: str, plan: list[PlanItem], earlier_plan: list[PlanItem]) -> str:
    """For a reply without calls, or "" if it may end the task. `earlier_plan` is the plan as the task found it."""
    closing_words = answer.replace("’", "'").strip().rpartition("\n\n")[2][-1000:]
    if LEAVES_IT_TO_THE_USER.search(closing_words):
        return ""

    if left := [item["text"] for item in plan if item["status"] != "done" and item not in earlier_plan]:
        return f"[Your plan still has open items: {'; '.join(left)[:500]}. Do them now, or say why they stay open.]"
    if ANNOUNCEMENT.match(SENTENCE_END.split(closing_words)[-1]):
        return "[You announced an action, but made no call. Make it now, or give your final answer.]"
    return ""


def warning_of_limit(steps_left: int, max_steps: int) -> str:
    """Said at one step only, while there is still time to finish. A very short task is not told."""
    if steps_left != min(FEW_STEPS, max_steps // 3) or steps_left < 2:
        return ""
    return f"[Only {steps_left} replies are left. Finish what matters most, and say in the last what is not done.]"
