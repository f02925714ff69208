"""What release 0.1 documented as public keeps working. Add to this file; do not bend it to fit a change.

It holds to names, arguments, fields and effects, and never to the wording or layout of the screen.
"""

import importlib
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.drive import (
    GEMLOOP,
    PNG,
    ROOT,
    cli,
    events_of,
    is_alive,
    needs,
    start,
    wait_until,
    write_setting,
    written_pid,
)
from support.standin import call, calls, error, say, shell
from support.systems import SIGHUP

from agent import (
    Agent,
    App,
    ContextFull,
    Event,
    Gemini,
    LoopDetector,
    Model,
    ModelError,
    Notice,
    Result,
    Stats,
    Text,
    Thought,
    ToolCall,
    ToolResult,
    TryAgain,
    Usage,
    UsageError,
    main,
)
from tools import (
    TOOLS,
    Failure,
    Image,
    Request,
    Tool,
    ToolError,
    Workspace,
    edit_file,
    read_file,
    run_command,
    safe,
    search,
    update_plan,
    write_file,
)

STORED = ROOT / "tests/stored"
PLAN = [
    {"text": "look", "status": "done"},
    {"text": "mend", "status": "in_progress"},
    {"text": "test", "status": "pending"},
]
EVENT_FIELDS = {
    "text": {"text"},
    "thought": {"text"},
    "notice": {"text", "wait"},
    "tool_call": {"id", "name", "arguments"},
    "tool_result": {"id", "name", "text", "is_error"},
    "usage": {"input_tokens", "cached_tokens", "output_tokens"},
    "result": {"answer", "stop", "todos", "stats"},
}
STATS_FIELDS = {"model_calls", "tool_calls", "hit_limit", "input_tokens", "cached_tokens", "output_tokens", "seconds"}
RECEIPT_FIELDS = {"changed_files", "changed_lines", "changes_known", "failed_commands", "cost_usd"}
CORE_FLAGS = "-h --help -y --yes --read-only --json -m --model --thinking --max-steps --timeout --no-extras --version"
EXTRA_FLAGS = """--base-url --temperature --allow --mcp-config --mcp-timeout --sandbox --compact-at --check --undo
    --redo --max-cost -c --continue --resume --no-save --replay"""
COMMANDS = "/help /clear /model /exit /mcp /compact /undo /redo /diff /tools /thinking /resume"
EXTRAS = """openai_compatible settings keys allow skills mcp_servers sandbox compaction check attachments undo receipt
    markdown line_editor drafts introspection conversations replay"""

# These were never documented, but a program may have imported them. Those that a line cannot keep are left out.
OTHER_NAMES = {
    "agent": """
        __version__ DEFAULT_MODEL ROOMY_MODEL THINKING_LEVELS Reply watched INSTRUCTION LOOP_WARNING
        UNSIGNED_THOUGHT system_instruction block_of result_step blocks_of is_input text_of explain
        RunawayGuard Rejected ImageRejected Runaway replayable GET_A_KEY TOKEN_KINDS OUTPUT_CAP read_events
        assemble classify_exception classify read_fault read_delay SHOWN_ARGUMENTS STOPS printable make_console
        open_terminal Terminal diff_style discard_typing abridge summarise positive make_parser
    """,
    "tools": """
        Json Function PAGE_LINES PAGE_BYTES RESULT_BYTES IMAGE_BYTES EDIT_BYTES LOG_BYTES SEARCH_SECONDS
        KEY_NAMES PlanItem shared_workspace checklist EDITS_INSIDE SECRET is_secret ask_to_read ask_to_change
        ask_to_run ask_never RULES
        is_read_only git_program git WHOLE WIDE_CODECS CJK_CODECS Document
        decode guess_encoding read_start digest as_image numbered_lines take_page NO_MATCHES CLUTTER files_under
        COMMENT OTHERS SURE_FILLER LIKELY_FILLER Change prepare_write prepare_edit
        open_for_change fit nearest_lines TimedMatcher unified_diff save UNATTENDED command_environment
        shell_argv powershell_argv Job groups_of is_running stop_command end_processes CONTROL_CODE scrub
        last_state gate JSON_TYPES schema_of conform
    """,
}


def outcome(done):
    """A --json run's exit code and its reason for stopping."""
    return done.returncode, events_of(done)[-1]["stop"]


def saved_conversations(home):
    return list(home.glob(".local/state/gemloop/conversations/*/*.jsonl"))


