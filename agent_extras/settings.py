"""config.toml in the settings folder gives defaults for the flags. No file of a workspace is read."""

import argparse
import difflib
import os
from collections.abc import Callable

from agent_extras._folders import mistake_in, read_toml, settings_folder
from agent_extras._seam import wrap
from tools import Json

FOR_ONE_RUN = {"help", "version", "no-extras", "continue", "resume", "replay", "undo", "redo"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Defaults for these flags can be set in ~/.config/gemloop/config.toml."

    @wrap(parser, "parse_intermixed_args")
    def parse(inner: Callable[[list[str]], argparse.Namespace], argv: list[str]) -> argparse.Namespace:
        flags = inner(argv)  # first without the file, so that --help works while the file is broken
        defaults = read_defaults(parser)
        if os.getenv("LLM_BASE_URL"):  # a flag beats a variable, which beats the file
            defaults.pop("base_url", None)
        if os.getenv("LLM_MODEL") and (flags.base_url or defaults.get("base_url") or os.getenv("LLM_BASE_URL")):
            defaults.pop("model", None)
        if flags.base_url == "" and defaults.get("base_url"):  # back to Gemini, which that model is not for
            defaults.pop("model", None)
        parser.set_defaults(**defaults)
        return inner(argv)


def read_defaults(parser: argparse.ArgumentParser) -> Json:
    file = settings_folder() / "config.toml"
    flags = {action.option_strings[-1][2:]: action for action in parser._actions if action.option_strings}
    flags = {name: action for name, action in flags.items() if name not in FOR_ONE_RUN}
    defaults = {}
    for name, value in read_toml(file).items():
        if not (action := flags.get(name.replace("_", "-"))):
            guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, flags, n=1))
            raise mistake_in(file, name, f"there is no setting {name}.{guess}")
        try:
            defaults[action.dest] = convert(value, action)
        except argparse.ArgumentTypeError as error:
            raise mistake_in(file, name, f"{name}: {error}") from None
    return defaults


def convert(value: object, action: argparse.Action) -> object:
    """Hold a setting to the rules of its flag."""

    def one(item: object) -> object:
        if isinstance(item, bool | list | dict):
            raise argparse.ArgumentTypeError("expected one text or number")
        if action.choices and item not in action.choices:
            raise argparse.ArgumentTypeError(f"expected one of {', '.join(action.choices)}")
        return action.type(str(item)) if callable(action.type) else str(item)

    if action.nargs == 0:
        if not isinstance(value, bool):
            raise argparse.ArgumentTypeError("expected true or false, without quotes")
        return value
    if isinstance(action.default, list):
        return [one(item) for item in (value if isinstance(value, list) else [value])]
    return one(value)
