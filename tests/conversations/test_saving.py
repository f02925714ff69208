import json
import shutil
import threading
from pathlib import Path

import pytest
from support.drive import ROOT, cli, events_of, needs, start, wait_until, written_pid
from support.standin import broken_rule, call, calls, say, shell
from support.systems import WINDOWS

from agent_extras.conversations.loading import Saved, mended

PLAN = [{"text": "look", "status": "in_progress"}]


def saved(home):
    return sorted(home.glob(".local/state/gemloop/conversations/*/*.jsonl"), key=lambda file: file.stat().st_mtime_ns)


@pytest.fixture
def first(api, home):
    """The file of a finished conversation."""
    api.play(
        calls(call("update_plan", items=PLAN), shell("echo seen"), pieces=["Looking."]), say("An", "swer"), say("ok")
    )
    assert cli("first task").returncode == 0
    return saved(home)[0]


def test_continue_sends_the_same_history_and_keeps_the_plan(api, first, home):
    before = first.read_bytes()
    assert events_of(cli("-c", "--json", "second"))[-1]["todos"] == PLAN
    earlier, later = (request.body["input"] for request in api.requests[-2:])
    assert later[: len(earlier)] == earlier
    assert "Answer" in api.requests[-1].text
    assert saved(home) == [first] and first.read_bytes().startswith(before)
    assert WINDOWS or not any(path.stat().st_mode & 0o077 for path in (home / ".local/state").rglob("*"))


def test_continue_belongs_to_its_workspace(api, first, home):
    (home / "other").mkdir()
    assert (
        "no saved conversation" in cli("-c", "go", cwd=home / "other").stderr
        and "first task" not in api.requests[-1].text
    )


@pytest.mark.slow
def test_resume_lists_and_chooses(api, first, terminal):
    cli("other task")
    listing = cli("--resume")
    assert listing.returncode == 2 and "first task" in listing.stderr and "other task" in listing.stderr
    assert cli("--resume", "nonsense", "go").returncode == 2
    screen = terminal().enter("/resume").answer("2", "or ID)?").enter("more").see("done ·")
    assert "first task" in api.requests[-1].text and "other task" not in api.requests[-1].text
    screen.enter("/clear").enter("unrelated").see("done ·", 2).enter("/exit").exit_code()
    cli("--resume", first.stem, "go")
    assert "more" in api.requests[-1].text and "unrelated" not in api.requests[-1].text


def test_kill_9_inside_a_tool_loses_no_finished_step(api):
    wait = shell("echo $$ > pid; until [ -e go ]; do sleep 0.1; done")
    api.play(calls(shell("echo finished"), wait, shell("touch never")), say("ok"))
    process = start("-y", "task")
    written_pid("pid")
    process.kill()
    process.wait()
    Path("go").touch()
    assert cli("-c", "carry on").returncode == 0
    finished, running, waiting = api.told()
    assert "finished" in finished and "in part or in full" in running and "Not run" in waiting


def test_kill_9_while_waiting_for_the_model_keeps_the_task(api):
    release = threading.Event()
    api.play(lambda _: release.wait(30) and say("late"), say("ok"))
    process = start("precious task")
    wait_until(lambda: api.requests)
    process.kill()
    release.set()
    assert cli("-c", "again").returncode == 0 and "precious task" in api.requests[-1].text


def test_any_cut_and_any_damaged_record_leave_a_valid_history(api, first, work):
    def load(data):
        (work / "copy").write_bytes(data)
        history = mended(list(Saved(work / "copy", warnings.append).steps.values()))
        following = {"type": "user_input", "content": [{"type": "text", "text": "next"}]}
        assert not broken_rule({"store": False, "input": [*history, following]}, api.signatures)
        return json.dumps(history)

    data, warnings = first.read_bytes(), []
    for end in range(0, len(data), 23):
        load(data[:end])
    lines = data.splitlines(keepends=True)
    for n, line in enumerate(lines):
        warnings.clear()
        history = load(b"".join([*lines[:n], line[:20] + b"\xff\n", *lines[n + 1 :]]))
        assert len(warnings) == 1
        assert all(
            fact in history for fact in ("first task", "Looking.", "0\\nseen", "Answer") if fact.encode() not in line
        )


