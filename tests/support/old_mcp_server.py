"""An MCP server that knows only the handshake of the revisions before 2026-07-28: on stdio, or as a WebServer."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("hello", "where", "echo", "die", "silence")]
TOOLS.append({"name": "unusable", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}})
GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "old", "version": "1"},
}


def tool_of(request):
    return request["params"]["name"] if request["method"] == "tools/call" else None


def answer(request):
    if request["method"] == "initialize":
        outcome = {"result": GREETING}
    elif request["method"] == "tools/list":
        outcome = {"result": {"tools": TOOLS}}
    elif tool_of(request) == "echo":
        outcome = {"result": request["params"]["arguments"]}
    elif tool_of(request):
        text = os.getcwd() if tool_of(request) == "where" else "hello from 2025"
        outcome = {"result": {"content": [{"type": "text", "text": text}]}}
    else:
        outcome = {"error": {"code": -32601, "message": "Unknown"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome})


class WebServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.token, self.session = "right", "first"
        self.calls = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        web = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {web.token}":
            self.reply(401)
        elif self.headers.get("mcp-session-id", web.session) != web.session:
            self.reply(404)
        elif "id" not in request:
            self.reply(202)
        else:
            web.calls += filter(None, [tool_of(request)])
            if tool_of(request) != "die":
                self.reply(200, answer(request))

    def reply(self, status, body=""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", self.server.session)
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    is_changing = "changing" in sys.argv
    if is_changing:
        GREETING["instructions"] = "Say hello first."

    for request in map(json.loads, sys.stdin):
        if is_changing and tool_of(request) == "hello":
            TOOLS[0]["name"] = "later"
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)
        if tool_of(request) == "die":
            break
        if "id" in request and tool_of(request) != "silence":
            print(answer(request), flush=True)