def send_task(screen, api, line):
    """Type a task at the prompt, wait for its answer, and return the request that it led to."""
    answer = f"Answer{len(api.requests)}."
    api.play(say(answer))
    screen.enter(line).see(answer)
    return api.requests[-1]


# Python


@pytest.mark.parametrize("module", OTHER_NAMES)
def test_the_other_names_can_still_be_imported(module):
    imported = importlib.import_module(module)
    assert [name for name in OTHER_NAMES[module].split() if not hasattr(imported, name)] == []


@pytest.mark.parametrize("by_keyword", [False, True], ids=["position", "keyword"])
class TestArguments:
    @pytest.fixture
    def use(self, by_keyword):
        """Call a function with its arguments by keyword, or by position in the order given."""
        return lambda function, /, **given: function(**given) if by_keyword else function(*given.values())

    def test_of_the_agent_and_its_model(self, use, api, work):
        (work / "project").mkdir()
        model = use(Gemini, name="some-model", thinking="low", timeout=30, key="dummy-own-key")
        agent = use(Agent, model=model, tools=[write_file], approve=lambda _: True, max_steps=1, workspace="project")
        api.play(call("write_file", path="f", content="x"))

        *_, result = use(agent.run, task="go")

        [request] = api.requests
        assert request.body["model"] == "some-model"
        assert request.body["generation_config"]["thinking_level"] == "low"
        assert request.headers["x-goog-api-key"] == "dummy-own-key"
        assert [tool["name"] for tool in request.body["tools"]] == ["write_file"]
        assert (work / "project/f").read_text() == "x"
        assert (result.stop, result.stats.hit_limit) == ("max_steps", True)

        use(agent.tell, text="a remark")
        assert "a remark" in json.dumps(agent.history[-1])

    def test_of_the_six_tools(self, use):
        use(write_file, path="a.txt", content="one\ntwo\nthree two\n")
        use(edit_file, path="a.txt", old="two", new="2", replace_all=True)
        Path("b.md").write_text("three\n")
        assert Path("a.txt").read_text() == "one\n2\nthree 2\n"

        page = use(read_file, path="a.txt", offset=3, limit=1)
        assert "three 2" in page and "one" not in page

        found = use(search, pattern="thre+", path=".", glob="*.txt")
        assert "a.txt" in found and "three 2" in found and "b.md" not in found

        output = use(run_command, command="echo $((6 * 7))", timeout=30)
        assert "42" in output and not isinstance(output, Failure)
        assert isinstance(use(run_command, command="sleep 30", timeout=0.05), Failure)

        assert "mend" in use(update_plan, items=PLAN)

    def test_of_the_events(self, use):
        stats = use(
            Stats,
            model_calls=1,
            tool_calls=2,
            hit_limit=True,
            input_tokens=3,
            cached_tokens=4,
            output_tokens=5,
            seconds=6,
        )
        samples = {
            "text": (Text, {"text": "a"}),
            "thought": (Thought, {"text": "a"}),
            "notice": (Notice, {"text": "a", "wait": 2}),
            "tool_call": (ToolCall, {"id": "1", "name": "n", "arguments": {"a": 1}}),
            "tool_result": (ToolResult, {"id": "1", "name": "n", "text": "a", "is_error": True}),
            "usage": (Usage, {"input_tokens": 3, "cached_tokens": 2, "output_tokens": 1}),
            "result": (Result, {"answer": "a", "stop": "done", "todos": PLAN}),
        }
        for name, (kind, fields) in samples.items():
            event = use(kind, **fields)
            assert isinstance(event, Event) and event.type == name
            assert {field: getattr(event, field) for field in fields} == fields
            assert event.to_json().items() >= {"type": name, **fields}.items()

        result = use(Result, answer="a", stop="done", todos=[], stats=stats, extra={"mine": 1}).to_json()
        assert result["mine"] == 1
        assert [result["stats"][field] for field in sorted(STATS_FIELDS)] == [4, True, 3, 1, 5, 6, 2]

    def test_of_a_tool_with_its_own_schema_and_rule(self, use, api, work):
        def rule(workspace, word):
            assert workspace.root == work
            return use(Request, kind="tool", title="Shout", detail=word) if word == "loud" else None

        schema = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
        tool = use(
            Tool, name="shout", description="Shout.", parameters=schema, function=lambda word: word.upper(), rule=rule
        )
        asked = []
        api.play(calls(call("shout", word="soft"), call("shout", word="loud")), say("ok"))

        list(Agent(tools=[tool], approve=lambda request: asked.append(request) or True).run("go"))

        assert api.told() == ["SOFT", "LOUD"]
        assert [(one.kind, one.title, one.detail, one.path, one.changes) for one in asked] == [
            ("tool", "Shout", "loud", None, True)
        ]
        assert api.requests[0].body["tools"] == [
            {"type": "function", "name": "shout", "description": "Shout.", "parameters": schema}
        ]

    def test_of_the_loop_detector(self, use):
        detector, same = LoopDetector(), ToolCall("1", "read_file", {"path": "f"})
        verdicts = []
        for _ in range(4):
            verdicts.append(use(detector.is_loop, call=same))
            detector.record(same, "the same text")
        assert verdicts == [False, False, False, True]

    def test_of_the_workspace(self, use, work):
        (work / "project").mkdir()
        workspace, heard = use(Workspace, root="project"), []
        assert (workspace.root, workspace.plan) == (work / "project", [])

        usual = workspace.launcher
        workspace.launcher = lambda command: ["env", "WORD=launched", *usual(command)]
        workspace.on_output = heard.append
        assert "launched" in run_command("echo $WORD", workspace=workspace)
        assert "launched" in "".join(heard)

        update_plan(PLAN, workspace=workspace)
        assert workspace.plan == PLAN

        run_command("(trap 'touch ended; exit' TERM; touch began; sleep 30 & wait) &", workspace=workspace)
        wait_until((work / "project/began").exists)
        workspace.close()
        wait_until((work / "project/ended").exists)

    def test_of_main(self, use, api, capsys):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        try:
            with pytest.raises(SystemExit) as stopped:
                use(main, argv=["--version"])
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        assert stopped.value.code == 0 and re.search(r"\d+\.\d+", capsys.readouterr().out)
        assert isinstance(App, type) and issubclass(UsageError, Exception)


