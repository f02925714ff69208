"""Proxies on loopback. Whatever host is asked for, they note its name and connect to one port of this machine."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Proxy(ThreadingTCPServer):
    """Speaks SOCKS 5 or HTTP, as the client does."""

    daemon_threads = True

    def __init__(self, target_port, refusal=b""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target_port = target_port
        self.refusal = refusal  # the answer to every client, if there is one
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.hosts = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseRequestHandler):
    def handle(self):
        client = self.request
        greeting = client.recv(65536)
        if self.server.refusal:
            client.sendall(self.server.refusal)
            return

        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target, suppress(OSError):
            if greeting.startswith(b"\x05"):
                client.sendall(b"\x05\x00")
                self.server.hosts.append(client.recv(300)[5:-2].decode())
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            elif greeting.startswith(b"CONNECT"):
                self.server.hosts.append(greeting.split()[1].decode().partition(":")[0])
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                url = urlsplit(greeting.split()[1].decode())
                self.server.hosts.append(url.hostname)
                target.sendall(greeting.replace(f"http://{url.netloc}".encode(), b"", 1))
            relay(client, target)


def relay(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            data = source.recv(65536)
            if not data:
                return
            (other if source is one else one).sendall(data)


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
