"""Which model a Session talks to, and which tools it has beyond the six."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import tools
from agent import DEFAULT_MODEL, Gemini, Model, UsageError
from agent_extras.models.gemini.client import on_vertex
from agent_extras.models.gemini.models import DirectGemini, SdkGemini
from agent_extras.permissions import RUN_OUTSIDE
from agent_extras.session.options import Options
from agent_extras.settings.keys import find_key
from tools import Request, Tool, Workspace

if TYPE_CHECKING:
    from agent_extras.session.session import Session
    from agent_extras.web.searching import SearchReport


def make_model(options: Options, root: Path, warn: Callable[[str], None]) -> Model:
    if isinstance(options.model, Model):
        return options.model

    url = os.getenv("LLM_BASE_URL") if options.base_url is None else options.base_url
    if url and options.has("openai_compatible"):
        model, key_names = make_other_provider(options, url), ["LLM_API_KEY"]
    else:
        model, key_names = make_gemini(options, warn), ["GOOGLE_API_KEY", "GEMINI_API_KEY"]

    model.key = model.key or find_key(key_names, root, warn, saved=options.settings and options.has("keys"))
    return model


def make_other_provider(options: Options, url: str) -> Model:
    from agent_extras.models.openai_compatible import OpenAICompatible

    name = str(options.model or os.getenv("LLM_MODEL", ""))
    model = OpenAICompatible(url, name, options.thinking, options.timeout)
    model.temperature = options.temperature
    return model


def make_gemini(options: Options, warn: Callable[[str], None]) -> Model:
    if options.thinking == "off":
        raise UsageError("Gemini always thinks. The least is --thinking low.")
    if options.direct and on_vertex():
        warn("--direct does not apply on Vertex, which needs the SDK's credentials. The SDK is used.")

    kind = DirectGemini if options.direct and not on_vertex() else SdkGemini
    return kind(str(options.model or DEFAULT_MODEL), options.thinking, options.timeout)


def further_tools(session: Session) -> list[Tool]:
    further = []
    if session.options.has("web"):
        from agent_extras.web.fetching import fetch_tool

        further.append(fetch_tool(session.agent.approve_midway))
    if session.options.web_search:
        further.append(web_search_tool(session))
    if session.sandbox:
        outside = Tool.of(run_outside_sandbox)
        outside.rule = ask_to_leave_sandbox
        further.append(outside)
    return further


def web_search_tool(session: Session) -> Tool:
    from agent_extras.web.searching import search_tool

    def report(search: SearchReport) -> None:
        session.agent.result.stats.count(search.usage)
        session.pay_for(search.usage)
        session.accounts.receipt.add_cost(search.price_usd)
        session.warn("\n".join(search.lines()))

    if not isinstance(session.agent.model, Gemini):
        raise UsageError("--web-search needs Gemini, since the search is Google's.")
    return search_tool(session.agent.model, report)


def run_outside_sandbox(command: str, timeout: float = 120, *, workspace: Workspace) -> str:
    """Only for a command that run_command cannot do, as it needs the network or .git. The user is asked."""
    confined_launcher = workspace.launcher
    workspace.launcher = functools.partial(tools.shell_argv, root=workspace.root)
    try:
        return tools.run_command(command, timeout, workspace=workspace)
    finally:
        workspace.launcher = confined_launcher


def ask_to_leave_sandbox(workspace: Workspace, command: str, **_: object) -> Request:
    return Request("tool", RUN_OUTSIDE, command, reach="outside", command=command)
