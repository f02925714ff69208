"""A process that keeps a SQLite database open, as a development server does."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

PROGRAM = """
import queue, sqlite3, sys, threading
file, busy, reconnects = sys.argv[1], sys.argv[2] == "True", sys.argv[3] == "True"
database = sqlite3.connect(file, timeout=20, isolation_level=None)
database.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 50")
added, requests = 0, queue.SimpleQueue()

def listen():  # on Windows, select takes no pipe
    for line in sys.stdin:
        requests.put("visit")
    requests.put("stop")

threading.Thread(target=listen, daemon=True).start()
print("ready", flush=True)
while True:
    try:
        request = requests.get(timeout=0.001 if busy else None)
    except queue.Empty:
        request = None
    if request == "stop":
        break
    if reconnects:
        database.close()
        database = sqlite3.connect(file, timeout=20, isolation_level=None)
    database.execute("INSERT INTO visits VALUES (?, hex(randomblob(300)))", [added := added + 1])
    if reconnects:
        database.close()
    if request:
        print(added, flush=True)
database.close()
print(added, flush=True)
"""


def make_database(file="dev.db", mode="wal", users=500):
    with closing(sqlite3.connect(file)) as database, database:
        database.executescript(f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = {mode};
            CREATE TABLE users(name); CREATE TABLE visits(number, page); CREATE INDEX pages ON visits(page)""")
        database.executemany("INSERT INTO users VALUES (?)", [[f"user {n}"] for n in range(users)])


def query(sql, file="dev.db"):
    """The first column of the result."""
    assert Path(file).exists()
    with closing(sqlite3.connect(file, timeout=20)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        return [row[0] for row in database.execute(sql)]


def count(table, file="dev.db"):
    return query(f"SELECT count(*) FROM {table}", file)[0]


def is_sound(file="dev.db"):
    return query("PRAGMA integrity_check", file) == ["ok"]


class Server:
    """It adds a row to `visits` when asked. A busy one also does so all the time."""

    def __init__(self, file="dev.db", busy=False, reconnects=False):
        argv = [sys.executable, "-SI", "-c", PROGRAM, file, str(busy), str(reconnects)]
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process.stdout.readline()
        self.visit()

    def visit(self):
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def stop(self):
        """Returns how many rows it has added. It must never have met an error."""
        output, _ = self.process.communicate()
        assert self.process.returncode == 0
        return int(output)

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()
