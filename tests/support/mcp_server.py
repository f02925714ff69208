"""A real MCP server: on stdio, or with a port as its argument on streamable HTTP."""

import os
import sys
import time

from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

server = MCPServer("test")


class Node(BaseModel):
    name: str
    children: list["Node"] = []


@server.tool()
def count(tree: Node) -> int:
    """Count the nodes."""
    return 1 + sum(map(count, tree.children))


@server.tool(name="9 odd/name")
def describe(context: Context, workspace: str = "") -> str:
    return f"{os.getpid()} {context.protocol_version} {workspace} {dict(os.environ)}"


@server.tool()
def misbehave(how: str):
    if how == "die":
        os._exit(1)
    if how == "raise":
        raise ValueError("it broke")
    if how == "hang":
        time.sleep(20)
    return Image(path="a.png") if how == "image" else "x" * 200_000


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