def test_an_agent_is_lazy_can_be_abandoned_told_and_cleared(api, work):
    agent = Agent()
    assert isinstance(agent.model, Gemini) and agent.model.name == "gemini-4-hydrogen"
    assert Agent("another").model.name == "another"
    assert list(agent.tools) == [tool.__name__ for tool in TOOLS]
    assert set(TOOLS) == {read_file, search, write_file, edit_file, run_command, update_plan}
    assert agent.workspace.root == work and not agent.go_on("why")

    api.play(calls(shell("touch f"), pieces=["a"]), say("ok"))
    events = agent.run("first")
    agent.tell("a picture", Image("image/png", PNG), Image(mime_type="image/png", data=PNG))
    assert not api.requests
    assert next(events) == Text("a")
    events.close()

    agent.system = "MY SYSTEM"
    *_, result = agent.run("second")
    request = api.requests[-1]
    assert result is agent.result and (result.answer, result.stop) == ("ok", "done")
    assert request.body["system_instruction"] == "MY SYSTEM"
    assert "first" in request.text and request.text.count("image/png") == 2
    assert agent.history[: len(request.body["input"])] == request.body["input"]

    agent.clear()
    assert agent.history == [] and not os.listdir()


def test_an_approver_sees_each_kind_of_request_and_has_four_answers(api, work, home):
    def mine() -> str:
        """A tool that is not marked as safe."""
        return "ran"

    (home / "outside").write_text("far away")
    answers, asked = iter([True, False, "My reason.", None]), []
    agent = Agent(tools=[*TOOLS, mine])
    agent.approve = lambda request: asked.append(request) or next(answers)
    outside = call("read_file", path=str(home / "outside"))
    api.play(outside, call("write_file", path="f", content="new\n"), shell("touch g"), call("mine"), say("ok"))

    events = list(agent.run("go"))

    assert [(one.kind, one.changes) for one in asked] == [
        ("read", False),
        ("edit", True),
        ("command", True),
        ("tool", True),
    ]
    assert [one.path for one in asked[:2]] == [home / "outside", work / "f"]
    assert "+new" in asked[1].detail and asked[2].detail == "touch g" and all(one.title for one in asked)
    assert [event.is_error for event in events if isinstance(event, ToolResult)] == [False, True, True, True]
    assert "far away" in api.told()[0] and "My reason." in api.told()[2]
    assert events[-1].stop == "needs_approval" and not os.listdir()


def test_go_on_is_asked_at_the_step_limit_and_at_a_loop(api):
    agent, reasons = Agent(max_steps=2), []
    agent.go_on = lambda why: reasons.append(why) or len(reasons) == 1
    api.play(lambda request: call("read_file", path=f"{len(api.requests)}"))
    assert list(agent.run("go"))[-1].stop == "max_steps" and (len(api.requests), len(reasons)) == (4, 2)

    agent = Agent()
    agent.go_on = reasons.append
    api.play(call("read_file", path="f"))
    assert list(agent.run("go"))[-1].stop == "loop" and len(reasons) == 3


