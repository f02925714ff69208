"""The app of one conversation in an editor: its slash commands, its tasks, and the user's extras."""

import argparse
from typing import cast

from acp import schema

from agent import Event, Notice, Result, Terminal, ToolResult, Usage, UsageError, printable
from agent_extras import plugins
from agent_extras.acp.editor import Editor
from agent_extras.acp.prompts import Message
from agent_extras.acp.saved import title_of
from agent_extras.acp.status import Status
from agent_extras.app import SessionApp
from agent_extras.events import Events
from agent_extras.session.opening import what_was_loaded
from agent_extras.session.session import Session
from agent_extras.session.slash import Response


class EditorTerminal(Terminal):
    """What an extra finds as `app.terminal`."""

    def __init__(self, session: Session, editor: Editor) -> None:
        self.session = session
        self.editor = editor

    def show(self, event: Event) -> None:
        self.editor.view.show(event, self.session.calls[-1].request if isinstance(event, ToolResult) else None)

    def say(self, text: str, style: str = "") -> None:
        self.session.warn(text)

    def ask(self, question: str, title: str = "", detail: str = "") -> str | None:
        return None  # an editor offers choices, but takes no text

    def agrees(self, question: str, title: str = "", detail: str = "") -> bool:
        return self.editor.agrees(question, title, detail)


class ChatApp(SessionApp):
    def __init__(self, session: Session, editor: Editor) -> None:
        args = cast(argparse.Namespace, session.options)  # from the command line, they hold every flag
        super().__init__(args, session.exit_stack, session, EditorTerminal(session, editor))
        self.editor = editor
        self.status = Status(session, editor.send)
        self.message = Message()  # what is attached to it goes with the next task, also with one that a command starts
        self.last_notices: list[str] = []  # which explain a task that failed
        self.file_id = session.conversation.id

        # After /clear the editor would go on showing the old conversation, and later load it again.
        del self.commands["/clear"], self.commands["/exit"]
        if session.options.settings:
            plugins.attach(plugins.load(plugins.chosen_names(no_extras=False)), self)

    def handle(self, line: str) -> None:
        if line == "/clear" and line not in self.commands:
            raise UsageError("To start over, open a new conversation in the editor.")
        super().handle(line)

    def help(self, _: str) -> None:
        self.editor.view.say_lines([f"{name:<9} {description}" for name, (description, _) in self.commands.items()])

    def show_response(self, name: str, response: Response) -> None:
        self.editor.view.say_lines([text for text, _ in response.lines], "diff" if name == "/diff" else "text")

    def commands_update(self) -> schema.AvailableCommandsUpdate:
        listed = []
        for name, (description, _) in self.commands.items():
            command = schema.AvailableCommand(name=name.removeprefix("/"), description=printable(description))
            if name in self.slash_commands and self.slash_commands[name].takes:
                hint = schema.UnstructuredCommandInput(hint=self.slash_commands[name].takes)
                command.input = schema.AvailableCommandInput(hint)
            listed.append(command)
        return schema.AvailableCommandsUpdate(available_commands=listed)

    def run(self, task: str) -> Events:
        message, self.message = self.message, Message()
        events = self.session.work(task + message.attached_text(self.agent.history), message.attachments)
        if self.editor.cancelled:  # a new task forgets an earlier cancel(), and this one was meant for it
            self.session.cancel()
        return events

    def perform(self, task: str) -> Result:
        session = self.session
        if not session.conversation.tasks():
            self.editor.send(schema.SessionInfoUpdate(title=title_of(session.shared.redact(task))))
            if loaded := what_was_loaded(session, self.commands):
                session.warn(f"Loaded: {' · '.join(loaded)}")
        self.status.show()

        self.last_notices = []
        result = super().perform(task)
        if self.file_id != session.conversation.id:
            self.file_id = session.conversation.id
            session.warn(f"From here on this conversation is saved as a copy, with the ID {self.file_id}.")
        return result

    def render(self, event: Event) -> None:
        super().render(event)
        if isinstance(event, Usage | ToolResult):
            self.status.show()
        if not isinstance(event, Result):
            self.last_notices = [*self.last_notices[-2:], event.text] if isinstance(event, Notice) else []
