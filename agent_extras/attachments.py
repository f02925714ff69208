"""Two ways to show the model something: @path in a message, and !command at the prompt."""

import os
import re
from collections.abc import Callable

import tools
from agent import App, Notice, explain
from agent_extras._seam import Events, Run, wrap

MENTION = re.compile(r'(?<![A-Za-z0-9_@./])@(?:"([^"\n]+)"|([^\s，。？！]+))')


def attach(app: App) -> None:
    typed = " ".join(app.args.task)  # never piped input, whose @ signs are not the person's

    @wrap(app, "handle")
    def handle(inner: Callable[[str], None], line: str) -> None:
        nonlocal typed
        typed = line
        if line.startswith("!"):
            run_own_command(app, line[1:].strip())
        else:
            inner(line)

    @wrap(app, "run")
    def run(inner: Run, task: str) -> Events:
        for mention in dict.fromkeys(quoted or bare for quoted, bare in MENTION.findall(typed)):
            yield from attach_path(app, mention)
        yield from inner(task)


def attach_path(app: App, mention: str) -> Events:
    agent, workspace = app.agent, app.agent.workspace
    spellings = [mention, mention.rstrip(".,;:!?)'\"")]
    if not (path := next((one for one in spellings if one and os.path.exists(workspace.resolve(one))), None)):
        if re.search(r"/|\.\w+$", mention):  # @someone and @decorator are just words
            yield Notice(f"@{mention} is not attached: there is no such file.")
        return
    request = tools.ask_to_read(workspace, path)  # a pasted message may mention anything
    if request and agent.approve(request) is not True:
        yield Notice(f"@{path} is not attached: reading it needs a yes.")
        return
    try:
        content = tools.read_file(path, workspace=workspace)
    except (OSError, tools.ToolError) as error:
        yield Notice(f"@{path} is not attached: {explain(error)}")
        return
    if isinstance(content, tools.Image):
        agent.tell(f"[The user attached {path}.]", content)
    else:
        agent.tell(f"[The user attached {path}:]\n{content}")
    yield Notice(f"Attached {path}.")


def run_own_command(app: App, command: str) -> None:
    app.terminal.spin("Running")
    try:
        report = tools.run_command(command, timeout=3600, workspace=app.agent.workspace)
    except KeyboardInterrupt as interrupt:
        report = str(interrupt) or "Interrupted."
    app.terminal.say(tools.gate(report), "")
    app.agent.tell(f"[The user ran `{command}`:]\n{tools.gate(report)}")