def test_a_tool_can_advise_fail_and_show(api, work):
    @safe
    def mine(how: str, workspace: Workspace) -> object:
        """Do as told."""
        if how == "raise":
            raise ToolError("My advice.")
        return {"fail": Failure("It failed."), "show": Image("image/png", PNG), "tell": workspace.root.name}[how]

    api.play(calls(*(call("mine", how=how) for how in ("raise", "fail", "tell", "show"))), say("ok"))
    list(Agent(tools=[mine]).run("go"))
    assert api.told()[:3] == ["My advice.", "It failed.", "work"]
    assert [result["is_error"] for result in api.results()] == [True, True, False, False]
    assert api.results()[3]["result"][-1]["mime_type"] == "image/png"

    Path("a.png").write_bytes(PNG)
    assert isinstance(read_file("a.png"), Image) and isinstance(Failure("a"), str)


def test_a_model_of_ones_own():
    class Scripted(Model):
        name = "scripted"

        def __init__(self, *script):
            self.script = list(script)

        def stream(self, system, history, tools):
            assert system and history and "update_plan" in [tool.name for tool in tools]
            step = self.script.pop(0)
            if isinstance(step, Exception):
                raise step
            yield Usage(5, 0, 1)
            return [step]

    planning = {"type": "function_call", "id": "1", "name": "update_plan", "arguments": json.dumps({"items": PLAN})}
    answering = {"type": "model_output", "content": [{"type": "text", "text": "ok"}]}
    events = list(Agent(Scripted(TryAgain("A hiccup."), planning, answering)).run("go"))
    assert isinstance(events[0], Notice) and "A hiccup." in events[0].text and events[0].wait > 0
    assert (events[-1].answer, events[-1].todos, events[-1].stats.input_tokens) == ("ok", PLAN, 10)

    assert issubclass(ContextFull, ModelError) and issubclass(TryAgain, ModelError)
    for fault in (ModelError("No luck."), ContextFull("No room.")):
        notice, result = Agent(Scripted(fault)).run("go")
        assert str(fault) in notice.text and result.stop == "error"


def test_the_variables_for_gemini(api, monkeypatch):
    list(Agent().run("go"))
    monkeypatch.setenv("GOOGLE_API_KEY", "dummy-winning-key")
    monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", "v1alpha")
    list(Agent().run("go"))
    assert [(one.path.split("/")[1], one.headers["x-goog-api-key"]) for one in api.requests] == [
        ("v1beta", "dummy-key-0000"),
        ("v1alpha", "dummy-winning-key"),
    ]


# The command line


def test_help_lists_the_flags():
    def listed(*arguments):
        return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", cli(*arguments).stdout))

    assert listed("--help") >= {*CORE_FLAGS.split(), *EXTRA_FLAGS.split()}
    assert listed("-h", "--no-extras") >= set(CORE_FLAGS.split())
    assert cli("--no-extras", "--sandbox", "go").returncode == 2


def test_the_core_flags_and_every_event(api, either):
    Path("AGENTS.md").write_text("MY RULES")
    work = calls(call("update_plan", items=PLAN), call("write_file", path="f", content="a\n"), shell("exit 3"))
    api.play(error(429, "too_many_requests", "Please retry in 0.01s."), work, say("All ", "done.", thought="Hm."))
    flags = ["-y", "--json", "-m", "gemini-3.5-flash-lite", "--thinking", "xhigh", "--max-steps", 2, "--timeout", 30]

    done = cli(*either, *flags, "my task", piped=b"MY INPUT")

    events = events_of(done)
    assert {event["type"] for event in events} >= EVENT_FIELDS.keys()
    for event in events:
        assert event.keys() >= EVENT_FIELDS.get(event["type"], set())
    assert [event["is_error"] for event in events if event["type"] == "tool_result"] == [False, False, True]

    result = events[-1]
    assert outcome(done) == (0, "done") and (result["answer"], result["todos"]) == ("All done.", PLAN)
    assert result["stats"].keys() >= STATS_FIELDS
    assert [result["stats"][field] for field in ("model_calls", "tool_calls", "output_tokens")] == [2, 3, 60]
    if not either:
        assert (result["changed_files"], result["changed_lines"]) == (["f"], {"f": [1, 0]})
        assert (result["changes_known"], result["failed_commands"]) == (True, ["exit 3"])
        assert result["cost_usd"] > 0

    request = api.requests[0]
    assert request.body["model"] == "gemini-3.5-flash-lite"
    assert request.body["generation_config"]["thinking_level"] == "xhigh"
    assert all(words in request.text for words in ("my task", "MY INPUT", "MY RULES"))
    declared = {tool["name"]: set(tool["parameters"]["properties"]) for tool in request.body["tools"]}
    assert declared["read_file"] >= {"path", "offset", "limit"}
    assert declared["search"] >= {"pattern", "path", "glob"}
    assert declared["write_file"] >= {"path", "content"}
    assert declared["edit_file"] >= {"path", "old", "new", "replace_all"}
    assert declared["run_command"] >= {"command", "timeout"}
    assert declared["update_plan"] >= {"items"}


