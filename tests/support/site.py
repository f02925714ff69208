"""A web site on loopback."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Page:
    body: str | bytes
    content_type: str = "text/html; charset=utf-8"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    pause: float = 0  # seconds before each byte


def redirect(location, **headers):
    return Page("", status=302, headers={"location": location, **headers})


class Site(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages = pages  # by path
        self.requests = []  # each one's path and headers
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((self.path, {name.lower(): value for name, value in self.headers.items()}))
        page = self.server.pages.get(self.path, Page("No such page", status=404))
        body = page.body.encode() if isinstance(page.body, str) else page.body

        self.send_response(page.status)
        for name, value in {"content-type": page.content_type, "content-length": len(body), **page.headers}.items():
            self.send_header(name, value)
        self.end_headers()

        with suppress(ConnectionError):  # the client gave up
            for piece in [bytes([byte]) for byte in body] if page.pause else [body]:
                time.sleep(page.pause)
                self.wfile.write(piece)
