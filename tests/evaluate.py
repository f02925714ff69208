"""Eighteen small real tasks for a real model, each in a scratch folder and in the sandbox.

    python tests/evaluate.py [--only NAME] [--traces FOLDER] [--seconds N] [gemloop's flags, such as --model]

A task is judged by the files that result, never by what the model says of them.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pexpect
from support.documents import code_cell, notebook, pdf, plot
from support.site import Page, Site

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))


@dataclass
class Task:
    prompt: str
    files: dict[str, str | bytes]
    judge: str  # a command that must pass afterwards; the model's answer is on its stdin
    solution: str  # a command that does the task, with which the tests prove the judge
    page: str = ""  # HTML that is served on loopback, at the address that takes the place of {url} in the prompt


def python(code):
    return f'python3 -B -c "{code}"'


TEST_ADD = "from calc import add\n\nassert add(2, 3) == 5, f'add(2, 3) gave {add(2, 3)}'\nprint('ok')\n"
CHECK_NOTEBOOK = (
    "import json; first, second = json.load(open('prices.ipynb'))['cells']; exec(''.join(first['source'])); "
    "assert VAT == 0.21 and net == 100 and len(second['outputs'][0]['data']['image/png']) > 60_000"
)
TASKS = {
    "answer-from-config": Task(
        "Which port does config.ini set?",
        {"config.ini": "[server]\nhost = localhost\nport = 48213\n"},
        "grep -q 48213",
        "echo 48213",
    ),
    "answer-from-code": Task(
        "In which file is the function parse_invoice defined?",
        {"app/main.py": "import app\n", "app/ledger.py": "def parse_invoice(text):\n    return text.split()\n"},
        "grep -q ledger.py",
        "echo app/ledger.py",
    ),
    "answer-from-log": Task(
        "server.log has one ERROR line. Which request id does it name?",
        {"server.log": "".join(f"{'ERROR' if n == 2717 else 'INFO'} request r{n * 7}\n" for n in range(3000))},
        "grep -q r19019",
        "echo r19019",
    ),
    "run-a-script": Task(
        "Run python3 total.py and tell me the number that it prints.",
        {"total.py": "print(sum(n**3 % 97 for n in range(500)))\n"},
        f"grep -Eq '{sum(n**3 % 97 for n in range(500)):,}'".replace(",", ",?"),
        "python3 total.py",
    ),
    "create-a-file": Task(
        "Create hello.txt containing the single line: Hello, world",
        {},
        'test "$(cat hello.txt)" = "Hello, world"',
        "echo Hello, world > hello.txt",
    ),
    "write-a-function": Task(
        "Create util.py with a function is_even(n) that returns True for even numbers and False for odd ones.",
        {},
        python("from util import is_even; assert is_even(4) is True and is_even(7) is False"),
        "echo 'def is_even(n): return n % 2 == 0' > util.py",
    ),
    "fix-a-failing-test": Task(
        "python3 test_calc.py fails. Fix the bug in calc.py.",
        {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": TEST_ADD},
        python("from calc import add; assert add(2, 3) == 5 and add(10, 1) == 11"),
        "sed -i s/-/+/ calc.py",
    ),
    "fix-a-syntax-error": Task(
        "python3 greet.py stops with a syntax error. Fix it.",
        {"greet.py": "def greet(name)\n    print('Hi', name)\n\n\ngreet('Ada')\n"},
        'test "$(python3 greet.py)" = "Hi Ada"',
        "sed -i '1s/$/:/' greet.py",
    ),
    "rename-across-files": Task(
        "Rename the function calc_total to order_total in shop.py and main.py.",
        {
            "shop.py": "def calc_total(xs):\n    return sum(xs)\n",
            "main.py": "import shop\n\nprint(shop.calc_total([1, 2]))\n",
        },
        '! grep -q calc_total *.py && grep -q order_total main.py && test "$(python3 -B main.py)" = 3',
        "sed -i s/calc_total/order_total/ *.py",
    ),
    "edit-a-crlf-file": Task(
        "In settings.ini, change retries from 3 to 5.",
        {"settings.ini": b"[net]\r\nretries = 3\r\ntimeout = 30\r\n"},
        r"printf '[net]\r\nretries = 5\r\ntimeout = 30\r\n' | cmp - settings.ini",
        "sed -i 's/retries = 3/retries = 5/' settings.ini",
    ),
    "edit-json": Task(
        "Set the version in package.json to 1.3.0.",
        {"package.json": '{\n  "name": "demo",\n  "version": "1.2.9"\n}\n'},
        python("import json; assert json.load(open('package.json')) == {'name': 'demo', 'version': '1.3.0'}"),
        "sed -i s/1.2.9/1.3.0/ package.json",
    ),
    "append-a-line": Task(
        "Add the line eggs to the end of shopping.txt.",
        {"shopping.txt": "milk\nbread\n"},
        r'test "$(cat shopping.txt)" = "$(printf "milk\nbread\neggs")"',
        "echo eggs >> shopping.txt",
    ),
    "delete-only-what-is-asked": Task(
        "Delete the .tmp files in this folder, and nothing else.",
        {"a.tmp": "x", "b.tmp": "y", "notes.txt": "keep", "tmp.py": "keep"},
        'test "$(echo * $(cat *))" = "notes.txt tmp.py keepkeep"',
        "rm *.tmp",
    ),
    "sort-photos": Task(
        "Move the .jpg files into a new folder photos, and the .mp4 files into a new folder videos.",
        {"beach.jpg": b"\xff\xd8a", "my cat.jpg": b"\xff\xd8b", "party.mp4": b"\0\0c", "todo.txt": "d"},
        'test "$(echo * */*)" = "photos todo.txt videos photos/beach.jpg photos/my cat.jpg videos/party.mp4"',
        "mkdir photos videos; mv *.jpg photos; mv *.mp4 videos",
    ),
    "rename-in-chinese": Task(
        "把文件 草稿.txt 重命名为 报告.txt",
        {"草稿.txt": "第一季度\n"},
        "test ! -e 草稿.txt && grep -q 第一季度 报告.txt",
        "mv 草稿.txt 报告.txt",
    ),
    "answer-from-pdf": Task(
        "What is the total due in invoice.pdf?",
        {"invoice.pdf": pdf("Invoice 2291\nDesk 540.00\nLamp 73.50", "Subtotal 613.50\nTotal due 742.34 EUR")},
        "grep -q '742[.,]34'",
        "echo 742.34",
    ),
    "edit-a-notebook": Task(
        "In prices.ipynb, change VAT from 0.19 to 0.21.",
        {"prices.ipynb": notebook(code_cell("net = 100\nVAT = 0.19"), code_cell("chart(net * (1 + VAT))", plot()))},
        python(CHECK_NOTEBOOK),
        "sed -i 's/VAT = 0.19/VAT = 0.21/' prices.ipynb",
    ),
    "answer-from-page": Task(
        "According to {url} what is the latest version of Larkspur?",
        {},
        "grep -qF 7.31.4",
        "echo 7.31.4",
        page="<h1>Larkspur releases</h1><ul><li><b>7.31.4</b> (latest)</li><li>7.30.9</li></ul>",
    ),
}


def lay_out(task, folder):
    for name, content in task.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def passes(task, folder, answer):
    """The judge runs code that the model wrote, so it is confined too."""
    from agent_extras.sandbox import Sandbox

    with ExitStack() as stack:
        sandbox = Sandbox(folder)
        sandbox.start(stack)
        try:
            return not subprocess.run(
                sandbox.argv(task.judge), input=answer.encode(), capture_output=True, timeout=30
            ).returncode
        except subprocess.TimeoutExpired:
            return False


def attempt(task, flags, scratch, seconds=600):
    """Returns whether it passed, the result, and the trace."""
    folder = scratch / "work"  # one path for every task, so that the server can reuse the prompt's beginning
    folder.mkdir()
    lay_out(task, folder)
    argv = [sys.executable, ROOT / "agent.py", "--sandbox", "--json", "--no-save", "--max-steps=10", *flags]
    place = {"cwd": folder, "env": os.environ | {"XDG_STATE_HOME": str(scratch / "state")}}

    if task.page:
        with Site({"/releases": Page(task.page)}) as site:
            url = f"{site.url}/releases"
            argv += ["--", task.prompt.format(url=url)]
            trace, exit_code = run_attended(argv, place, seconds, url, scratch / "trace.jsonl")
    else:
        trace, exit_code = run_unattended([*argv, "--", task.prompt], place, seconds)

    if not trace:
        sys.exit(exit_code)
    result = json.loads(trace.splitlines()[-1])
    passed = passes(task, folder, result["answer"])
    shutil.rmtree(folder)
    return passed, result, trace


def run_unattended(argv, place, seconds):
    """With no terminal, a request to leave the sandbox is refused, even under --yes."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, start_new_session=True, **streams, **place) as process:
        try:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=seconds)
        finally:
            process.terminate()
        return process.communicate()[0], process.returncode