def test_read_only_beats_yes_and_stdout_holds_only_the_text(api):
    api.play(shell("touch f"), say("ok"))
    done = cli("--read-only", "--yes", "--allow", "touch", "--model", "another", "-", piped=b"the task")
    assert (done.returncode, done.stdout.strip()) == (0, "ok") and not os.listdir()
    assert api.requests[0].body["model"] == "another" and "the task" in api.requests[0].text


@pytest.mark.parametrize(
    ("flags", "reply", "expected"),
    [
        ([], error(404, "not_found", "No such model."), (1, "error")),
        ([], call("read_file", path="f"), (3, "loop")),
        (["--max-steps", 1], call("read_file", path="f"), (3, "max_steps")),
        (["--max-cost", 0.000001], call("read_file", path="f"), (3, "max_cost")),
        (["--check", "false"], say("ok"), (5, "check_failed")),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else "",
)
def test_the_exit_codes_of_a_task_that_is_not_done(api, flags, reply, expected):
    api.play(reply)
    assert outcome(cli("--json", *flags, "go")) == expected


def test_the_exit_codes_without_a_key_a_task_to_undo_or_a_reader(api, monkeypatch):
    assert cli("--undo").returncode == 1

    with start("--json", "go") as process:
        process.stdout.close()
    assert process.returncode == 141

    monkeypatch.delenv("GEMINI_API_KEY")
    done = cli("--json", "go")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (SIGHUP, 129)])
def test_the_exit_codes_after_a_signal(api, number, code):
    api.play(shell("echo $$ > pid; sleep 30"))
    process = start("--json", "--yes", "go")
    written_pid("pid")
    process.send_signal(number)
    last_line = process.communicate(timeout=30)[0].splitlines()[-1]
    assert (process.returncode, json.loads(last_line)["stop"]) == (code, "cancelled")


def test_the_flags_for_allowing_undoing_and_taking_up_a_conversation(api, home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "elsewhere/.local/state"))
    Path("notes.txt").write_text("ATTACHED")
    api.play(shell("touch a"), shell("mkdir b"), shell("rm a"), say("First answer."))
    first = cli("--json", "--allow", "touch", "--allow", "mkdir", "--compact-at", 100_000, "see @notes.txt")
    assert outcome(first) == (4, "needs_approval") and "ATTACHED" in api.requests[0].text

    assert cli("--undo").returncode == 0 and os.listdir() == ["notes.txt"]
    assert cli("--redo").returncode == 0 and sorted(os.listdir()) == ["a", "b", "notes.txt"]

    [file] = saved_conversations(home / "elsewhere")
    api.play(say("A later answer."))
    for flags in (["-c"], ["--continue", "--no-save"], ["--resume", file.stem]):
        assert cli(*flags, f"task with {flags[-1]}").returncode == 0
        assert "First answer." in api.requests[-1].text
    assert "task with -c" in api.requests[-1].text and "task with --no-save" not in api.requests[-1].text

    (home / "trace.jsonl").write_text(first.stdout)
    for source in (file, file.stem, home / "trace.jsonl"):
        assert "First answer." in cli("--replay", source).stdout


def test_the_flags_and_variables_for_another_provider(api, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "dummy-llm-key")
    assert cli("--base-url", f"{api.url}/v1", "-m", "by-flag", "--temperature", 0.5, "go").returncode == 0
    monkeypatch.setenv("LLM_BASE_URL", f"{api.url}/v1")
    monkeypatch.setenv("LLM_MODEL", "by-variable")
    assert cli("go").returncode == 0

    assert [(one.body["model"], one.body.get("temperature")) for one in api.requests] == [
        ("by-flag", 0.5),
        ("by-variable", None),
    ]
    assert {(one.path, one.headers["authorization"]) for one in api.requests} == {
        ("/v1/chat/completions", "Bearer dummy-llm-key")
    }


