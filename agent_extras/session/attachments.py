"""@path in a message: the model is shown that file along with it."""

import os
import re

import tools
from agent import explain
from agent_extras.session.front_end import Approve
from tools import Image, ToolError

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


def read_attachment(path: str, workspace: tools.Workspace, approve: Approve) -> tuple[str, list[Image]]:
    """Its text, and its images or documents. Raises ToolError, which says why it cannot be attached."""
    request = tools.ask_to_read(workspace, path)  # a pasted message may mention anything
    if request and approve(request) is not True:
        raise ToolError("reading it needs a yes.")

    try:
        content = tools.read_file(path, workspace=workspace)
    except OSError as error:
        raise ToolError(explain(error)) from None
    if isinstance(content, tools.Failure):
        raise ToolError(content)

    parts = content if isinstance(content, tuple) else (content,)
    text = "\n".join(part for part in parts if isinstance(part, str))
    return text, [part for part in parts if isinstance(part, Image)]
