"""A conversation's slash commands and the user's extras, for which this stands where the terminal's app would."""

import os
import re
from collections.abc import Callable
from typing import cast

from acp import schema

from agent import App, Result, UsageError, printable
from agent_extras.acp.editor import Editor
from agent_extras.acp.prompts import Message
from agent_extras.cli import user_extras
from agent_extras.session.events import Events
from agent_extras.session.session import Session
from agent_extras.session.slash import Response, plainly, slash_commands

LOOKS_LIKE_COMMAND = re.compile(r"/[\w-]+")  # such as /udno, but not /usr/bin


class Host:
    """It has those parts of docs/extras.md that need no terminal."""

    def __init__(self, session: Session, editor: Editor, perform: Callable[[str], Result]) -> None:
        self.session = session
        self.args = session.options
        self.agent = session.agent
        self.exit_stack = session.exit_stack
        self.terminal = editor
        self.perform = perform
        self.confirm = session.permissions.decide
        self.ask_person = session.permissions.ask_person
        self.message = Message()  # what is attached to it goes with the next task, also with one that a command starts

        self.shared = slash_commands(session)
        del self.shared["/clear"]  # the editor would go on showing the old conversation, and later load it again
        self.commands: dict[str, tuple[str, Callable[[str], object]]] = {"/help": ("list the commands", self.help)}
        self.commands |= {name: (command.description, command) for name, command in self.shared.items()}

    def attach_extras(self) -> None:
        if self.args.settings:
            user_extras.attach(user_extras.load(user_extras.chosen_names(no_extras=False)), cast(App, self))

    def run(self, task: str) -> Events:
        message, self.message = self.message, Message()
        events = self.session.work(task + message.attached_text, message.attachments)
        if self.terminal.cancelled:  # a new task forgets an earlier cancel(), and this one was meant for it
            self.session.cancel()
        return events

    def run_command(self, typed: str) -> str:
        """Returns the task to do next, if any. A message that is no command is that task."""
        name = typed.split()[0]
        takes_a_task = name == "/plan" or name[1:] in self.session.skills
        if "\n" in typed and not takes_a_task:  # pasted text may begin with anything
            return typed

        try:
            if name in self.commands:
                response = self.commands[name][1](typed.removeprefix(name).strip())
            elif name == "/clear":
                raise UsageError("To start over, open a new conversation in the editor.")
            elif LOOKS_LIKE_COMMAND.fullmatch(name) and not os.path.exists(name):
                raise UsageError(f"There is no {name}. /help lists the commands.")
            else:
                return typed
        except UsageError as error:
            response = plainly(str(error))

        if not isinstance(response, Response):  # an extra's command speaks for itself
            return ""
        self.terminal.view.say_lines([text for text, _ in response.lines], "diff" if name == "/diff" else "text")
        return response.task

    def help(self, _: str) -> Response:
        return plainly(*(f"{name:<9} {description}" for name, (description, _) in self.commands.items()))

    def commands_update(self) -> schema.AvailableCommandsUpdate:
        listed = []
        for name, (description, _) in self.commands.items():
            command = schema.AvailableCommand(name=name.removeprefix("/"), description=printable(description))
            if name in self.shared and self.shared[name].takes:
                hint = schema.UnstructuredCommandInput(hint=self.shared[name].takes)
                command.input = schema.AvailableCommandInput(hint)
            listed.append(command)
        return schema.AvailableCommandsUpdate(available_commands=listed)
