"""--doctor: prints the report, and asks before anything is sent."""

import argparse
import os
import re
from collections.abc import Collection
from pathlib import Path

from agent import Terminal, UsageError, printable
from agent_extras.doctor.findings import Diagnoses, Diagnosis, attempt
from agent_extras.doctor.live import check_live
from agent_extras.doctor.machine import check_machine
from agent_extras.plugins import Extra
from agent_extras.session.resuming import provider_of
from agent_extras.session.setup import make_model
from agent_extras.settings import flags
from agent_extras.settings.keys import REMOVED, Redactor, origin_of


class DoctorProgram:
    """It makes no Session, since it must also run while the settings are broken."""

    signalled = 0

    def __init__(
        self, parser: argparse.ArgumentParser, argv: list[str], without: Collection[str], extras: list[Extra]
    ) -> None:
        self.root = Path.cwd().resolve()
        self.faults = [Diagnosis("FAIL", "extras", extra.problem) for extra in extras if extra.problem]
        try:
            self.options = flags.parse(parser, argv, without)
        except UsageError as error:
            self.options = flags.parse(parser, argv, {*without, "settings"})
            self.faults.append(Diagnosis("FAIL", "config.toml", str(error)))

    def start(self) -> int:
        redact = Redactor(self.root, saved=True)
        home = re.compile(rf"(?<![\w/]){re.escape(os.path.expanduser('~'))}(?![\w.-])")  # it holds the user's name

        failed = False
        for diagnosis in self.findings():
            status, subject, text = diagnosis.without_secrets(redact)
            print(f"{status:<5} {subject:<13} {printable(home.sub('~', ' '.join(text.split())))}", flush=True)
            failed = failed or status == "FAIL"
        return int(failed)

    def findings(self) -> Diagnoses:
        yield from check_machine(self.root, self.options)
        yield from self.faults

        warnings: list[str] = []
        yield (key := attempt("model", lambda: self.describe_model(warnings)))
        yield from (Diagnosis("note", "model", warning) for warning in warnings)
        if key.status != "ok":
            return

        is_told_to = self.options.yes and self.options.names("yes")  # a yes in config.toml was not meant for this
        if not (is_told_to or Terminal().agrees("Try the model, with at most four small requests?")):
            yield Diagnosis("note", "live", "Nothing was sent. With --yes, four small requests try the model.")
            return

        model = make_model(self.options, self.root, lambda warning: None)
        quoted_key = re.compile(rf"(?<!\w){re.escape(model.key)}(?!\w)")  # a Redactor leaves one as short as sk-1234
        for diagnosis in check_live(model):
            yield diagnosis._replace(text=quoted_key.sub(REMOVED, diagnosis.text)) if model.key else diagnosis

    def describe_model(self, warnings: list[str]) -> str:
        model = make_model(self.options, self.root, warnings.append)
        model.check()
        name, file = origin_of(model.key, self.root, saved=True)
        key = f"the key is {name} from {file or 'the environment'}" if name else "no key is needed or set"
        return f"{model.name} on {provider_of(model)}; {key}"

    def on_signal(self, number: int, _: object) -> None:
        self.signalled = number
        raise KeyboardInterrupt
