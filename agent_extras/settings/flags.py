"""The command line's flags, grouped by purpose, with config.toml for their defaults."""

import argparse
import dataclasses
import re
from collections.abc import Collection
from typing import Any

from agent import make_parser as make_core_parser
from agent import positive
from agent_extras.settings.config import read_defaults, without_overridden
from agent_extras.settings.options import THINKING_CHOICES, Options
from tools import Json

# Under each heading of --help, its flags. The core's own are moved there.
GROUPS = {
    "the model": "model thinking timeout direct flex base_url temperature",
    "what may run": "yes read_only sandbox allow allow_outside add_dir keep_jobs",
    "when a task ends": "check attempts frozen_tests test_files max_steps max_cost",
    "more tools": "web_search mcp_config mcp_timeout",
    "conversations": "latest resume no_save compact_at replay export",
    "going back": "undo redo recover",
    "scripts and editors": "json output_schema acp",
    "the program": "doctor login no_bell no_extras version help",
}


def prefix(text: str) -> list[str]:
    from agent_extras.shell import plain_words

    try:
        return plain_words(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def command(text: str) -> str:
    if not text.strip():  # an unset variable in a CI script must not switch the check off
        raise argparse.ArgumentTypeError("the command is empty")
    return text


def temperature(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) > 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 2")
    return float(text)


def make_parser(without: Collection[str] = ()) -> argparse.ArgumentParser:
    """Every flag belongs to a name in EXTRAS, and goes with it."""
    parser = make_core_parser()
    parser.usage = 'gemloop [flags] ["task"]'
    parser.set_defaults(max_steps=None)  # Options chooses it
    defaults = Options()

    def add(extra: str, names: str, about: str, **how: Any) -> None:
        dest = how.setdefault("dest", names.split()[-1][2:].replace("-", "_"))
        if "metavar" not in how:
            how["action"] = "store_true"
        default = [] if how.get("action") == "append" else getattr(defaults, dest, None if "metavar" in how else False)

        if extra in without:
            parser.set_defaults(**{dest: default})
        else:
            parser.add_argument(*names.split(), help=about, default=default, **how)

    prefixes = {"action": "append", "type": prefix, "metavar": "WORDS"}
    add("direct", "--direct", "post to Gemini without its SDK, which starts much quicker")
    add("receipt", "--flex", "use Gemini's tier at half the price, where a reply may take 15 minutes")
    add("openai_compatible", "--base-url", "use this OpenAI-compatible endpoint (or set LLM_BASE_URL)", metavar="URL")
    add(
        "openai_compatible",
        "--temperature",
        "for that endpoint; 0 steadies a small model",
        type=temperature,
        metavar="T",
    )

    add("sandbox", "--sandbox", "confine commands (Linux, bubblewrap), and run them and edits unasked")
    add("allow", "--allow", "run commands that begin with these words unasked (repeatable)", **prefixes)
    add("sandbox", "--allow-outside", "let such commands leave the sandbox unasked (repeatable)", **prefixes)
    add("allow", "--add-dir", "make this folder part of the workspace (repeatable)", action="append", metavar="FOLDER")
    add("jobs", "--keep-jobs", "leave servers and other jobs running at exit")

    add("check", "--check", "a command that must pass before a task is done", type=command, metavar="CMD")
    add("check", "--frozen-tests", "the check must also pass with the tests as they were")
    add("check", "--test-files", "count these files as tests too (repeatable)", action="append", metavar="PATTERN")
    add("check", "--attempts", "if the check fails, undo and try anew, N times in all", type=positive(int), metavar="N")
    add("receipt", "--max-cost", "send no more once a task has cost this much", type=positive(float), metavar="USD")

    add("web", "--web-search", "let the model search with Google (needs the paid tier)")
    add("mcp_servers", "--mcp-config", "start the MCP servers in this JSON file", action="append", metavar="FILE")
    add("mcp_servers", "--mcp-timeout", "for an MCP call (default: 120)", type=positive(float), metavar="SECONDS")

    add("conversations", "-c --continue", "take up this workspace's latest conversation", dest="latest")
    add("conversations", "--resume", "take up a saved one, or list and choose", nargs="?", const="", metavar="ID")
    add("conversations", "--no-save", "keep no record of this conversation")
    add("compaction", "--compact-at", "summarise above this (default: 200000)", type=positive(int), metavar="TOKENS")
    add("replay", "--replay", "show a saved conversation (file or ID) or a --json trace", metavar="FILE")
    add(
        "replay",
        "--export",
        "with --replay: write it as markdown or atif",
        choices=["markdown", "atif"],
        metavar="FORM",
    )

    add("undo", "--undo", "take back the last task that changed the workspace, and exit")
    add("undo", "--redo", "reverse the last undo, and exit")
    add(
        "undo",
        "--recover",
        "list what undo took away, or bring PATH back, and exit",
        nargs="?",
        const="",
        metavar="PATH",
    )

    add("output_schema", "--output-schema", "answer with only JSON that fits this JSON Schema", metavar="FILE")
    add("acp", "--acp", "serve an editor, by the Agent Client Protocol")
    add("introspection", "--doctor", "say what gemloop sees and what works here, for a bug report")
    add("keys", "--login", "ask for an API key, save it, and exit")
    add("line_editor", "--no-bell", "do not ring when a question waits or a long task ends")

    if "openai_compatible" not in without:
        parser._option_string_actions["--thinking"].choices = THINKING_CHOICES
    if "settings" not in without:
        parser.epilog = "Defaults for these flags can be set in ~/.config/gemloop/config.toml."
    group_by_purpose(parser)
    return parser


def group_by_purpose(parser: argparse.ArgumentParser) -> None:
    """argparse has no public way to move a flag to another heading."""
    ungrouped = parser._optionals._group_actions
    by_name = {action.dest: action for action in ungrouped}
    for heading, names in GROUPS.items():
        group = parser.add_argument_group(heading)
        for action in filter(None, map(by_name.get, names.split())):
            ungrouped.remove(action)
            group._group_actions.append(action)


def parse(parser: argparse.ArgumentParser, argv: list[str], without: Collection[str]) -> Options:
    """The Options, with every other flag as a further attribute."""
    flags = parser.parse_intermixed_args(argv)  # first without the file, so that --help works while that is broken
    asks_for_frozen_tests = flags.frozen_tests  # in the file, it is only for those tasks that have a check
    defaulted = [name for name, value in vars(flags).items() if value is None or value is False]
    if "settings" not in without and (defaults := without_overridden(read_defaults(parser), flags.base_url)):
        parser.set_defaults(**defaults)
        flags = parser.parse_intermixed_args(argv)

    if conflict := find_conflict(flags):
        parser.error(conflict)
    if asks_for_frozen_tests and flags.task and not flags.check:
        parser.error("--frozen-tests needs --check")
    options = Options(**only_options(vars(flags)), settings=True, without=without, defaulted=defaulted)
    vars(options).update(vars(flags) | vars(options))
    return options


def find_conflict(flags: argparse.Namespace) -> str | None:
    instead_of_task = {
        "--undo": flags.undo,
        "--redo": flags.redo,
        "--recover": flags.recover,
        "--acp": flags.acp,
        "--replay": flags.replay,
    }
    instead_of_task |= {"--doctor": flags.doctor, "--login": flags.login and not flags.acp}  # an editor gives both
    given = [name for name, value in instead_of_task.items() if value not in (False, None)]

    if len(given) > 1:
        return f"{' and '.join(given)} cannot be given together"
    if given and flags.task and given != ["--replay"]:
        return f"{given[0]} takes no task"
    if flags.latest and flags.resume is not None:
        return "--continue and --resume cannot be given together"
    if flags.export and flags.replay is None:
        return "--export needs --replay FILE"
    return None


def saved_options(base_url: str | None) -> Json:
    """What config.toml says, for a Session that is asked to read the user's settings."""
    return only_options(without_overridden(read_defaults(make_parser()), base_url))


def only_options(values: Json) -> Json:
    return {field.name: values[field.name] for field in dataclasses.fields(Options) if field.name in values}
