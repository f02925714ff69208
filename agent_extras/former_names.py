"""Names that `agent` and `tools` had in an earlier release. They can still be imported from there."""

import functools
import pkgutil
from typing import Any

MOVED_FROM_AGENT = {
    "ImageRejected": "agent_extras.models.faults:Rejected",
    "OUTPUT_CAP": "agent_extras.models.faults:OUTPUT_CAP",
    "ROOMY_MODEL": "agent_extras.models.faults:ROOMY_MODEL",
    "Rejected": "agent_extras.models.faults:Rejected",
    "Runaway": "agent_extras.models.runaway:Runaway",
    "RunawayGuard": "agent_extras.models.runaway:RunawayGuard",
    "SHOWN_ARGUMENTS": "agent_extras.terminal.plain:SHOWN_ARGUMENTS",
    "STOPS": "agent_extras.events:STOPS",
    "THINKING_LEVELS": "agent_extras.settings.options:THINKING_LEVELS",
    "TOKEN_KINDS": "agent_extras.former_functions:TOKEN_KINDS",
    "abler": "agent_extras.former_functions:abler",
    "abridge": "agent_extras.events:abridge",
    "classify": "agent_extras.former_functions:classify",
    "classify_exception": "agent_extras.former_functions:classify_exception",
    "diff_style": "agent_extras.files.diffs:diff_style",
    "is_input": "agent_extras.history:is_input",
    "judge": "agent:classify_error",
    "make_console": "agent_extras.terminal.markdown:make_console",
    "read_delay": "agent_extras.models.faults:read_delay",
    "read_fault": "agent_extras.models.faults:read_fault",
    "summarise": "agent_extras.terminal.plain:summarise",
    "watched": "agent:observe",
}
MOVED_FROM_TOOLS = {
    "CJK_CODECS": "agent_extras.files.text:CJK_CODECS",
    "CLUTTER": "agent_extras.files.search_listing:CLUTTER",
    "CONTROL_CODE": "agent:CONTROL_CODE",
    "EDITS_INSIDE": "agent_extras.session.permissions:EDITS_INSIDE",
    "Function": "agent_extras.former_functions:Function",
    "IMAGE_BYTES": "agent_extras.readers.images:BYTES_WITHOUT_PILLOW",
    "LOG_BYTES": "agent_extras.commands.log:LOG_BYTES",
    "NO_MATCHES": "agent_extras.files.search_worker:NO_MATCHES",
    "RESULT_BYTES": "agent_extras.former_functions:RESULT_BYTES",
    "SEARCH_SECONDS": "agent_extras.files.search:SEARCH_SECONDS",
    "TimedMatcher": "agent_extras.files.diffs:TimedMatcher",
    "WIDE_CODECS": "agent_extras.files.text:WIDE_CODECS",
    "abler": "agent_extras.former_functions:abler",
    "as_image": "agent_extras.readers:as_image",
    "ask_never": "agent_extras.former_functions:ask_never",
    "checklist": "agent_extras.history:checklist",
    "decode": "agent_extras.files.text:decode",
    "digest": "agent_extras.files.text:digest",
    "files_under": "agent_extras.former_functions:files_under",
    "fit": "tools:match_line_ends",
    "gate": "tools:limit_result",
    "git": "agent_extras.programs:git",
    "git_program": "agent_extras.former_functions:git_program",
    "guess_encoding": "agent_extras.files.text:detect",
    "is_read_only": "agent_extras.former_functions:is_read_only",
    "is_running": "agent_extras.commands:is_running",
    "last_state": "agent_extras.commands:last_state",
    "nearest_lines": "agent_extras.files.hints:explain_miss",
    "numbered_lines": "agent_extras.files.text:numbered_lines",
    "powershell_argv": "agent_extras.commands.powershell:powershell_argv",
    "read_start": "agent_extras.files.text:read_start",
    "shared_workspace": "tools:shared",
    "stop_command": "agent_extras.commands:stop_command",
    "unified_diff": "agent_extras.files.diffs:unified_diff",
}


def look_up(module: str, moved: dict[str, str], name: str) -> Any:
    if name not in moved:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(moved[name])


FORMER_AGENT = {"__getattr__": functools.partial(look_up, "agent", MOVED_FROM_AGENT)}
FORMER_TOOLS = {"__getattr__": functools.partial(look_up, "tools", MOVED_FROM_TOOLS)}
