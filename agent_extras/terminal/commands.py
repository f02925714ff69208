"""The REPL's commands: those of slash.py, and those that need a terminal to choose, page or keep a setting."""

import itertools
import sys
from collections.abc import Callable
from functools import partial

from agent import UsageError, printable
from agent_extras.app import Commands
from agent_extras.commands import last_output
from agent_extras.conversations.listing import one_line, shorten
from agent_extras.session import slash
from agent_extras.session.session import Session
from agent_extras.terminal.answers import choice_in, choice_rows
from agent_extras.terminal.diffs import diff_rows
from agent_extras.terminal.resuming import choose_conversation, show_last_exchange
from agent_extras.terminal.reviewing import ask_about_hunk
from agent_extras.terminal.transcript import Transcript
from agent_extras.undo import diff_lines

TASKS_LISTED = 15
REWIND_ANSWERS = ("yes", "keep", "no")
REWIND_CHOICES = ["y = yes, and take the files back too", "k = yes, but keep the files", "n = no"]

KEYS = [
    # the extra that it belongs to, what is typed, what it does
    ("attachments", "@path", "attach a file or image (Tab completes)"),
    ("attachments", "!command", "run it yourself, and show the model its output"),
    ("drafts", "Enter", "during a task: steer it with your message"),
    ("drafts", "Esc", "stop the task and keep the conversation, as Ctrl-C does"),
    ("line_editor", "Shift+Tab", "switch between asking, editing unasked and planning"),
    ("line_editor", "Ctrl-J", "start a new line (also Alt+Enter or Shift+Enter, if the terminal passes it)"),
    ("line_editor", "Ctrl-G", "open the message in $EDITOR"),
]


def without_argument(function: Callable[[], object]) -> Callable[[str], object]:
    def run(words: str) -> object:
        if words:
            raise UsageError(slash.NO_ARGUMENT)
        return function()

    return run


def show_response(terminal: Transcript, response: slash.Response) -> None:
    for text, style in response.lines:
        terminal.say(text, style)
    if response.draft:
        terminal.put_back(response.draft)


class TerminalCommands:
    """`commands` is the app's table, to which extras may still add."""

    def __init__(
        self, session: Session, terminal: Transcript, shared: dict[str, slash.SlashCommand], commands: Commands
    ) -> None:
        self.session = session
        self.terminal = terminal
        self.shared = shared
        self.commands = commands
        self.plain = dict(commands)  # as they are in any front end

    def table(self) -> Commands:
        own = [
            ("/help", "", "show this list", without_argument(self.help)),
            ("/thinking", "introspection", "set the level (low … xhigh), or show or hide thoughts", self.thinking),
            ("/diff", "undo", "", self.diff),
            ("/review", "undo", "", without_argument(self.review)),
            ("/commit", "undo", "", self.commit),
            ("/rewind", "conversations", "", self.rewind),
            ("/resume", "conversations", "list the saved conversations and take one up", self.resume),
            ("/output", "line_editor", "show the last command's output in full", without_argument(self.output)),
            ("/exit", "", "leave (also Ctrl-D)", without_argument(lambda: sys.exit(0))),
        ]
        return {
            name: (description or self.shared[name].description, function)
            for name, extra, description, function in own
            if slash.is_offered(self.session, name, extra)
        }

    def help(self) -> None:
        commands = [(name, description) for name, (description, _) in self.commands.items()]
        keys = [(typed, about) for extra, typed, about in KEYS if self.session.options.has(extra)]

        for name, description in [*commands, ("", ""), *keys]:
            self.terminal.print(self.terminal.layout.prose(description, "", f"{name:<9} ", "bold"))
        if not self.session.options.has("drafts"):
            self.terminal.say("Ctrl-C stops the running task and keeps the conversation.", "")

    def thinking(self, choice: str) -> None:
        if choice.lower() in ("show", "hide"):
            self.terminal.shows_thoughts = choice.lower() == "show"
            choice = ""

        try:
            [(level, _)] = self.shared["/thinking"](choice).lines
        except UsageError as error:
            raise UsageError(f"{error} /thinking also takes show and hide.") from None
        self.terminal.say(f"{level}, {'shown' if self.terminal.shows_thoughts else 'hidden'}")

    def diff(self, words: str) -> None:
        layout = self.terminal.layout
        changes = slash.changes_for(self.session, words)

        summary = itertools.takewhile(lambda line: line[0], diff_lines(changes))
        rows = [row for text, style in summary for row in layout.code(text, style)]
        for change in changes:
            if change.text:
                rows += ["", *layout.code(f"{change.path} ({change.kind})", "bold"), *diff_rows(layout, change.text)]
            elif change.text is None and change.kind != "moved" and not change.path.endswith("/"):
                rows += ["", *layout.code(f"{change.path} ({change.kind})", "bold"), "  (binary or large)"]
        self.terminal.print_or_page(rows, self.session.agent.workspace.root)

    def review(self) -> None:
        show_response(self.terminal, slash.review(self.session, "", partial(ask_about_hunk, self.terminal)))

    def commit(self, message: str) -> None:
        with self.terminal.working("Working"):
            response = slash.commit(self.session, message, self.terminal.handed_over)
        show_response(self.terminal, response)

    def output(self) -> None:
        workspace = self.session.agent.workspace
        if not (output := last_output(workspace)):
            raise UsageError("There is no output: no command has run, or the last one wrote nothing.")
        self.terminal.print_or_page(printable(output).removesuffix("\n").split("\n"), workspace.root)

    def rewind(self, words: str) -> None:
        if words := words or self.choose_rewind():
            self.plain["/rewind"][1](words)

    def choose_rewind(self) -> str:
        """The words for /rewind, or "" if the person has thought better of it."""
        newest_first = self.session.conversation.tasks()[::-1]
        if not newest_first:
            raise UsageError("This conversation has no task to take back.")

        layout = self.terminal.layout
        for number, task in reversed(list(enumerate(newest_first[:TASKS_LISTED], 1))):
            text = shorten(one_line(task.text), layout.size.columns - 5)
            self.terminal.print([layout.paint(f"{number:>2}  ", "bold cyan") + text])

        choice = self.terminal.ask("Go back to before which task? Enter stays here. Number:")
        if not choice:
            return ""
        if not choice.isdecimal() or not 1 <= int(choice) <= len(newest_first):
            raise UsageError(f"Nothing was taken back. The number must be from 1 to {len(newest_first)}.")

        return {"yes": choice, "keep": f"{choice} keep", "no": ""}[self.ask_about_files()]

    def ask_about_files(self) -> str:
        with self.terminal.dialogue() as dialogue:
            while dialogue and self.session.undoer:
                typed = dialogue.read("Go back?", choice_rows(dialogue.layout, REWIND_CHOICES), REWIND_ANSWERS)
                if choice := choice_in(typed, REWIND_ANSWERS):
                    return choice
        return "keep"

    def resume(self, choice: str) -> None:
        if choice := choice or choose_conversation(self.session, self.terminal):
            show_last_exchange(self.session.resume(choice), self.terminal)
