import json
from pathlib import Path

import atif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.drive import ROOT, cli
from support.standin import call, calls, error, say, shell
from support.talk import Talk

from agent import Notice, Result, Text, ToolCall, ToolResult, Usage, UsageError
from agent_extras.conversations import Task
from agent_extras.conversations.export import to_atif, to_markdown
from agent_extras.conversations.replay import SavedRun, Steering, read_run


def read(name):
    return read_run(str(name), Path.cwd(), pytest.fail)


def write_trace(records, **options):
    Path("trace").write_text("".join(json.dumps(record) + "\n" for record in records), **options)
    return "trace"


def valid_atif(run):
    trajectory = to_atif(run)
    atif.Trajectory.model_validate_json(json.dumps(trajectory, ensure_ascii=False).encode())
    return trajectory


def said(trajectory, source):
    return [step["message"] for step in trajectory["steps"] if step["source"] == source]


def test_a_trace_with_retries_and_a_refusal(api, agent):
    agent.approve = lambda request: "Not that one."
    api.play(
        say("A false ", "start", cut_after=7),
        error(503, "busy", "Overloaded"),
        calls(call("read_file", path="."), shell("rm x"), pieces=["Look", "ing."], thought="Hmm."),
        say("Fin", "ished."),
    )
    events = list(agent.run("go"))
    assert Text("A false ") in events
    run = read(write_trace(event.to_json() for event in events))

    trajectory = valid_atif(run)
    assert said(trajectory, "agent") == ["Looking.", "Finished."]
    assert said(trajectory, "user") == [] and "does not hold the task" in trajectory["notes"]
    [step] = [step for step in trajectory["steps"] if "tool_calls" in step]
    assert step["reasoning_content"] == "Hmm."
    assert [one["function_name"] for one in step["tool_calls"]] == ["read_file", "run_command"]
    assert [one["extra"]["is_error"] for one in step["observation"]["results"]] == [False, True]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == events[-1].stats.input_tokens

    transcript = to_markdown(run)
    assert "false" not in transcript and "> Looking." in transcript
    assert "`rm x`" in transcript and "Not that one." in transcript


def test_several_tasks_and_a_rewind():
    talk = Talk().do("one", say("First."), cost=0.25).do("two", say("Second."), cost=0.5)
    talk.rewind(1, files=True)
    run = read(talk.do("three", cost=1).id[-6:])

    trajectory = valid_atif(run)
    assert said(trajectory, "user") == ["one", "two", "three"]
    assert trajectory["agent"]["model_name"] == "scripted"
    assert trajectory["final_metrics"]["total_cost_usd"] == 1.75
    transcript = to_markdown(run)
    assert transcript.index("Second.") < transcript.index("took back the last task") < transcript.index("## Task 3")


def test_steering_a_check_a_summary_and_a_kill_each_keep_their_place():
    usage = Usage(10, 1, 2).to_json()
    records = [
        {"type": "task", "text": "go"},
        *(Text("Done.").to_json(), usage, {"type": "steer", "text": "also this"}),
        *(Text("In ").to_json(), usage, Text("two parts.").to_json(), usage),
        *(Notice("The check failed.").to_json(), Notice("Busy.", 2).to_json()),
        *(Notice("Summarising.").to_json(), usage, Notice("Compacted.").to_json()),
        *({"type": "from_the_future"}, usage, ToolCall("c", "run_command", {"command": "sleep 9"}).to_json()),
    ]
    run = read(write_trace(records, encoding="utf-16"))

    trajectory = valid_atif(run)
    assert [step["message"] for step in trajectory["steps"]] == [
        *("go", "Done.", "also this", "In two parts."),
        *("The check failed.", "Busy.", "Summarising.", "", "Compacted.", ""),
    ]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 50
    assert "total_cost_usd" not in trajectory["final_metrics"]
    assert "stopped before this call had a result" in to_markdown(run)


def test_the_stored_conversation_exports():
    assert said(valid_atif(read(ROOT / "tests/stored/conversation-1.jsonl")), "agent") == ["", "Port 1."]


def test_a_damaged_record_costs_only_itself():
    damaged = [
        {"type": "text", "text": 5},
        {"type": "tool_call", "id": "c", "name": "n", "arguments": "x"},
        {"type": "usage"},
        {"type": "result", "stats": {"seconds": "soon"}},
        {"type": "task"},
        ["no record"],
    ]
    warnings = []
    run = read_run(write_trace([*damaged, Text("kept").to_json()]), Path.cwd(), warnings.append)
    assert run.entries == [Text("kept")] and len(warnings) == len(damaged)


@pytest.mark.parametrize("name", ["", "missing", ROOT / "LICENSE"])
def test_what_is_no_run_is_refused(name):
    with pytest.raises(UsageError):
        read(name)


def test_the_models_own_markdown_stays_markdown():
    answer = "Use **this**, not `<b>`:\n\n```html\n<b>x</b>\n```"
    html = MarkdownIt().render(to_markdown(SavedRun("id", [Text(answer)])))
    assert "<strong>this</strong>" in html and 'class="language-html"' in html


HOSTILE = ["```", "````", "~~~", "`", "\n", "\r", "\t", "    ", "<script>", "<!--", "<img src=x>", "![a](b)", "![a]"]
HOSTILE += ["[a]: b", "## Task 9", "===", "\\", "|", "\n|-|\n", "> " * 30, "\x1b[2J", "\udcff", "word"]


@given(st.lists(st.sampled_from(HOSTILE), max_size=8).map("".join))
def test_no_text_breaks_out_of_its_place(text):
    entries = [
        *(Task(text, model=text), Text(text), ToolCall("c", text, {text: text}), ToolResult("c", text, text, True)),
        *(Steering(text), Notice(text), Result(text, text, extra={"changed_files": [text]}), Task("the end")),
    ]
    valid_atif(SavedRun(text, entries))
    transcript = to_markdown(SavedRun(text, entries))
    assert b"\x1b" not in transcript.encode()

    blocks = MarkdownIt().enable("table").parse(transcript)
    tokens = [*blocks, *(child for block in blocks for child in block.children or [])]
    assert not [token for token in tokens if token.type in ("html_block", "html_inline", "image")]
    assert [block.tag for block in blocks if block.type == "heading_open" and block.level == 0] == ["h1", "h2", "h2"]
    assert (blocks[-1].type, blocks[-1].content) == ("fence", "the end\n")


def test_the_command_line_exports_a_conversation_and_a_trace_without_a_key(api, monkeypatch):
    api.play(call("write_file", path="grüße.txt", content="x"), shell("exit 3"), say("Made **it**."))
    Path("../trace").write_text(cli("--json", "--yes", "Make a file").stdout, "utf-8")
    monkeypatch.delenv("GEMINI_API_KEY")

    for name, tasks in [("1", ["Make a file"]), ("../trace", [])]:
        exported = cli("--replay", name, "--export", "atif").stdout
        atif.Trajectory.model_validate_json(exported)
        trajectory = json.loads(exported)
        assert (said(trajectory, "user"), said(trajectory, "agent")) == (tasks, ["", "", "Made **it**."])
        assert trajectory["final_metrics"]["total_prompt_tokens"] == sum(one.size // 4 for one in api.requests)

    transcript = cli("--replay", "1", "--export", "markdown").stdout
    assert all(words in transcript for words in ("Make a file", "> Made **it**.", "Exit code 3", "text\ngrüße.txt\n"))
