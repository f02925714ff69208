"""@path in a message: the model is shown that file along with it."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

import tools
from agent import Notice, explain
from agent_extras.session.events import Events

if TYPE_CHECKING:
    from agent_extras.session.session_agent import SessionAgent

# @a.txt or @"my notes", but not me@a.org. A file that is dragged into a terminal comes as 'my notes' or my\ notes.
MENTION = re.compile(r"""(?<![A-Za-z0-9_@./])@(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\ |[^\s，。？！、；])+))""")
ESCAPE = re.compile(r"\\(\W)")
LOOKS_LIKE_PATH = re.compile(r"/|\.\w+$")  # unlike @someone and @decorator
PUNCTUATION = ".,;:!?)]`'\""


def mentions_in(text: str, workspace: tools.Workspace) -> list[str]:
    """The paths that a typed message means to attach. Never give it piped text, whose @ signs are not the person's."""
    paths = []
    for groups in MENTION.findall(text):
        mention = "".join(groups)
        unescaped = ESCAPE.sub(r"\1", mention)
        plainest = unescaped.rstrip(PUNCTUATION)

        spellings = filter(None, [mention, mention.rstrip(PUNCTUATION), unescaped, plainest])
        existing = next((one for one in spellings if os.path.exists(workspace.resolve(one))), None)
        if existing or LOOKS_LIKE_PATH.search(plainest):
            paths.append(existing or plainest)
    return list(dict.fromkeys(paths))


def attach_path(agent: SessionAgent, path: str) -> Events:
    request = tools.ask_to_read(agent.workspace, path)  # a pasted message may mention anything
    if request and agent.approve(request) is not True:
        yield Notice(f"@{path} is not attached: reading it needs a yes.")
        return

    try:
        content = tools.read_file(path, workspace=agent.workspace)
    except (OSError, tools.ToolError) as error:
        content = tools.Failure(explain(error))
    if isinstance(content, tools.Failure):
        yield Notice(f"@{path} is not attached: {content}")
        return

    parts = content if isinstance(content, tuple) else (content,)
    text = "\n".join(part for part in parts if isinstance(part, str))
    media = [part for part in parts if isinstance(part, tools.Image)]
    agent.tell(f"[The user attached {path}:]\n{text}".rstrip(), *media)
    agent.folder_instructions.visit(path, agent.history)
    yield Notice(f"Attached {path}.")