def test_the_flags_for_mcp(api, home):
    flags = ["--mcp-timeout", 20]
    for name in ("one", "two"):
        server = {"command": sys.executable, "args": [str(ROOT / "tests/support/old_mcp_server.py")]}
        (home / name).write_text(json.dumps({"mcpServers": {name: server}}))
        flags += ["--mcp-config", home / name]
    assert cli(*flags, "go").returncode == 0
    assert {tool["name"].split("__")[0] for tool in api.requests[0].body["tools"]} >= {"one", "two"}


def test_the_slash_commands(api, terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    screen = terminal(rows=60)
    screen.enter("/help")
    for command in COMMANDS.split():
        screen.see(command)
    screen.enter("/tools").see("update_plan")
    screen.enter("/mcp").see("mcp.json")

    api.play(call("write_file", path="f", content="written line\n"), say("Wrote it."))
    screen.enter("the first task").answer("y").see("Wrote it.")
    shown = screen.at_prompt().text.count("written line")
    screen.enter("/diff").see("written line", times=shown + 1)
    screen.enter("/undo")
    wait_until(lambda: not os.listdir())
    screen.enter("/redo")
    wait_until(Path("f").exists)

    screen.enter("/model another-model").enter("/model").enter("/thinking high").enter("/thinking show")
    api.play(say("Thought about it.", thought="A shown thought."))
    screen.enter("think").see("Thought about it.").see("A shown thought.")
    request = api.requests[-1]
    assert (request.body["model"], request.body["generation_config"]["thinking_level"]) == ("another-model", "high")
    assert "the first task" in request.text

    screen.enter("/thinking default").enter("/thinking hide").enter("/thinking")
    api.play(say("Long. " + " ".join(map(str, range(300))) + " Finis.", thought="A hidden thought."))
    screen.enter("think again").see("Finis.")
    assert "thinking_level" not in api.requests[-1].text and "A hidden thought." not in screen.text

    for number in range(3):
        send_task(screen, api, f"filler {number}")
    api.play(say("MY SUMMARY"))
    sent = len(api.requests)
    screen.enter("/compact")
    wait_until(lambda: len(api.requests) > sent)
    assert "MY SUMMARY" in send_task(screen, api, "after the summary").text

    [file] = saved_conversations(Path.home())
    assert "MY SUMMARY" not in send_task(screen.enter("/clear"), api, "afresh").text
    assert "MY SUMMARY" in send_task(screen.enter(f"/resume {file.stem}"), api, "back again").text

    assert screen.enter("/exit").exit_code() == 0
    assert not re.search(rb"\x1b\[(\d+;)*(3[1-8]|9[1-7])[;m]", screen.raw)


def test_what_can_be_typed_in_the_repl(api, terminal, home, monkeypatch):
    (home / "editor").write_text('#!/bin/sh\nprintf "%s, edited" "$(cat "$1")" > "$1"\n')
    (home / "editor").chmod(0o755)
    monkeypatch.setenv("VISUAL", str(home / "editor"))
    Path("my notes.txt").write_text("SPACED")
    Path("unique.txt").write_text("COMPLETED")
    screen = terminal()

    screen.enter("!echo $((6 * 7))th").see("42th")
    screen.at_prompt().keys("@uniq").see("unique.txt").keys("\t").see("@unique.txt")
    request = send_task(screen, api, ' and @"my notes.txt"')
    assert all(words in request.text for words in ("42th", "SPACED", "COMPLETED"))

    for number, chord in enumerate(["\x07", "\x18\x05"]):
        screen.at_prompt().keys(f"draft {number}{chord}").see(f"draft {number}, edited")
        assert f"draft {number}, edited" in send_task(screen, api, "").text
    assert r"one\ntwo" in send_task(screen, api, "one\x1b\rtwo").text

    api.play(shell("echo $$ > pid; sleep 30"))
    screen.enter("a slow task").answer("y")
    pid = written_pid("pid")
    screen.keys("\x03")
    wait_until(lambda: not is_alive(pid))
    assert "a slow task" in send_task(screen, api, "go on").text

    assert screen.at_prompt().keys("\x04").exit_code() == 0


# Stored settings


def test_the_settings_of_the_release_open(api, home, monkeypatch):
    shutil.copytree(STORED / "settings-0.1", home / "elsewhere/gemloop")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "elsewhere"))
    monkeypatch.setenv("SAMPLE_PYTHON", sys.executable)
    monkeypatch.setenv("SAMPLE_FOLDER", str(ROOT / "tests/support"))
    monkeypatch.delenv("GEMINI_API_KEY")
    api.play(calls(shell("touch allowed"), input_tokens=1000), say("ok", input_tokens=1000))

    done = cli("go")

    request = api.requests[0]
    assert outcome(done) == (0, "done") and sorted(os.listdir()) == ["allowed", "checked.txt"]
    assert request.body["model"] == "gemini-3.5-flash-lite"
    assert request.body["generation_config"]["thinking_level"] == "low"
    assert request.headers["x-goog-api-key"] == "dummy-stored-key"
    assert events_of(done)[-1]["cost_usd"] == pytest.approx(2.6)
    assert "local__count" in request.text and "tickets" not in done.stdout + done.stderr