def test_half_a_record_does_not_spoil_the_next(api, first):
    with first.open("ab") as stream:
        stream.write(b'{"type": "st')
    assert "damaged" in cli("-c", "second").stderr
    cli("-c", "third")
    assert "second" in api.requests[-1].text


def test_a_newer_format_is_refused_and_left_alone(api, first):
    first.write_bytes(newer := first.read_bytes().replace(b'"version": 1', b'"version": 2'))
    done = cli("-c", "go")
    assert done.returncode == 2 and "newer" in done.stderr and first.read_bytes() == newer


def test_a_conversation_of_format_1_opens_whole(api, first):
    shutil.copy(ROOT / "tests/stored/conversation-1.jsonl", first)
    api.signatures.add("c2ln")
    assert events_of(cli("-c", "--json", "go"))[-1]["todos"] == PLAN
    sent = api.requests[-1]
    assert len(sent.body["input"]) == 8 and api.told() == ["port = 1"] and "dropped" not in sent.text


def test_two_terminals_neither_delete_nor_interleave(api, first, home, terminal):
    before = first.read_bytes()
    assert terminal("-c").enter("/exit").exit_code() == 0 and first.read_bytes() == before
    one, two = terminal("-c").at_prompt(), terminal("-c").at_prompt()
    for screen, word in ((one, "apples"), (two, "pears")):
        screen.enter(word).see("done ·")
    kept = [[word in file.read_text() for word in ("first task", "apples", "pears")] for file in saved(home)]
    assert kept == [[True, True, False], [True, False, True]]


def test_no_key_is_stored(api, home, terminal):
    Path(".env").write_text("LLM_API_KEY=another-secret\n")
    api.play(shell("cat .env"), shell("touch f"), say("dummy-k", "ey-0000"))
    terminal("-y").enter("my key is dummy-key-0000").see("done ·").enter("/exit").exit_code()
    stored = "".join(file.read_text() for file in home.rglob("*.json*"))
    assert "my key is" in stored and not any(part in stored for part in ("dummy-k", "another-secret"))


def test_recall_survives_a_restart_and_no_save_keeps_nothing(api, home, terminal):
    terminal("--no-save").enter("private").see("done ·").enter("/exit").exit_code()
    assert not (home / ".local").exists()
    terminal().enter("remember me").see("done ·").at_prompt().keys("\x04").exit_code()
    terminal().at_prompt().keys("\x1b[A").see("> remember me")


def test_a_state_folder_that_cannot_be_written_is_said_once(api, home):
    needs("git")
    (home / ".local").write_text("a file in the way")
    api.play(shell("touch a"), call("write_file", path="b", content=""), say("ok"))
    done = cli("-y", "go")
    assert done.returncode == 0 and done.stderr.count("cannot be saved") == 1 and Path("b").exists()


def test_replay_shows_a_run_and_does_nothing(api, home, monkeypatch):
    api.play(calls(shell("echo x > made"), pieces=["Making."]), say("Made", " it."))
    Path("trace").write_text(cli("-y", "--json", "make").stdout, encoding="utf-16")
    Path("made").unlink()
    monkeypatch.delenv("GEMINI_API_KEY")
    for source in ("trace", saved(home)[0], saved(home)[0].stem):
        done = cli("--replay", source)
        assert (done.returncode, done.stdout) == (0, "Making.\nMade it.\n")
        assert "$ echo x > made" in done.stderr and "created made" in done.stderr
    assert len(saved(home)) == 1 and len(api.requests) == 2 and not Path("made").exists()
    assert cli("--replay", "missing").returncode == cli("--replay", ROOT / "LICENSE").returncode == 2
