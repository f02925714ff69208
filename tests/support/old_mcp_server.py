"""An MCP server that knows only the handshake of the revisions before 2026-07-28."""

import json
import sys

TOOLS = [
    {"name": "hello", "inputSchema": {"type": "object"}},
    {"name": "unusable", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}},
]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "old", "version": "1"},
    },
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "hello from 2025"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        known = request["method"] in RESULTS
        answer = {"result": RESULTS[request["method"]]} if known else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