def test_what_was_typed_in_the_release_is_recalled(api, home, terminal):
    (home / ".local/state/gemloop").mkdir(parents=True)
    shutil.copy(STORED / "settings-0.1/recall.jsonl", home / ".local/state/gemloop")
    screen = terminal().at_prompt()
    screen.keys("\x1b[A").see("rename the café module").keys("\x1b[A").see("explain this project")


# The seam


@pytest.fixture
def own_copy(home):
    """Make a copy of the project with a line added to agent_extras/__init__.py, and give the command that runs it."""

    def make(line, **extras):
        package = shutil.copytree(ROOT / "agent_extras", home / "copy/agent_extras")
        for name in ("agent.py", "tools.py"):
            shutil.copy(ROOT / name, home / "copy")
        for name, source in extras.items():
            (package / f"{name}.py").write_text(source)
        with open(package / "__init__.py", "a") as file:
            print(line, file=file)
        return [sys.executable, str(home / "copy/agent.py")]

    return make


@pytest.fixture
def with_extra(own_copy):
    return own_copy('EXTRAS.append("mine")', mine=(STORED / "extra-0.1.py").read_text())


def seen_by_extra(what):
    notes = map(json.loads, (Path.home() / "seen.jsonl").read_text().splitlines())
    return [value for name, value in notes if name == what]


def test_an_extra_in_a_one_shot(api, with_extra):
    allowed = calls(call("greet"), call("read_file", path="."), shell("echo $LAUNCHED_BY > launched"))
    api.play(allowed, shell("touch forbidden"), say("A plain answer."), say("A second answer."))

    done = cli("--json", "--yes", "--max-steps", 9, "twice", program=with_extra)

    events, first = events_of(done), api.requests[0]
    assert done.returncode == 0 and "Mine starts." in done.stderr
    assert [event for event in events if event["type"] == "result"] == [events[-1]]
    assert (events[-1]["answer"], events[-1]["mine"]) == ("A second answer.", "added")
    assert events[-1]["changed_files"] == ["launched"] and Path("launched").read_text() == "mine\n"
    assert "A CHANGED answer." in [event["text"] for event in events if event["type"] == "text"]

    assert all(words in first.text for words in ("MY INSTRUCTION", "MY POSTSCRIPT", "MY MEMORY"))
    assert "search" not in [tool["name"] for tool in first.body["tools"]]
    assert api.told()[0] == "Greetings." and "My extra forbids that." in api.told()[3]
    assert "MY SECOND THOUGHT" in api.requests[-1].text

    assert seen_by_extra("args") == [{"yes": True, "read_only": False, "json": True, "max_steps": 9, "sandbox": False}]
    assert seen_by_extra("task") == ["twice"]
    assert seen_by_extra("reply") == ["function_call", "function_call", "model_output", "model_output"]
    assert seen_by_extra("execute") == [["greet", "tool"], ["read_file", None], ["run_command", "command"]]
    assert seen_by_extra("render") == [event["type"] for event in events]
    assert seen_by_extra("exit") == [True]


def test_an_extra_can_stop_a_task_and_needs_no_key_to_refuse_or_take_over(api, with_extra, monkeypatch):
    api.play(shell("touch f"))
    stopped = cli("--mine", "stop", "--json", "--yes", "go", program=with_extra)
    assert events_of(stopped)[-1]["type"] == "result" and len(api.requests) == 1 and not os.listdir()

    monkeypatch.delenv("GEMINI_API_KEY")
    refused = cli("--mine", "refuse", "go", program=with_extra)
    assert refused.returncode == 2 and "My extra says no." in refused.stderr
    assert cli("--mine", "instead", program=with_extra).returncode == 42

    replaced = cli("--mine", "parrot", "go", program=with_extra)
    assert (replaced.returncode, replaced.stdout.strip()) == (0, "Squawk.")


