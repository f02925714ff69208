"""Models stop too early. A task that would end with work left gets one reminder in all, since each costs a request."""

import re

from tools import PlanItem

FEW_STEPS = 5

# Such as "Now let me run the tests." It knows only English and these verbs, since a needless reminder costs a request.
ANNOUNCEMENT = re.compile(
    r"""(?:^[*_]* | ,\ so\ )
    (?:(?:ok(?:ay)?|so|now|next|first|then|finally)\W+)*
    (?:let\ me | let's | i(?:'ll | \ will | (?:'m|\ am)(?:\ now)?\ going\ to | \ need\ to))
    \ (?:(?:now|first|next|then|also|quickly|go\ ahead\ and)\ )*
    (?:add|analy[sz]e|apply|begin|build|change|check|confirm|continue|correct|create|debug|delete|do|edit|examine
      |execute|explore|find|fix|get\ started|implement|inspect|install|investigate|list|look|make(?!\ sure)|modify|move
      |open|patch|proceed|read|refactor|remove|rename|replace|re-?run|review|rewrite|run|search|see|set\ up|start
      |take\ a\ (?:\w+\ )?look|test|try|update|use\ \S+(?:\ tool)?\ to|verify|write)\b""",
    re.VERBOSE | re.IGNORECASE,
)
# A question, an offer, or a promise that waits for the user.
LEAVES_IT_TO_THE_USER = re.compile(
    r"""\?\W*?(?:\s|$) | ？ | \b(?:let\ me\ know | tell\ me | please | (?:if|once|when|after|unless|until)\ you
      | I\ can(?!\ see) | from\ now\ on | next\ time)\b""",
    re.VERBOSE | re.IGNORECASE,
)
SENTENCE_END = re.compile(r"(?<=[.!:])\s+|\n")


def reminder_of_work(answer: str, plan: list[PlanItem], earlier_plan: list[PlanItem]) -> str:
    """For a reply without calls, or "" if it may end the task. `earlier_plan` is the plan as the task found it."""
    closing_words = answer.replace("’", "'").strip().rpartition("\n\n")[2][-1000:]
    if LEAVES_IT_TO_THE_USER.search(closing_words):
        return ""

    if left := [item["text"] for item in plan if item["status"] != "done" and item not in earlier_plan]:
        return f"[Your plan still has open items: {'; '.join(left)[:500]}. Do them now, or say why they stay open.]"
    if ANNOUNCEMENT.search(SENTENCE_END.split(closing_words)[-1]):
        return "[You announced an action, but made no call. Make it now, or give your final answer.]"
    return ""


def warning_of_limit(steps_left: int, max_steps: int) -> str:
    """Given once, while there is still time to finish. With a limit of under 4 steps there is no such time."""
    if steps_left != min(FEW_STEPS, max_steps // 2) or steps_left < 2:
        return ""
    return f"[Only {steps_left} replies are left. Finish what matters most, and say in the last what is not done.]"