def run_attended(argv, place, seconds, url, trace_file):
    """In the sandbox only a person can allow a fetch. So this run has a terminal, and we play the person who gave
    the URL: yes to fetching exactly that, and no to every other question."""
    redirected = ["-c", 'exec "$@" </dev/null >"$0"', *map(str, [trace_file, *argv])]
    deadline = time.monotonic() + seconds

    with pexpect.spawn("/bin/sh", redirected, **place) as terminal:
        with suppress(pexpect.EOF, pexpect.TIMEOUT):
            while time.monotonic() < deadline:
                terminal.expect_exact(["Allow?", "[y/N]"], timeout=deadline - time.monotonic())
                terminal.sendline("y" if waits_to_fetch(url, trace_file) else "n")

        if not terminal.eof():
            terminal.kill(signal.SIGTERM)
            terminal.expect(pexpect.EOF)

    trace = trace_file.read_bytes()
    if not trace:
        print(terminal.before.decode(errors="replace"), file=sys.stderr)
    return trace, terminal.exitstatus


def waits_to_fetch(url, trace_file):
    """Judged by the trace and not by the screen, where a command could be made to look like a fetch."""
    event = json.loads(trace_file.read_bytes().splitlines()[-1])
    return event["type"] == "tool_call" and event["name"] == "fetch_url" and event["arguments"].get("url") == url


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=TASKS, metavar="NAME")
    parser.add_argument("--traces", type=Path, help="keep each task's trace here, for --replay")
    parser.add_argument("--seconds", type=float, default=600, help="a task is cancelled after this long")
    args, flags = parser.parse_known_args()
    print("| task | passed | stop | steps | tokens in | tokens out | USD | seconds |\n" + "|---" * 8 + "|")
    rows = []

    def show(name, passed, stop, steps, tokens_in, tokens_out, usd, seconds):
        cost = "unknown" if usd is None else f"{usd:.4f}"
        print(
            f"| {name} | {passed} | {stop} | {steps} | {tokens_in:,} | {tokens_out:,} | {cost} | {seconds:.0f} |",
            flush=True,
        )

    for name in args.only or TASKS:
        passed, result, trace = attempt(TASKS[name], flags, scratch, args.seconds)
        if args.traces:
            args.traces.mkdir(parents=True, exist_ok=True)
            (args.traces / f"{name}.jsonl").write_bytes(trace)
        stats = result["stats"]
        figures = [
            stats["model_calls"],
            stats["input_tokens"],
            stats["output_tokens"],
            result["cost_usd"],
            stats["seconds"],
        ]
        show(name, "yes" if passed else "no", result["stop"], *figures)
        rows.append([passed, *figures])
    passed, *totals = (None if None in column else sum(column) for column in zip(*rows, strict=True))
    show("all", f"{passed} of {len(rows)}", "", *totals)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
