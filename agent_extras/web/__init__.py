"""The tools that reach the web: fetch_url, and web_search for those who switch it on."""

from agent_extras.web.fetching import fetch_tool
from agent_extras.web.searching import SearchReport, search_tool

__all__ = ["SearchReport", "fetch_tool", "search_tool"]
