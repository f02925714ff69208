"""config.toml as an extra of the App."""

import argparse
from collections.abc import Callable

from agent_extras._seam import wrap
from agent_extras.settings.config import read_defaults, without_overridden


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Defaults for these flags can be set in ~/.config/gemloop/config.toml."

    @wrap(parser, "parse_intermixed_args")
    def parse(inner: Callable[[list[str]], argparse.Namespace], argv: list[str]) -> argparse.Namespace:
        flags = inner(argv)  # first without the file, so that --help works while the file is broken
        parser.set_defaults(**without_overridden(read_defaults(parser), flags.base_url))
        return inner(argv)