def test_an_extra_in_the_repl(api, terminal, with_extra):
    screen = terminal("--yes", program=with_extra, rows=60).see("Mine starts.")
    screen.enter("/help").see("a command of my own")
    screen.enter("/mine some words").see("Mine got <some words>")
    screen.enter("%a line").see("Mine took <%a line>")

    api.play(shell("touch delicate"), shell("touch forbidden"), say("A plain answer."))
    screen.at_prompt().keys("\x14").see("typed by my key").enter("").answer("y").see("A CHANGED answer.")
    assert screen.enter("/exit").exit_code() == 0

    assert os.listdir() == ["delicate"] and "MY POSTSCRIPT" in api.requests[0].text
    assert seen_by_extra("task") == ["typed by my key"]
    assert seen_by_extra("execute") == [["run_command", "command"]]
    assert seen_by_extra("render")[-1] == "result" and seen_by_extra("exit") == [True]


def test_an_extra_is_dropped_by_taking_its_name_out(api, home, own_copy):
    program = own_copy('EXTRAS.remove("conversations"); EXTRAS.remove("check")')
    api.play(call("write_file", path="f", content="x"), say("ok"))
    assert events_of(cli("--json", "--yes", "go", program=program))[-1]["changed_files"] == ["f"]
    assert not saved_conversations(home)
    assert cli("--check", "true", "go", program=program).returncode == 2


def test_every_extra_can_be_dropped(api, home, own_copy):
    program = own_copy(f"for name in {EXTRAS.split()}: EXTRAS.remove(name)")
    write_setting("config.toml", 'model = "from-the-file"')
    api.play(call("write_file", path="f", content="x"), say("ok"))
    done = cli("--json", "--yes", "go", program=program)
    assert outcome(done) == (0, "done") and os.listdir() == ["f"]
    assert not RECEIPT_FIELDS & events_of(done)[-1].keys()
    assert api.requests[0].body["model"] == "gemini-4-hydrogen" and not saved_conversations(home)


# The recipes, word for word


def recipes(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (STORED / "recipes-0.1.md").read_text())


@pytest.fixture
def on_the_path(home, monkeypatch):
    (home / "bin").mkdir()
    (home / "bin/gemloop").write_text(f'#!/bin/sh\nexec "{GEMLOOP[0]}" "{GEMLOOP[1]}" "$@"\n')
    (home / "bin/gemloop").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")


def test_the_recipes_for_a_tool_and_an_approver(api, capsys):
    tool, approver, _ = recipes("python")
    api.play(call("weekday", date="2027-01-01"), say("A Friday."))
    exec(tool, {"__name__": "recipe"})
    assert capsys.readouterr().out == "A Friday.\n" and api.told() == ["Friday"]

    api.play(*(call("write_file", path=name, content="x") for name in ("NOTES.md", "a.py")), say("ok"))
    exec(approver, {"__name__": "recipe"})
    assert "only edit Markdown" in capsys.readouterr().out and os.listdir() == ["NOTES.md"]


def test_the_recipe_for_an_extra(api, own_copy):
    program = own_copy('EXTRAS.append("tally")', tally=recipes("python")[2])
    api.play(calls(shell("ls"), shell("pwd")), say("ok"))
    assert events_of(cli("--tally", "--json", "go", program=program))[-1]["tally"] == {"run_command": 2}


@pytest.mark.parametrize(("needed", "language", "interpreter"), [("jq", "sh", "bash"), ("nu", "nu", "nu")])
def test_the_recipes_for_filtering(api, on_the_path, needed, language, interpreter):
    needs(needed)
    api.play(shell("ls"), say("ok"))
    done = cli("-c", recipes(language)[0], program=[interpreter])
    assert (done.returncode, done.stdout) == (0, "run_command\n")


def test_the_recipe_for_ci(api, on_the_path):
    needs("bwrap", "git")
    Path("test_a.py").write_text("import unittest\nclass T(unittest.TestCase):\n    def test(self): assert False\n")
    api.play(say("Fixed!"), call("edit_file", path="test_a.py", old="False", new="True"), say("Now fixed."))
    assert cli("-c", recipes("sh")[1], program=["bash"]).returncode == 0

    result = json.loads(Path("trace.jsonl").read_text().splitlines()[-1])
    assert "test_a.py" in result["changed_files"] and result["cost_usd"] > 0
    assert "Now fixed." in cli("--replay", "trace.jsonl").stdout
