"""The programs of small_shell.py. Each takes the streams and its arguments, and returns its exit code or None."""

import os
import re
import shutil
import sys
import time
from collections import namedtuple

Streams = namedtuple("Streams", "stdin stdout stderr")


class Unsupported(Exception):
    pass


def split(arguments, known):
    """The letters of the options, and the operands."""
    options = "".join(word.lstrip("-") for word in arguments if word.startswith("-"))
    if set(options) - set(known):
        raise Unsupported(f"-{options}")
    return options, [word for word in arguments if not word.startswith("-")]


def say(streams, *lines):
    streams.stdout.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def read(streams, names):
    if not names:
        return streams.stdin.read()
    with open(names[0], "rb") as file:
        return file.read() + (read(streams, names[1:]) if names[1:] else b"")


def echo(streams, *words):
    if words[:1] in (("-n",), ("-e",)):
        raise Unsupported(words[0])
    say(streams, " ".join(words))


def printf(streams, text, *more):
    if more or "%" in text:
        raise Unsupported(text)
    streams.stdout.write(text.encode().decode("unicode_escape").encode("latin-1"))


def cat(streams, *arguments):
    streams.stdout.write(read(streams, split(arguments, "")[1]))


def head(streams, *arguments, from_end=False):
    count, names = split([re.sub(r"^(?=\d+$)", "-", word) for word in arguments], "n0123456789")
    lines, count = read(streams, names).splitlines(keepends=True), int(count.strip("n") or 10)
    streams.stdout.write(b"".join(lines[-count:] if from_end else lines[:count]))


def tee(streams, *arguments):
    data = streams.stdin.read()
    for name in split(arguments, "")[1]:
        with open(name, "wb") as file:
            file.write(data)
    streams.stdout.write(data)


def truncate(streams, _, size, *names):
    for name in names:
        with open(name, "ab") as file:
            file.truncate(int(size.rstrip("KMG")) * 1024 ** ("KMG".find(size[-1]) + 1))


def sed(streams, *arguments):
    """Only as in `sed -i s/old/new/ FILE...`."""
    if arguments[0] != "-i" or not (match := re.fullmatch(r"s/([^/\\]*)/([^/\\&]*)/", arguments[1])):
        raise Unsupported(f"sed {arguments[0]}")
    for name in arguments[2:]:
        lines = read(streams, [name]).decode().splitlines()
        with open(name, "w", encoding="utf-8", newline="") as file:
            file.writelines(re.sub(match[1], match[2], line, count=1) + "\n" for line in lines)


def grep(streams, *arguments):
    options, (pattern, *names) = split(arguments, "q")
    found = [line for line in read(streams, names).decode().splitlines() if re.search(pattern, line)]
    say(streams, *([] if options else found))
    return int(not found)


def ls(streams, *arguments):
    for path in split(arguments, "")[1] or ["."]:
        names = [path] if os.path.isfile(path) else [name for name in os.listdir(path) if name[0] != "."]
        say(streams, *sorted(names))


def touch(streams, *arguments):
    for name in split(arguments, "")[1]:
        open(name, "ab").close()
        os.utime(name)


def mkdir(streams, *arguments):
    options, names = split(arguments, "p")
    for name in names:
        os.makedirs(name, exist_ok=bool(options))


def rm(streams, *arguments):
    options, names = split(arguments, "rf")
    for name in names:
        if os.path.isdir(name) and "r" in options:
            shutil.rmtree(name)
        elif os.path.lexists(name) or "f" not in options:
            os.remove(name)


def rmdir(streams, *arguments):
    for name in split(arguments, "")[1]:
        os.rmdir(name)


def moves(arguments, known):
    *sources, target = split(arguments, known)[1]
    for source in sources:
        name = os.path.basename(source.rstrip("/"))
        yield source, os.path.join(target, name) if os.path.isdir(target) else target


def mv(streams, *arguments):
    for source, target in moves(arguments, "f"):
        os.replace(source, target)


def cp(streams, *arguments):
    for source, target in moves(arguments, "r"):
        (shutil.copytree if os.path.isdir(source) else shutil.copy)(source, target)


def test(streams, *arguments):
    words = [word for word in arguments if word not in ("]", "!")]
    checks = {"-e": os.path.exists, "-f": os.path.isfile, "-d": os.path.isdir}
    if len(words) != 2 or words[0] not in checks:
        raise Unsupported(" ".join(arguments))
    return int(checks[words[0]](words[1]) == ("!" in arguments))


def seq(streams, *numbers):
    say(streams, *range(int(numbers[0]) if numbers[1:] else 1, int(numbers[-1]) + 1))


def env(streams, *arguments):
    if arguments:
        raise Unsupported("env with arguments")
    say(streams, *(f"{name}={value}" for name, value in os.environ.items()))


def installed(program):
    def run(streams, *arguments):
        import subprocess

        if not (found := shutil.which(program)):
            raise Unsupported(program)
        if all(hasattr(stream, "name") for stream in streams):  # none is a pipe of the shell's
            return subprocess.call([found, *arguments], **streams._asdict())

        done = subprocess.run([found, *arguments], input=streams.stdin.read(), capture_output=True)
        streams.stdout.write(done.stdout)
        streams.stderr.write(done.stderr)
        return done.returncode

    return run


PROGRAMS = {one.__name__: one for one in (echo, printf, seq, env, test, cat, head, tee, sed, grep, ls)}
PROGRAMS |= {one.__name__: one for one in (touch, truncate, mkdir, rm, rmdir, mv, cp)}
PROGRAMS |= {
    "[": test,
    "true": lambda streams, *_: 0,
    ":": lambda streams, *_: 0,
    "false": lambda streams, *_: 1,
    "exit": lambda streams, code="0": sys.exit(int(code)),
    "exec": lambda streams, program, *rest: sys.exit(PROGRAMS.get(program, installed(program))(streams, *rest)),
    "cd": lambda streams, folder: os.chdir(folder),
    "pwd": lambda streams: say(streams, os.getcwd()),
    "sleep": lambda streams, seconds: time.sleep(float(seconds)),
    "tail": lambda streams, *arguments: head(streams, *arguments, from_end=True),
    "python": installed(os.getenv("TESTS_PYTHON", sys.executable)),
    "git": installed("git"),
}
