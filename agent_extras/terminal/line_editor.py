"""The prompt's comforts: completion, a new line without sending, $EDITOR, and lines recalled from earlier runs."""

import os
import re
import select
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from agent import printable
from agent_extras.conversations.input_history import load_input_history, store_input
from agent_extras.session.permissions import MODES
from agent_extras.session.session import Session
from agent_extras.terminal.status import status_line
from tools import Workspace

Commands = Mapping[str, tuple[str, object]]  # by name: a description, and the function

COMMAND_SO_FAR = re.compile(r"/[\w:-]*")  # /rele, on the way to /release-notes
MENTION_SO_FAR = re.compile(r'(?:^|\s)@("[^"]*"?[^\s"]*|\S*)$')  # see @src/ma, or see @"my no

# Enter with Shift (2), Alt (3) or Ctrl (5), in the two forms of those terminals that can tell it from Enter.
NEW_LINE_CODES = [code for modifier in "235" for code in (f"\x1b[13;{modifier}u", f"\x1b[27;{modifier};13~")]


def make_prompt(session: Session, commands: Commands) -> PromptSession[str]:
    options = session.options
    recalls = options.has("conversations") and not options.no_save
    history = InputHistory(session.shared.redact) if recalls else InMemoryHistory()
    prompt: PromptSession[str] = PromptSession(
        "> ", output=create_output(sys.stderr), history=history, enable_suspend=True
    )

    if options.has("line_editor"):
        add_editing(prompt, session, commands)
        prompt.bottom_toolbar = lambda: status_line(session, prompt.app.output.get_size().columns)
        session.shared.jobs.on_end = prompt.app.invalidate
        prompt.style = Style.from_dict({"bottom-toolbar": "noreverse #808080"})
    return prompt


def add_editing(prompt: PromptSession[str], session: Session, commands: Commands) -> None:
    def next_mode() -> None:
        session.mode = MODES[(MODES.index(session.mode) + 1) % len(MODES)]

    draft = prompt.default_buffer
    keys = KeyBindings()
    add_new_line_keys(keys, draft)
    keys.add("c-g", filter=has_focus(draft))(lambda _: draft.open_in_editor())
    keys.add("c-x", "c-e", filter=has_focus(draft))(lambda _: draft.open_in_editor())
    keys.add("s-tab", filter=has_focus(draft) & ~has_completions)(lambda _: next_mode())
    prompt.key_bindings = keys
    prompt.tempfile_suffix = ".md"

    def is_completable() -> bool:
        return bool(COMMAND_SO_FAR.fullmatch(draft.text or " ")) or "@" in draft.document.current_line_before_cursor

    prompt.completer = Completions(commands, session.agent.workspace)
    prompt.complete_while_typing = Condition(is_completable)  # room for the menu is kept only while this holds
    prompt.reserve_space_for_menu = 6


def add_new_line_keys(keys: KeyBindings, draft: Buffer) -> None:
    # An Enter that was typed before the prompt appeared has been turned into Ctrl-J by the system.
    typed_ahead = sys.platform != "win32" and sys.stdin.isatty() and bool(select.select([sys.stdin], [], [], 0)[0])

    def on_ctrl_j(event: KeyPressEvent) -> None:
        nonlocal typed_ahead
        if typed_ahead:
            typed_ahead = any(press.key == Keys.ControlJ for press in event.key_processor.input_queue)
            draft.validate_and_handle()
        else:
            draft.insert_text("\n")

    ANSI_SEQUENCES.update(dict.fromkeys(NEW_LINE_CODES, Keys.ControlJ))
    keys.add("c-j", filter=has_focus(draft))(on_ctrl_j)
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))


class Completions(Completer):
    def __init__(self, commands: Commands, workspace: Workspace) -> None:
        self.commands = commands
        self.workspace = workspace

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if COMMAND_SO_FAR.fullmatch(typed):
            for name, (description, _) in self.commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=printable(description))
        elif mention := MENTION_SO_FAR.search(typed[-1000:]):
            with suppress(OSError, ValueError):
                for path in self.paths(mention[1].replace('"', "")):
                    yield Completion(f'"{path}"' if " " in path else path, -len(mention[1]))

    def paths(self, typed: str) -> Iterator[str]:
        folder, slash, start = typed.rpartition("/")
        for entry in sorted(self.workspace.resolve(folder + slash or ".").iterdir()):
            is_hidden = entry.name.startswith(".") and not start
            if entry.name.lower().startswith(start.lower()) and not is_hidden:
                yield printable(folder + slash + entry.name) + ("/" if os.path.isdir(entry) else "")


class InputHistory(InMemoryHistory):
    """What the Up key brings back."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__(load_input_history())
        self.redact = redact

    def store_string(self, string: str) -> None:
        super().store_string(string)
        store_input(string, self.redact)
