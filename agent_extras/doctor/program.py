"""Prints the report, and asks before anything is sent."""

import os
import re
from pathlib import Path

from agent import Terminal, printable
from agent_extras.doctor.findings import Diagnoses, Diagnosis, attempt
from agent_extras.doctor.live import check_live
from agent_extras.doctor.machine import check_machine, describe_key
from agent_extras.session.setup import make_model
from agent_extras.settings.keys import Redactor
from agent_extras.settings.options import Options


class DoctorProgram:
    signalled = 0

    def __init__(self, options: Options, settings_error: str) -> None:
        self.options = options
        self.settings_error = settings_error
        self.root = Path.cwd().resolve()

    def start(self) -> int:
        redact = Redactor(self.root, saved=True)
        home = re.compile(rf"(?<![\w/]){re.escape(os.path.expanduser('~'))}(?![\w.-])")  # it holds the user's name

        failed = False
        for status, subject, text in self.findings():
            print(f"{status:<5} {subject:<13} {printable(home.sub('~', redact(' '.join(text.split()))))}", flush=True)
            failed = failed or status == "FAIL"
        return int(failed)

    def findings(self) -> Diagnoses:
        yield from check_machine(self.root, self.options)
        if self.settings_error:
            yield Diagnosis("FAIL", "config.toml", self.settings_error)

        warnings: list[str] = []
        key = attempt("model", lambda: describe_key(make_model(self.options, self.root, warnings.append), self.root))
        yield key
        yield from (Diagnosis("note", "model", warning) for warning in warnings)
        if key.status != "ok":
            return

        is_told_to = self.options.yes and self.options.names("yes")  # a yes in config.toml was not meant for this
        if is_told_to or Terminal().agrees("Try the model, with at most four small requests?"):
            yield from check_live(make_model(self.options, self.root, lambda warning: None))
        else:
            yield Diagnosis("note", "live", "Nothing was sent. With --yes, four small requests try the model.")

    def on_signal(self, number: int, _: object) -> None:
        self.signalled = number
        raise KeyboardInterrupt
