"""Real replies, and our own of the same shapes, through the SDK, --direct and a copy of the two files."""

import json
import shutil
import subprocess
import sys

import pytest
from support.drive import RECORDED, ROOT
from support.recordings import RECORDINGS
from support.standin import ERROR_SHAPES, Reply, call, calls, error, say, shaped_error

SEARCH = {"type": "google_search_call", "id": "s1", "signature": "c2ln", "arguments": {"queries": ["q"]}}
OURS = {
    "text": (say("a", "b", thought="Hm"), "done", 1, "answer='ab'"),
    "calls": (calls(call("add", x=1), call("add")), "done", 2, "arguments={}"),
    "search": (calls(call("add"), first_steps=[SEARCH]), "done", 2, "ToolCall("),
    "empty": (Reply(), "done", 2, "was empty"),
    "cut": (say("a", cut_after=7), "done", 2, "cut off"),
    "capped": (Reply(end={"status": "incomplete"}), "error", 1, "output cap"),
    "daily": (error(429, "too_many_requests", "Spent", retry_after="31174"), "error", 1, "Spent"),
    **{shape: (shaped_error(shape, 400, 400, "API key not valid"), "error", 1, "apikey") for shape in ERROR_SHAPES[:3]},
    **{shape: (shaped_error(shape, 503, 503, "Busy"), "done", 2, "Busy") for shape in ERROR_SHAPES[3:]},
}

# One process does every case, each as a task that bears its name and then a further one.
PROGRAM = """
import json, sys
folder, way, *names = sys.argv[1:]
sys.path.insert(0, folder)
import agent, tools
assert tools.HAS_PACKAGE == (way != "copy")

if way == "copy":
    runner = own = agent.Agent()
else:
    from agent_extras import Session
    runner = Session(direct=way == "direct", without=["undo", "compaction"])
    own = runner.agent
own.model.first_wait = 0.001

for name in names:
    own.clear()
    first, second = list(runner.run(name)), list(runner.run("go on"))
    print(json.dumps([first[-1].stop, repr(first), second[-1].stop]))
"""


def recordings():
    folder = RECORDED / "gemini"
    if not folder.exists():
        return {}

    return {
        name: (Reply(status=int(name[:3]) if name[0] == "4" else 200, body=(folder / name).read_bytes()), *expected)
        for name, expected in RECORDINGS.items()
    }


def signed_pieces(reply):
    """The starts and deltas of a recording that hold a signature."""
    events = [json.loads(line[5:]) for line in (reply.body or b"").splitlines() if line.startswith(b"data: {")]
    pieces = [event.get("delta") or event.get("step") or {} for event in events]
    return [piece for piece in pieces if piece.get("signature") or piece.get("type", "").endswith("_result")]


@pytest.mark.parametrize("way", ["sdk", "direct", "copy"])
@pytest.mark.slow
def test_each_reply_gives_its_outcome_and_can_be_continued(api, home, way):
    cases = OURS | recordings()
    bodies = {name: [] for name in cases}

    def answer(request):
        name = request.body["input"][0]["content"][0]["text"]
        bodies[name].append(request.body["input"])
        return cases[name][0] if len(bodies[name]) == 1 else say("ok")

    api.play(answer)
    for file in ("agent.py", "tools.py"):
        shutil.copy(ROOT / file, home)
    command = [sys.executable, "-c", PROGRAM, home if way == "copy" else ROOT, way, *cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")

    for (name, (reply, stop, requests, shown)), line in zip(cases.items(), done.stdout.splitlines(), strict=True):
        first_stop, events, second_stop = json.loads(line)
        assert (first_stop, second_stop, len(bodies[name])) == (stop, "done", requests + 1) and shown in events, name

        was_kept = stop == "done" and "Trying again" not in events
        for piece in signed_pieces(reply) if was_kept else []:
            fields = {key: value for key, value in piece.items() if key != "type" and value != ""}
            assert any(step | fields == step for step in bodies[name][-1]), name
