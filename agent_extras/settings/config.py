"""config.toml in the settings folder gives defaults for the flags. No file of a workspace is read."""

import argparse
import os

from agent_extras.folders import mistake_in, read_toml, settings_folder
from tools import Json

FOR_ONE_RUN = {
    *("help", "version", "no-extras", "continue", "resume", "replay", "undo", "redo", "recover"),
    *("acp", "doctor", "login", "export", "output-schema", "attempts"),
}


def read_defaults(parser: argparse.ArgumentParser) -> Json:
    """The file's settings, checked by the rules of the parser's flags, and named as in its results."""
    file = settings_folder() / "config.toml"
    flags = {action.option_strings[-1][2:]: action for action in parser._actions if action.option_strings}

    defaults = {}
    for name, value in read_toml(file).items():
        flag = name.replace("_", "-").lower()
        if flag in FOR_ONE_RUN:
            raise mistake_in(file, name, f"{name} is for one run only. Give it as --{flag}.")
        if flag not in flags:
            import difflib

            near = difflib.get_close_matches(flag, flags.keys() - FOR_ONE_RUN, n=1)
            guess = f" Did you mean {near[0]}?" if near else ""
            raise mistake_in(file, name, f"there is no setting {name}.{guess}")

        try:
            defaults[flags[flag].dest] = convert(value, flags[flag])
        except (argparse.ArgumentTypeError, ValueError) as error:
            raise mistake_in(file, name, f"{name}: {error}") from None
    return defaults


def without_overridden(defaults: Json, base_url: str | None) -> Json:
    """A flag beats a variable, which beats the file. `base_url` is the flag's value, if it was given."""
    kept = dict(defaults)
    if os.getenv("LLM_BASE_URL"):
        kept.pop("base_url", None)

    other_provider = base_url or kept.get("base_url") or os.getenv("LLM_BASE_URL")
    back_to_gemini = base_url == "" and kept.get("base_url")  # the file's model is not one of Gemini's
    if back_to_gemini or (other_provider and os.getenv("LLM_MODEL")):
        kept.pop("model", None)
    if base_url == "" and kept.get("thinking") == "off":  # which Gemini cannot do
        del kept["thinking"]
    return kept


def convert(value: object, action: argparse.Action) -> object:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise argparse.ArgumentTypeError("expected true or false, without quotes")
        return value

    if isinstance(action.default, list):
        items = value if isinstance(value, list) else [value]
        return [convert_one(item, action) for item in items]
    return convert_one(value, action)


def convert_one(value: object, action: argparse.Action) -> object:
    if isinstance(value, bool | list | dict):
        raise argparse.ArgumentTypeError("expected one text or number")

    text = str(value).strip()
    if action.choices:
        text = text.lower()
        if text not in action.choices:
            raise argparse.ArgumentTypeError(f"expected one of {', '.join(action.choices)}")
    return action.type(text) if callable(action.type) else text
