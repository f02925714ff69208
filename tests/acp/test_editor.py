import base64
import json
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from acp import RequestError, schema
from support.drive import (
    PNG,
    ROOT,
    cli,
    is_alive,
    make_repository,
    needs,
    sh,
    start,
    wait_until,
    write_setting,
    written_pid,
)
from support.editor import Editor
from support.standin import call, calls, error, say, shell

from agent_extras.acp import saved, wire

CREATE = call("write_file", path="a.txt", content="one\n")
SLEEP = shell("echo $$ > pid; exec sleep 60")


@pytest.fixture
def open_editor(api):
    opened = []

    def open_one(flags=None, **options):
        opened.append(Editor(flags, **options))
        return opened[-1]

    yield open_one
    for one in opened:
        one.close()


@pytest.fixture
def editor(open_editor):
    one = open_editor(settings=True)
    one.new()
    return one


def failure_of(function, *arguments, **options):
    with pytest.raises(RequestError) as caught:
        function(*arguments, **options)
    return caught.value


def link(uri):
    return schema.ResourceContentBlock(name="a name", uri=uri)


def image(data):
    return schema.ImageContentBlock(data=base64.b64encode(data).decode(), mime_type="image/png")


def last_told(api):
    return json.dumps([step for step in api.requests[-1].body["input"] if step["type"] == "user_input"])


# What the editor shows


