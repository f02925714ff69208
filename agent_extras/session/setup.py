"""Makes a Session's parts from its options: the model, what sub-agents share, and the tools beyond the six."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent import DEFAULT_MODEL, Gemini, Model, UsageError
from agent_extras.mcp_servers import Servers
from agent_extras.models.gemini.client import on_vertex
from agent_extras.models.gemini.models import DirectGemini, SdkGemini
from agent_extras.session.accounts import Accounts
from agent_extras.session.adding import AddedFolders
from agent_extras.session.control import Control
from agent_extras.session.front_end import FrontEnd
from agent_extras.session.outside_sandbox import ask_to_leave_sandbox, run_outside_sandbox
from agent_extras.session.permissions import Permissions
from agent_extras.session.session_agent import SessionAgent
from agent_extras.session.shared import Records, Shared
from agent_extras.settings.keys import Redactor, find_key
from agent_extras.settings.options import Options
from agent_extras.skills import find_skills
from agent_extras.undo import Undo
from agent_extras.undo.added_folders import WorkspaceUndo
from tools import Tool

if TYPE_CHECKING:  # slow to import
    from agent_extras.web.searching import SearchReport


def make_options(given: dict[str, Any]) -> Options:
    if not given.get("settings"):
        return Options(**given)

    from agent_extras.settings.flags import saved_options

    saved = saved_options(given.get("base_url"))
    return Options(**saved | given, defaulted=saved.keys() - given.keys())


def make_records(options: Options, control: Control) -> Records:
    undo = WorkspaceUndo(control.workspace.root, control.warn, control.added_folders) if options.has("undo") else None
    return Records(undo, Accounts(options))


def make_shared(options: Options, front_end: FrontEnd, control: Control, undo: Undo | None) -> Shared:
    workspace, sandbox = control.workspace, None
    if options.sandbox:
        from agent_extras.sandbox import Sandbox

        sandbox = Sandbox(workspace.root, control.added_folders)

    folders = AddedFolders(workspace, control.added_folders, options.sandbox)
    for folder in options.add_dir:
        folders.add(folder)

    return Shared(
        front_end=front_end,
        permissions=Permissions(options, folders, front_end, undo, sandbox, control.warn),
        redact=Redactor(workspace.root, saved=options.settings and options.has("keys")),
        sandbox=sandbox,
        skills=find_skills(workspace, control.warn, own=options.settings) if options.has("skills") else {},
        servers=Servers({}, options.mcp_timeout, workspace.root),
    )


def make_model(options: Options, root: Path, warn: Callable[[str], None]) -> Model:
    if isinstance(options.model, Model):
        return options.model

    url = os.getenv("LLM_BASE_URL") if options.base_url is None else options.base_url
    if url and options.has("openai_compatible"):
        model, key_names = make_other_provider(options, url), ["LLM_API_KEY"]
        if options.flex:
            warn("--flex applies only to Gemini, so this provider's usual price holds.")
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
    model = kind(str(options.model or DEFAULT_MODEL), options.thinking, options.timeout)
    model.flex = options.flex
    return model


def further_tools(agent: SessionAgent) -> list[Tool]:
    further = []
    if agent.options.has("web"):
        from agent_extras.web.fetching import fetch_tool

        further.append(fetch_tool(agent.approve_midway))
    if agent.options.web_search:
        further.append(web_search_tool(agent))
    if agent.shared.sandbox:
        outside = Tool.of(run_outside_sandbox)
        outside.rule = ask_to_leave_sandbox
        further.append(outside)
    return further


def web_search_tool(agent: SessionAgent) -> Tool:
    from agent_extras.web.searching import search_tool

    def report(search: SearchReport) -> None:
        agent.result.stats.count(search.usage)
        agent.pay_for(search.usage)
        agent.records.accounts.receipt.add_cost(search.price_usd)
        agent.control.warn("\n".join(search.lines()))

    if not isinstance(agent.model, Gemini):
        raise UsageError("--web-search needs Gemini, since the search is Google's.")
    return search_tool(agent.model, report)
