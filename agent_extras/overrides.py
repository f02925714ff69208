"""All that agent.py and tools.py take from this package, through `tools.override`. Each is imported on first use."""

import functools
import importlib
from typing import Any

# The name that the two files ask for, and the module that overrides it.
OVERRIDES = {
    "FullParts": "parts",  # what the six tools stand on
    "conform": "arguments",  # how a call's arguments are checked
    "powershell_script": "commands.powershell",
    "copystat": "files.attributes",
    "has_input": "terminal.piped",
    "briefing": "instructions.briefing",  # the date, the branch, and how commands run
    "project_instructions": "instructions.files",  # also CLAUDE.md, and imports
    "request_reply": "models.replies",
    "on_vertex": "models.gemini.client",
    "make_client": "models.gemini.client",
    "fetch_reply": "models.gemini.long_replies",
    "classify_error": "models.gemini.client",
    "make_app": "cli.start",  # the command line
    "FORMER_AGENT": "former_names",
    "FORMER_TOOLS": "former_names",
}


@functools.cache
def find(name: str) -> Any:
    return getattr(importlib.import_module(f"agent_extras.{OVERRIDES[name]}"), name)
