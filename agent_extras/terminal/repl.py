"""The conversation: read a line, act on it, and see to what was typed meanwhile."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from prompt_toolkit import PromptSession

from agent import explain
from agent_extras.app import SessionApp
from agent_extras.conversations import Resumed
from agent_extras.conversations.listing import SHORT_ID
from agent_extras.session.opening import what_was_loaded
from agent_extras.session.session_agent import EDIT_TOOLS
from agent_extras.session.slash import PLAN_ACCEPTED
from agent_extras.terminal.answers import choice_in, choice_rows, is_near_miss
from agent_extras.terminal.calls import SHELLS
from agent_extras.terminal.live_input import LiveInput
from agent_extras.terminal.resuming import show_last_exchange
from agent_extras.terminal.signals import Interrupts
from agent_extras.terminal.transcript import Transcript

PLAN_ANSWERS = ("yes", "edits", "no")
PLAN_CHOICES = ["y = yes", "e = yes, with edits unasked", "n = not yet", "or say what to change"]

OWN_TOOLS = (*SHELLS, *EDIT_TOOLS)
TOOL_PATIENCE, TIDYING_PATIENCE = 1, 10  # seconds after Esc, before what has not stopped is interrupted


class Repl:
    def __init__(
        self,
        app: SessionApp,
        terminal: Transcript,
        interrupts: Interrupts,
        make_prompt: Callable[[], PromptSession[str]],
        load_model: Callable[[], None],
    ) -> None:
        self.app = app
        self.session = app.session
        self.terminal = terminal
        self.interrupts = interrupts
        self.make_prompt = make_prompt
        self.loader = threading.Thread(target=load_model, daemon=True)  # works while the person types
        self.steering = threading.Lock()  # so that no message joins a task that has just ended

    def run(self, resumed: Resumed | None) -> None:
        agent = self.app.agent
        self.terminal.begin_block("greeting")
        loaded = what_was_loaded(self.session, self.app.commands)
        self.terminal.say(" · ".join(["gemloop", agent.model.name, str(agent.workspace.root), *loaded, "/help"]))
        if resumed:
            show_last_exchange(resumed, self.terminal)

        with ExitStack() as stack:
            stack.callback(self.say_how_to_resume)
            read_line = self.open_input(stack)
            while not self.app.is_signalled():
                try:
                    if line := read_line().strip():
                        self.take_turn(line)
                except KeyboardInterrupt:
                    self.interrupts.note()
                except EOFError:
                    break

    def say_how_to_resume(self) -> None:
        conversation = self.session.conversation
        if conversation.is_saved and not self.app.is_signalled():
            ways = ["To carry on: gemloop -c,", f"or gemloop --resume {conversation.id[-SHORT_ID:]}"]
            self.terminal.say("\n".join(self.terminal.layout.pack(ways, " ")))

    # Reading

    def open_input(self, stack: ExitStack) -> Callable[[], str]:
        """Returns the function that reads a line."""
        if self.terminal.layout.on_terminal and not self.terminal.layout.draws:
            self.loader.start()
            return self.read_without_editing

        prompt = self.make_prompt()
        prompt.app.after_render += self.load_once

        if self.session.options.has("drafts") and self.terminal.layout.draws:
            live = self.terminal.live = LiveInput(prompt, self.terminal.layout, self.terminal.activity, self)
            stack.enter_context(live.area.shown())
            return live.read_line

        take_draft = self.terminal.take_draft
        return lambda: prompt.prompt(default=take_draft(), handle_sigint=False, set_exception_handler=False)

    def read_without_editing(self) -> str:
        if draft := self.terminal.take_draft():
            self.terminal.say(f"To send again, if you like: {draft}")
        return read_plainly()

    def load_once(self, _: object) -> None:
        if not self.loader.ident:
            self.loader.start()

    # A turn

    def take_turn(self, line: str) -> None:
        while line:
            if self.terminal.live:
                self.terminal.show_message(line)

            earlier = self.app.agent.result
            self.handle(line)
            line = "" if self.app.agent.result is earlier else self.after_task(self.app.agent.result.stop)

    def handle(self, line: str) -> None:
        try:
            with self.interrupts.stoppable():
                self.app.handle(line)
        except KeyboardInterrupt:
            self.terminal.say("Stopped.", "yellow")
        except Exception as error:  # whatever a command does wrong, it must not cost the conversation
            self.terminal.say(explain(error), "yellow")
        self.terminal.settle()

    def after_task(self, stop: str) -> str:
        """Returns a message that follows at once, if there is one."""
        with self.steering:
            unsent = self.session.take_waiting()

        if stop == "error":
            self.terminal.say('The conversation is kept. Say "go on" to continue.')
        if stop == "cancelled" and self.terminal.live and not self.app.is_signalled():
            self.terminal.say("Stopped. The conversation is kept.")
        if stop != "done":  # what was typed for the task may no longer be wanted
            queued = self.terminal.live.take_entered() if self.terminal.live else []
            self.terminal.put_back("\n".join(unsent + queued))
            return ""

        if unsent:
            return "\n".join(unsent)
        return self.offer_plan() if self.session.mode == "plan" else ""

    def offer_plan(self) -> str:
        live = self.terminal.live

        def is_moot() -> bool:
            return bool(live and live.entered) or self.session.mode != "plan"

        with self.terminal.dialogue() as dialogue, self.interrupts.stoppable(), suppress(KeyboardInterrupt):
            while dialogue and not is_moot():
                rows = choice_rows(dialogue.layout, PLAN_CHOICES)
                typed = dialogue.read("Carry out this plan?", rows, PLAN_ANSWERS, is_moot)

                choice = choice_in(typed, PLAN_ANSWERS)
                if choice in ("yes", "edits"):
                    self.session.mode = "edits" if choice == "edits" else "ask"
                    return PLAN_ACCEPTED
                if choice == "no":
                    break
                if self.app.is_command(typed) or not is_near_miss(typed):
                    return typed
                dialogue.say("That is not taken as an answer. Type one of the letters.", "bold")
        return ""

    # What the live input's keys act on. These run on its thread.

    def steer(self, text: str) -> bool:
        with self.steering:
            if not self.app.performing or self.app.is_command(text):
                return False
            self.session.steer(text, self.app.mentions(text))
            return True

    def waiting(self) -> list[str]:
        return self.session.waiting

    def stop(self) -> None:
        # A tool of the user's own may never look whether it is cancelled. Our own tidying up must not be cut short.
        call = self.terminal.call
        patience = TOOL_PATIENCE if call and call.call.name not in OWN_TOOLS else TIDYING_PATIENCE
        self.terminal.activity.label = "Stopping"
        self.interrupts.stop(self.session.cancel, patience)


def read_plainly() -> str:
    """On a terminal that understands no escape codes, such as an editor's shell buffer."""
    print("> ", end="", file=sys.stderr, flush=True)
    line = ""
    try:
        line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, errors="replace")
    finally:
        if not line.endswith("\n"):
            print(file=sys.stderr)
    if not line:
        raise EOFError
    return line
