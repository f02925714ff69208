"""Tools from MCP servers. To the loop they are tools like any other, and each call asks first."""

from agent_extras.mcp_servers.config import configured_servers, given_servers
from agent_extras.mcp_servers.servers import Servers

__all__ = ["Servers", "configured_servers", "given_servers"]
