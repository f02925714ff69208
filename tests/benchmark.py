"""Measure gemloop's own overhead, with the model's time taken out. Linux only; it writes about 2.5 GB of scratch files.

python tests/benchmark.py [ROUNDS] [PART ...]

The parts are starting, growing, many_calls, undoing, beside_git, searching and huge_file.
Without names, all of them run. searching needs ripgrep.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pexpect
from support.drive import GEMLOOP, ROOT
from support.standin import StandIn, call, calls, say, shell

BARE_SDK = [sys.executable, str(ROOT / "docs/tutorial/stage1_stream.py")]
ROUNDS = next((int(word) for word in sys.argv[1:] if word.isdigit()), 7)

PATTERNS = {
    "a literal": "parse_invoice",
    "either case": "(?i)parse_invoice",
    "one of three words": "parse_invoice|InvoiceError|VAT_RATE",
    "no literal": r"[A-Z]{3}\d{6}",
}
IGNORED = "__pycache__/ *.py[cod] *.so *.log *.egg-info/ .coverage* /build/ /dist/ node_modules/ .DS_Store *~ *.swp"


def environment(api):
    return {**api.env, "HOME": str(Path("../home").resolve()), "PATH": os.defpath, "TERM": "xterm", "LANG": "C.UTF-8"}


def run(argv, *script):
    """The times of the requests and of the exit, in ms from the start, and the peak memory in MB."""
    with StandIn(*script, say("Done.")) as api, tempfile.NamedTemporaryFile("r") as peak:
        began, quiet = time.monotonic(), subprocess.DEVNULL
        # A child's peak starts at its parent's size, so a small process stands between us and it.
        probe = "import resource as r, subprocess as s, sys; s.run(sys.argv[2:], check=True)"
        probe += "; open(sys.argv[1], 'w').write(str(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss))"
        wrapped = [sys.executable, "-S", "-c", probe, peak.name, *argv] if script else argv
        subprocess.run(wrapped, env=environment(api), stdin=quiet, stdout=quiet, stderr=quiet, check=True)
        times = [1000 * (at - began) for at in [*(request.at for request in api.requests), time.monotonic()]]
        assert not api.violations
        return times, int(peak.read() or 0) / 1024


def task(*script, flags=()):
    return run([*GEMLOOP, *flags, "--yes", "--max-steps=2000", "--compact-at=999999999", "go"], *script)


def on_a_terminal(reply):
    """In ms: until the prompt shows, from Enter to the request, and from the request to the end of the task."""
    with StandIn(reply) as api:
        began = time.monotonic()
        child = pexpect.spawn(
            GEMLOOP[0], GEMLOOP[1:], env=environment(api) | {"PROMPT_TOOLKIT_NO_CPR": "1"}, timeout=120
        )
        child.delaybeforesend = None
        child.expect_exact(">")
        prompt = time.monotonic() - began
        child.send("go")
        child.expect(pexpect.TIMEOUT, timeout=4)  # the SDK loads while the person types
        began = time.monotonic()
        child.send("\r")
        child.expect_exact("steps 1", searchwindowsize=4000)
        ended = time.monotonic()
        child.close(force=True)
        return 1000 * prompt, 1000 * (api.requests[0].at - began), 1000 * (ended - api.requests[0].at)


def report(name, values, unit="ms"):
    print(f"| {name} | {statistics.median(values):,.0f} {unit} |", flush=True)


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def make_files(count):
    for n in range(count):
        Path(f"d{n // 200}").mkdir(exist_ok=True)
        Path(f"d{n // 200}/f{n}.txt").write_text(f"line of file {n}, forty characters or so\n" * 50)


def starting():
    figures = defaultdict(list)
    for _ in range(ROUNDS):
        figures["start to first request, bare SDK"].append(run([*BARE_SDK, "go"])[0][0])
        figures["start to first request"].append(task()[0][0])
        figures["`--help`"].append(run([*GEMLOOP, "--help"])[0][0])
    for _ in range(ROUNDS):
        prompt, enter, _ = on_a_terminal(say("Done."))
        figures["start to the REPL's prompt"].append(prompt)
        figures["Enter to request"].append(enter)
    for name, values in figures.items():
        report(name, values)


def growing():
    make_files(1010)
    arrived, answered = [], []  # between the two, the stand-in checks the whole history; that time is not gemloop's

    def read_next(request):
        n, request.body = len(arrived), {}
        arrived.append(request.at)
        answered.append(time.monotonic())
        return call("read_file", path=f"d{n // 200}/f{n}.txt")

    task(*[read_next] * 1010)
    steps = [1000 * (end - start) for start, end in zip(answered, arrived[1:], strict=False)]
    report("step 10, with 2 KB read at each step", steps[5:15])
    report("step 1,000", steps[995:1005])

    reads = [call("read_file", path=f"d0/f{n}.txt") for n in range(90)]
    report("peak memory in 90 reads, with `--direct`", [task(*reads, flags=["--direct"])[1]], "MB")

    for kilobytes in (125, 500):
        reply = say(
            *(f"Piece {n:07} of a **long** reply, streamed. " + "\n" * (n % 5 == 0) for n in range(kilobytes * 23))
        )
        report(f"a {kilobytes} KB reply, into a pipe", [gaps(task(reply)[0])[0]])
        report(f"a {kilobytes} KB reply, as Markdown", [on_a_terminal(reply)[2]])


def many_calls():
    for count in (250, 1000):
        writes = [call("write_file", path=f"{count}/f{n}.txt", content=f"file {n}\n") for n in range(count)]
        report(f"{count:,} edits in one reply", gaps(task(calls(*writes))[0])[:1])


def command_steps(*flags):
    """In ms, for commands that each make one file."""
    time.sleep(2)  # until then, files are too young for their times to be trusted
    return gaps(task(*(shell(f"touch new{n}") for n in range(ROUNDS + 1)), flags=flags)[0])[:-1]


def undoing():
    report("a command in an empty workspace", command_steps()[1:])

    make_files(20_000)
    first, *later = command_steps()
    report("the first command among 20,000 files", [first])
    report("a later one, with both its snapshots", later)

    for n in range(200_000):
        Path(f"many/{n // 500}").mkdir(parents=True, exist_ok=True)
        Path(f"many/{n // 500}/{n}").touch()
    first, *later = command_steps()
    report("the first command among 220,000 files, too many for undo", [first])
    report("a later one there", later)
    report("the same with `--direct`, and so without the SDK's share", command_steps("--direct")[1:])


def beside_git():
    """A command's wait and `git status --ignored` take turns: git runs at the end of the model's second."""
    make_files(50_000)
    for words in ("init -q", "add -A", "-c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm files"):
        subprocess.run(["git", *words.split()], check=True)
    time.sleep(2)  # until then, files are too young for their times to be trusted
    subprocess.run(["git", "status"], capture_output=True, check=True)  # which brings git's index up to date
    arrived, answered, git_times = [], [], []

    def reply(request):
        arrived.append(request.at)
        time.sleep(1)
        began = time.monotonic()
        subprocess.run(["git", "status", "--ignored"], capture_output=True, check=True)
        answered.append(time.monotonic())
        git_times.append(1000 * (answered[-1] - began))
        return shell(f"echo more >> d0/f{len(arrived)}.txt")

    commands = ROUNDS + 3
    task(*[reply] * commands)
    ours = statistics.median(1000 * (end - start) for start, end in zip(answered[2:], arrived[3:], strict=False))
    gits = statistics.median(git_times[2:])
    print(
        f"| a command among 50,000 files | {ours:,.0f} ms, {ours / gits:.1f} times git's {gits:,.0f} ms |", flush=True
    )

    with StandIn() as api:
        subprocess.run([*GEMLOOP, "--undo"], env=environment(api), capture_output=True, check=True)
    assert not subprocess.run(["git", "status", "-s"], capture_output=True).stdout, "Undo missed a change."


def make_project(count):
    """A repository of real code, cut from Python's own library. Most files are small, and a few are large."""
    library = Path(sysconfig.get_path("stdlib"))
    code = b"".join(file.read_bytes() for file in sorted(library.glob("*.py")))
    source = random.Random(0)

    for n in range(count):
        size = min(int(source.lognormvariate(8.2, 1.2)), 1_000_000)  # half are under 3.6 KB; the mean is 7.5 KB
        begin = code.index(b"\n", source.randrange(len(code) - size - 1000))
        content = code[begin : begin + size].decode(errors="ignore").encode()
        suffix = source.choice([".py", ".py", ".js", ".ts", ".md", ".json"])

        if n % 10 == 0:
            content = "# Geprüft — 照片\n".encode() + content
        if n % 1000 == 1:
            content += b"\nparse_invoice('INV000123')\n"
        if n % 50 == 2:
            content, suffix = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + source.randbytes(size), ".png"

        file = Path(f"package{n // 1000}/src/area{n // 100}/part{n // 10}/module_{n}{suffix}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    for folder in [Path(), *Path().glob("package*")]:
        (folder / ".gitignore").write_text(IGNORED.replace(" ", "\n"))
    subprocess.run(["git", "init", "-q"], check=True)


def beside_ripgrep(pattern):
    """The times of search steps and of ripgrep, in ms. They take turns: ripgrep runs while the model "thinks"."""
    ripgrep_times = []

    def reply(request):
        began = time.monotonic()
        subprocess.run(["rg", "--no-config", "--hidden", "-n", pattern, "."], capture_output=True, check=True)
        ripgrep_times.append(1000 * (time.monotonic() - began))
        return call("search", pattern=pattern, context=len(ripgrep_times))  # the same call again would be a loop

    def last_reply(request):
        assert "module_29001" in str(request.body), "The search missed a file."
        return say("Done.")

    steps = gaps(task(*[reply] * ROUNDS, last_reply)[0])
    return [step - waited for step, waited in zip(steps, ripgrep_times, strict=False)], ripgrep_times


def searching():
    if not shutil.which("rg"):
        sys.exit("This part needs ripgrep.")

    make_project(30_000)
    for name, pattern in PATTERNS.items():
        ours, ripgreps = map(statistics.median, beside_ripgrep(pattern))
        comparison = f"{ours / ripgreps:.1f} times ripgrep's {ripgreps:,.0f} ms"
        print(f"| a search of 30,000 files, {name} | {ours:,.0f} ms, {comparison} |", flush=True)
    report("peak memory in a search there", [task(call("search", pattern="needle"))[1]], "MB")


def huge_file():
    with open("log", "w") as log:
        log.writelines(("an entry of the log " * 5 + "\n") * 10_000 for _ in range(2000))
    _, peak = task(*(call("read_file", path="log", offset=n) for n in (1, 19_999_000)))
    report("peak memory for the first and last pages of a 2 GB file", [peak], "MB")


PARTS = {part.__name__: part for part in (starting, growing, many_calls, undoing, beside_git, searching, huge_file)}

if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if not word.isdigit()] or list(PARTS)
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)

    print("| figure | measured |\n|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "work").mkdir()
            os.chdir(Path(scratch, "work"))
            PARTS[name]()