def test_a_task_with_thoughts_a_plan_a_diff_and_a_receipt(api, editor, work):
    Path("a.py").write_bytes(b"one\r\ntwo\r\n")
    plan = [{"text": "Look", "status": "done"}, {"text": "Fix", "status": "in_progress"}]
    api.play(
        calls(call("update_plan", items=plan), call("read_file", path="a.py", offset=2), thought="Hmm."),
        call("edit_file", path="a.py", old="two", new="2"),
        say("It is ", "fixed.", input_tokens=5000),
    )
    editor.answers = ["yes"]
    response = editor.send("Fix it").result(60)

    assert response.stop_reason == "end_turn" and response.field_meta["gemloop"]["changed_files"] == ["a.py"]
    assert editor.text("agent_thought_chunk") == "Hmm."
    assert [one["content"]["text"] for one in editor.updates("agent_message_chunk")][:2] == ["It is ", "fixed."]
    assert "edited a.py +1 -1" in editor.text()
    assert [entry["status"] for entry in editor.updates("plan")[-1]["entries"]] == ["completed", "in_progress"]
    usage = editor.updates("usage_update")[-1]
    assert usage["used"] == 5000 and usage["cost"]["amount"] == pytest.approx(
        response.field_meta["gemloop"]["cost_usd"]
    )

    _, read, edit = editor.calls()
    place = [{"path": str(work / "a.py"), "line": 2}]
    assert (read["kind"], read["status"], read["locations"]) == ("read", "completed", place)
    assert (edit["kind"], edit["status"], edit["locations"]) == ("edit", "completed", place)
    diff = {"type": "diff", "path": str(work / "a.py"), "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    assert edit["content"] == [diff]

    [(asked, _)] = editor.questions
    assert asked.tool_call_id == edit["toolCallId"] and asked.content[0].new_text == "one\n2\n"


def test_a_large_file_is_sent_as_its_changed_lines(api, editor):
    Path("big").write_text("line\n" * 300_000 + "end\n")
    api.play(call("edit_file", path="big", old="end", new="END"), say("Done."))
    editor.answers = ["yes"]
    editor.prompt("go")
    shown = editor.calls()[0]["content"][0]["content"]["text"]
    assert shown.startswith("```diff") and "+END" in shown and len(shown) < 500


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_reaches_the_editor_as_valid_text(api, editor):
    api.play(shell(r"touch $'caf\xe9'"), say("Done."))
    editor.answers = ["yes"]
    assert editor.prompt("go") == editor.prompt("/diff") == editor.prompt("/undo") == "end_turn"
    assert "caf" in editor.text() and json.dumps(editor.messages, ensure_ascii=False).encode()


def test_wrong_arguments_are_a_failed_call(api, editor):
    wrong = [call("read_file", path=5, offset="x"), call("read_file", path="a\0b", offset=-1), call("nothing")]
    api.play(calls(*wrong), say("Sorry."))
    assert editor.prompt("go") == "end_turn"
    assert [one["status"] for one in editor.calls()] == ["failed"] * 3


def test_a_failure_of_the_api_is_an_error_and_the_conversation_goes_on(api, editor):
    api.play(error(400, "invalid_request", "No such luck."), say("Back."))
    assert "No such luck." in str(failure_of(editor.prompt, "go"))
    assert editor.prompt("again") == "end_turn" and "Back." in editor.text()


def test_a_missing_key_says_what_to_do(open_editor, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    editor = open_editor(settings=True)
    problem = failure_of(editor.new)
    assert problem.code == -32000 and "No API key" in str(problem) and "GEMINI_API_KEY" in str(problem)

    write_setting("keys.env", "GEMINI_API_KEY=dummy-key-0000")
    editor.new()
    assert editor.prompt("go") == "end_turn"


# Questions


@pytest.mark.parametrize("answer", ["no", "remember", "something else", RequestError.method_not_found("x")], ids=str)
def test_nothing_changes_without_a_yes(api, editor, answer):
    api.play(CREATE, say("Oh."))
    editor.answers = [answer]
    assert editor.prompt("go") == "end_turn"
    assert not Path("a.txt").exists() and editor.calls()[0]["status"] == "failed"
    assert "oldText" not in editor.questions[0][0].content[0].model_dump(by_alias=True, exclude_none=True)


def test_always_lasts_for_one_conversation_and_remember_for_good(api, editor):
    Path("t.py").touch()
    command = shell("python3 t.py")
    api.play(CREATE, call("write_file", path="b.txt", content="b"), command, say("Done."), command, CREATE, say("Oh."))
    editor.answers = ["always", "remember"]
    editor.prompt("go")
    assert Path("b.txt").exists() and len(editor.questions) == 2
    options = editor.questions[1][1]
    assert [one.kind for one in options.values()] == ["allow_once", "allow_always", "allow_always", "reject_once"]
    assert "python3 t.py" in options["remember"].name

    Path("a.txt").unlink()
    editor.new()
    editor.prompt("go")
    assert [one["status"] for one in editor.calls()] == ["completed", "failed"] and len(editor.questions) == 3


def test_a_command_cannot_hide_any_part_of_itself(api, editor):
    api.play(shell("touch a\x1b[2K\n```\n\u202eb"), say("Oh."))
    editor.prompt("go")
    assert editor.questions[0][0].content[0].content.text == "````text\ntouch a\\x1b[2K\n```\n\\u202eb\n````"


def test_the_step_limit_is_a_question(api, open_editor):
    api.play(lambda request: shell(f"echo {request.size}"))
    editor = open_editor(max_steps=2)
    editor.new()
    editor.answers = ["yes", "no"]
    assert editor.prompt("go") == "max_turn_requests" and len(api.requests) == 4
    assert "Go on?" in editor.questions[0][0].title and "step limit" in editor.text()


def test_a_workspaces_servers_need_a_yes_even_with_yes(api, open_editor):
    Path(".mcp.json").write_text('{"mcpServers": {"x": {"command": "touch", "args": ["started"]}}}')
    editor = open_editor(yes=True)
    editor.new()
    assert editor.prompt("go") == "end_turn" and not Path("started").exists()
    [(asked, _)] = editor.questions
    assert ".mcp.json" in asked.title and '"touch"' in asked.content[0].content.text
    assert "not started" in editor.text()


def test_in_the_sandbox_only_leaving_it_is_a_question(api, open_editor):
    needs("bwrap")
    editor = open_editor(sandbox=True, yes=True)
    editor.new()
    api.play(shell("touch inside"), call("run_outside_sandbox", command="touch outside"), say("Oh."))
    editor.prompt("go")
    assert Path("inside").exists() and not Path("outside").exists()
    assert [asked.title for asked, _ in editor.questions] == ["Run OUTSIDE the sandbox: touch outside"]


def test_modes(api, editor):
    editor.request("set_session_mode", session_id=editor.id, mode_id="edits")
    api.play(CREATE, say("Done."))
    editor.prompt("go")
    assert Path("a.txt").exists() and not editor.questions
    assert editor.calls()[0]["content"][0]["newText"] == "one\n"
    assert failure_of(editor.request, "set_session_mode", session_id=editor.id, mode_id="wild").code == -32602

    api.play(shell("touch early"), say("1. Touch b."), shell("touch b"), say("Done."))
    editor.answers = ["yes", "yes"]
    editor.prompt("/plan make b")
    assert Path("b").exists() and not Path("early").exists()
    assert editor.questions[0][0].title == "Carry out this plan?"
    assert [one["currentModeId"] for one in editor.updates("current_mode_update")] == ["plan", "ask"]


# Cancelling, and several conversations


def test_cancelling_ends_a_command_while_another_conversation_works(api, open_editor):
    Path("other").mkdir()
    editor = open_editor(yes=True)
    first = editor.new()
    api.play(SLEEP, CREATE, say("Done."))
    running, waiting = editor.send("sleep"), editor.send("then this")
    pid = written_pid("pid")

    editor.new("other")
    assert editor.prompt("make a") == "end_turn" and Path("other/a.txt").exists() and not running.done()

    editor.id = first
    editor.cancel()
    assert [running.result(60).stop_reason, waiting.result(60).stop_reason] == ["cancelled"] * 2
    assert not is_alive(pid) and [one["status"] for one in editor.calls()] == ["failed"]
    assert ["result" in message for message in editor.messages[-2:]] == [True, True]
    assert editor.prompt("again") == "end_turn" and "then this" not in last_told(api)


@pytest.mark.parametrize("answer", [None, "cancelled"])
def test_cancelling_at_a_question(api, editor, answer):
    api.play(CREATE, say("Done."))
    editor.answers = [answer]
    turn = editor.send("go")
    wait_until(lambda: editor.questions)
    if answer is None:
        editor.cancel()
    assert turn.result(60).stop_reason == "cancelled" and not Path("a.txt").exists()
    assert editor.prompt("again") == "end_turn"


def test_a_cancel_that_follows_its_message_at_once_is_not_lost(api, editor):
    api.play(say("slow", cut_after=2, stall=100))
    turn = editor.send("go")
    editor.cancel()
    assert turn.result(60).stop_reason == "cancelled"


@pytest.mark.parametrize("how", ["hang up", "close"])
def test_leaving_ends_what_runs(api, open_editor, how):
    editor = open_editor(yes=True)
    editor.new()
    api.play(SLEEP)
    editor.send("go")
    pid = written_pid("pid")
    editor.close() if how == "hang up" else editor.request("close_session", session_id=editor.id)
    assert not is_alive(pid)


# Saved conversations


def test_a_conversation_is_listed_loaded_and_undone_by_a_later_program(api, editor, open_editor, work):
    api.play(call("update_plan", items=[{"text": "Make", "status": "done"}]), CREATE, say("Made."))
    editor.answers = ["yes"]
    editor.prompt("Make a.txt")
    editor.close()

    later = open_editor()
    for cwd in (str(work), None):
        [listed] = later.request("list_sessions", cwd=cwd).sessions
        assert (listed.session_id, listed.title, listed.cwd) == (editor.id, "Make a.txt", str(work))
    assert later.request("list_sessions", cwd=str(work.parent)).sessions == []

    later.load(editor.id)
    assert later.text("user_message_chunk") == "Make a.txt" and later.text() == editor.text()
    assert [one["status"] for one in later.calls()] == ["completed"] * 2
    assert later.updates("plan") == editor.updates("plan")

    later.prompt("/undo")
    assert not Path("a.txt").exists()
    later.prompt("And now?")
    later.load(editor.id, "resume_session")
    later.prompt("And then?")
    assert all(words in last_told(api) for words in ("Make a.txt", "And now?", "And then?"))
    assert len(later.request("list_sessions").sessions) == 1 and later.text("user_message_chunk") == "Make a.txt"

    for wrong in ("", "1", editor.id[-6:], "../x"):
        assert failure_of(later.load, wrong).code == -32002


def test_a_conversation_that_is_open_elsewhere_goes_on_as_a_copy(editor, open_editor, monkeypatch):
    editor.prompt("one")
    other = open_editor()
    other.load(editor.id)
    other.prompt("two")

    monkeypatch.setattr(saved, "PAGE", 1)
    first = other.request("list_sessions")
    second = other.request("list_sessions", cursor=first.next_cursor)
    assert first.sessions[0].session_id in other.text()
    assert (second.sessions[0].session_id, second.next_cursor) == (editor.id, None)


# What a message may hold


def test_commands_and_skills(api, open_editor):
    skill = Path(".agents/skills/tidy-up/SKILL.md")
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy-up\ndescription: Tidies.\n---\nSweep the floor.\n")
    editor = open_editor(yes=True)
    editor.new()
    editor.see("available_commands_update")
    assert "result" in editor.messages[1], "the editor must learn the ID first"
    [update] = editor.updates("available_commands_update")
    names = {command["name"] for command in update["availableCommands"]}
    assert {"undo", "redo", "diff", "rewind", "tidy-up"} <= names and "clear" not in names

    api.play(CREATE, say("Done."))
    editor.prompt("/tidy-up the hall")
    assert "the hall" in last_told(api) and "Sweep the floor" in last_told(api)

    for line in ("/diff", "/help", "/udno", "/clear", "/rewind x"):
        assert editor.prompt(line) == "end_turn"
    assert all(words in editor.text() for words in ("+one", "/redo", "no /udno", "new conversation", "/rewind takes"))
    assert len(api.requests) == 2

    editor.prompt("/usr/bin is full")
    editor.prompt("/undo a.txt\nis what I typed. What does it do?")
    assert len(api.requests) == 4 and Path("a.txt").exists()


def test_an_undo_across_a_commit_is_a_question(api, editor):
    make_repository()
    api.play(CREATE, say("Done."))
    editor.answers = ["yes", "no", "yes"]
    editor.prompt("go")
    sh("git add a.txt; git -c user.name=t -c user.email=t@example.com commit -qm two")

    editor.prompt("/undo")
    assert Path("a.txt").exists() and editor.questions[1][0].title == "Go on?"
    editor.prompt("/undo")
    assert not Path("a.txt").exists()


def test_the_users_extras_work_in_an_editor(api, open_editor):
    extra = """
        from agent_extras._seam import wrap

        def attach(app):
            app.commands["/hello"] = ("greet", lambda words: app.terminal.say(f"Hello {words}"))
            wrap(app.agent, "approve")(lambda inner, request: "Not today.")

            @wrap(app, "run")
            def run(inner, task):
                yield from inner(task)
                app.agent.result.extra["mine"] = 7
    """
    write_setting("extras/mine.py", textwrap.dedent(extra))
    write_setting("extras/screen.py", "def attach(app):\n    app.make_prompt\n")
    editor = open_editor(settings=True, yes=True)
    editor.new()
    editor.prompt("/hello you")
    assert "Hello you" in editor.text() and "screen is left out" in editor.text()

    api.play(CREATE, say("Oh."))
    assert editor.send("go").result(60).field_meta["gemloop"]["mine"] == 7
    assert not Path("a.txt").exists() and "Not today." in api.told()[0]


def test_an_extras_command_gets_the_selection_and_cannot_end_the_program(api, open_editor):
    extra = """
        def attach(app):
            app.commands["/review"] = ("review", lambda words: app.perform("Review this."))
            app.commands["/bye"] = ("leave", lambda words: exit(3))
    """
    write_setting("extras/mine.py", textwrap.dedent(extra))
    editor = open_editor(settings=True)
    editor.new()
    assert "SystemExit" in str(failure_of(editor.prompt, "/bye"))

    editor.prompt("/reveiw a.py")
    assert "There is no /reveiw" in editor.text() and not api.requests

    editor.prompt("/review ", schema.EmbeddedResourceContentBlock(resource={"uri": "file:///a.py", "text": "chosen"}))
    assert "chosen" in last_told(api)


def test_files_selections_and_images(api, editor, work):
    Path("my nötes.txt").write_text("from the disk")
    Path(".env").write_text("PASSWORD=hunter2")
    editor.prompt(
        "Compare ",
        link((work / "my nötes.txt").as_uri()),
        " with",
        schema.EmbeddedResourceContentBlock(resource={"uri": f"{work.as_uri()}/b.py#L1:2", "text": "not yet saved"}),
        link((work / ".env").as_uri()),
        link("https://example.com/x"),
        image(PNG),
    )
    sent = api.requests[0].text
    assert "Compare my nötes.txt with b.py#L1:2 .env https://example.com/x" in sent
    assert "from the disk" in sent and "not yet saved" in sent and base64.b64encode(PNG).decode() in sent
    assert "hunter2" not in sent and "secrets" in editor.questions[0][0].title


@pytest.mark.parametrize(
    "block",
    [
        " ",
        schema.AudioContentBlock(data="", mime_type="audio/wav"),
        schema.ImageContentBlock(data="?a", mime_type="image/png"),
        image(PNG[:40]),
    ],
    ids=["empty", "audio", "not base64", "broken image"],
)
def test_what_cannot_be_sent_is_refused(api, editor, block):
    assert failure_of(editor.prompt, block).code == -32602 and not api.requests


@pytest.mark.slow
def test_the_editors_mcp_servers(api, open_editor):
    variable = schema.EnvVariable(name="FROM_EDITOR", value="$as ${is}")
    script = str(ROOT / "tests/support/mcp_server.py")
    editor = open_editor()
    editor.new(servers=[schema.McpServerStdio(name="its", command=sys.executable, args=[script], env=[variable])])

    def has_tools():
        editor.prompt("/mcp")
        return "count" in editor.text()

    wait_until(has_tools, editor.text)
    api.play(lambda request: call(next(one["name"] for one in request.body["tools"] if "odd" in one["name"])), say("."))
    editor.answers = ["yes"]
    editor.prompt("go")
    [told] = api.told()
    assert "'FROM_EDITOR': '$as ${is}'" in told and "dummy-key" not in told and len(editor.questions) == 1

    editor.close()
    assert not is_alive(int(told.split()[0]))


# The protocol, and the program


def test_a_malformed_message_gets_an_error_and_ends_nothing(editor, monkeypatch):
    cases = {
        b"not json": -32700,
        b"\xff\xfe\xfd": -32700,
        b"[" * 100_000: -32700,
        b"[1]": -32600,
        b"null": -32600,
        b'{"jsonrpc": "2.0"}': -32600,
        b'{"id": "a"}': -32600,
        b'{"id": "b", "method": ["x"]}': -32600,
        b'{"id": "c", "method": "no/such"}': -32601,
        b'{"id": "d", "method": "session/prompt", "params": 5}': -32602,
        b'{"id": "e", "method": "session/new", "params": {"cwd": "relative", "mcpServers": []}}': -32602,
        b'{"id": "f", "method": "session/prompt", "params": {"sessionId": "x", "prompt": []}}': -32002,
        b'{"id": "g", "method": "no/such", "params": ' + b"[" * 600 + b"]" * 600 + b"}": -32601,
        b'"' + b"x" * 500_000 + b'"': -32600,
    }
    monkeypatch.setattr(wire, "LONGEST_MESSAGE", 200_000)
    editor.see("available_commands_update")
    for line, code in cases.items():
        editor.messages.clear()
        editor.write(b"\r\n" + line + b"\n")
        wait_until(lambda: editor.messages)
        assert [message["error"]["code"] for message in editor.messages] == [code], line[:80]
    assert editor.prompt("go") == "end_turn"


@pytest.mark.parametrize("answer", [b'{"id": 0, "error": "broken"}', b'{"id": 0}'])
def test_a_malformed_answer_is_no_yes(api, editor, answer):
    api.play(CREATE, say("Oh."))
    editor.answers = [None]
    turn = editor.send("go")
    wait_until(lambda: editor.questions)
    editor.write(answer + b"\n")
    assert turn.result(60).stop_reason == "end_turn" and not Path("a.txt").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_the_program_applies_its_flags_and_ends_its_commands_at_a_signal(api, open_editor, number):
    Path("project").mkdir()
    editor = open_editor(["--yes", "--model", "chosen"])
    assert editor.greeting.protocol_version == 1 and editor.greeting.agent_capabilities.load_session
    editor.new("project")
    api.play(SLEEP)
    editor.send("go")
    pid = written_pid("project/pid")

    editor.agent.send_signal(number)
    assert editor.agent.wait(60) == 128 + number and not is_alive(pid)
    assert api.requests[0].body["model"] == "chosen"


def test_stdout_holds_nothing_but_the_protocol():
    child = [sys.executable, "-c", "import sys; print('by a child'); sys.stdin.read()"]
    Path("noisy.py").write_text(
        f"import subprocess, sys; sys.path.insert(0, {str(ROOT)!r})\n"
        "import agent\n"
        "from agent_extras.acp.server import EditorServer\n"
        "real = EditorServer.initialize\n"
        "def noisy(self, **given):\n"
        f"    print('by Python'); subprocess.run({child!r})\n"
        "    return real(self, **given)\n"
        "EditorServer.initialize = noisy\n"
        "sys.exit(agent.main())\n"
    )
    process = start("--acp", program=[sys.executable, "noisy.py"], stdin=-1)
    process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 2}}\n')
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["result"]["protocolVersion"] == 1
    rest, noise = process.communicate(timeout=60)
    assert (process.returncode, rest, noise.splitlines()) == (0, b"", [b"by Python", b"by a child"])


def test_without_the_package_it_says_how_to_install_it():
    hidden = f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules['acp'] = None\n"
    Path("bare.py").write_text(hidden + "import agent; sys.exit(agent.main())")
    done = cli("--acp", program=[sys.executable, "bare.py"])
    assert (done.returncode, done.stdout) == (2, "") and "install" in done.stderr
    assert "agent-client-protocol" in done.stderr
