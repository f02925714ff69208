"""The sandbox's network, from outside: its listening ports appear on our loopback, and its failed attempts are seen.

A connection can only begin outside. We accept it, connect a socket that was made inside, and copy between the two.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

POLL_SECONDS = 0.25
LISTENING = "0A"  # a state in /proc/net/tcp
LOOPBACKS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

# A process with threads cannot enter the sandbox's namespaces. This one does, and hands out sockets of that network.
SOCKET_MAKER = """
import socket
channel = socket.socket(fileno=0)
while family := channel.recv(1):
    with socket.socket(family[0]) as made:
        socket.send_fds(channel, [family], [made.fileno()])
"""

Address = tuple[socket.AddressFamily, str]


class Ports:
    """`holder` is a process in the sandbox, and `enter` starts a program in its network."""

    def __init__(self, holder: int, enter: list[str], exit_stack: ExitStack) -> None:
        self.tables = Path(f"/proc/{holder}/net")
        self.mutex = threading.Lock()
        self.inside: dict[int, Address] = {}
        self.listeners: dict[int, list[socket.socket]] = {}
        self.taken: set[int] = set()  # ports on which something else listens outside
        self.closed = threading.Event()

        self.channel, theirs = socket.socketpair()
        with theirs:
            argv = [*enter, os.path.realpath(sys.executable), "-I", "-S", "-c", SOCKET_MAKER]
            exit_stack.enter_context(subprocess.Popen(argv, stdin=theirs.fileno(), start_new_session=True))
        exit_stack.callback(self.close)
        threading.Thread(target=self.watch, daemon=True).start()

    def close(self) -> None:
        self.closed.set()
        self.refresh()
        self.channel.close()

    def watch(self) -> None:
        while not self.closed.wait(POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        with self.mutex:
            self.inside = {} if self.closed.is_set() else listening_in(self.tables)
            for port in self.listeners.keys() - self.inside.keys():
                for listener in self.listeners.pop(port):
                    end(listener)
                    listener.close()
            for port in self.inside.keys() - self.listeners.keys():
                self.listen(port)
            self.taken = self.inside.keys() - self.listeners.keys()

    def listen(self, port: int) -> None:
        with suppress(OSError):  # the port is taken, or there is no IPv6
            for family, host in LOOPBACKS.items():
                listener = socket.create_server((host, port), family=family)
                self.listeners.setdefault(port, []).append(listener)
                threading.Thread(target=self.serve, args=[listener, port], daemon=True).start()

    def serve(self, listener: socket.socket, port: int) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=[listener.accept()[0], port], daemon=True).start()

    def relay(self, client: socket.socket, port: int) -> None:
        with client, suppress(OSError, LookupError):  # the server may have just ended
            family, host = self.inside[port]
            with self.socket_inside(family) as server:
                server.connect((host, port))
                upload = threading.Thread(target=copy, args=[client, server], daemon=True)
                upload.start()
                copy(server, client)
                upload.join()

    def socket_inside(self, family: socket.AddressFamily) -> socket.socket:
        if sys.platform != "linux":
            raise OSError("bubblewrap needs Linux")
        with self.mutex:
            self.channel.send(bytes([family]))
            _, descriptors, _, _ = socket.recv_fds(self.channel, 1, 1)
        return socket.socket(fileno=descriptors[0])

    def attempts_to_leave(self) -> int:
        """The kernel's count of packets with no route, and of lookups that found no name server on the loopback."""
        counters = {"IpOutNoRoutes", "Ip6OutNoRoutes", "UdpNoPorts"}
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
            counters.add("TcpAttemptFails")  # a proxy on our loopback is not on the sandbox's

        counts = {row[0]: row[1] for row in rows_of(self.tables / "snmp6")}
        rows = rows_of(self.tables / "snmp")  # in pairs, such as "Udp: InDatagrams NoPorts" and "Udp: 12 0"
        for (protocol, *names), (_, *values) in zip(rows[::2], rows[1::2], strict=True):
            counts |= {protocol.rstrip(":") + name: value for name, value in zip(names, values, strict=True)}
        return sum(int(counts.get(name, 0)) for name in counters)


def listening_in(tables: Path) -> dict[int, Address]:
    found = {}
    for family, table in [(socket.AF_INET6, "tcp6"), (socket.AF_INET, "tcp")]:
        for _, local, _, state, *_ in rows_of(tables / table):
            if state == LISTENING:
                host, port = local.split(":")  # such as 0100007F:1F90, in words of the machine's byte order
                packed = b"".join(
                    int(host[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(host), 8)
                )
                found[int(port, 16)] = family, socket.inet_ntop(family, packed) if any(packed) else LOOPBACKS[family]
    return found


def rows_of(table: Path) -> list[list[str]]:
    try:
        return [line.split() for line in table.read_text().splitlines()]
    except OSError:
        return []


def copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # the sender has done any waiting that it wanted
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        end(source)
        end(sink)


def end(connection: socket.socket) -> None:
    """Unlike closing, this wakes a thread that waits on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
