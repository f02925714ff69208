import os
from pathlib import Path

import pytest
from support.drive import cli, write_setting
from support.standin import call, error, say

from agent_extras import Session
from agent_extras.doctor.live import check_live
from agent_extras.models.gemini.models import DirectGemini

READ = call("read_file", path="note.txt")


def statuses(findings):
    return {finding.subject: finding.status for finding in findings}


def test_the_report_names_the_keys_file_sends_nothing_and_leaves_nothing(api, monkeypatch, home):
    monkeypatch.delenv("GEMINI_API_KEY")
    write_setting("keys.env", "GEMINI_API_KEY=my-own-key")
    write_setting("config.toml", "yes = true")
    Path("CLAUDE.md").write_text("Use yarn.")
    Path(".gitignore").write_text("*")

    done = cli("--doctor")
    assert done.returncode == 0, done.stdout
    assert "GEMINI_API_KEY from ~/.config/gemloop/keys.env" in done.stdout.replace(os.sep, "/")
    assert "CLAUDE.md" in done.stdout
    assert "my-own-key" not in done.stdout + done.stderr
    assert api.requests == []
    assert sorted(os.listdir()) == [".gitignore", "CLAUDE.md"]
    assert [file for file in (home / ".local").rglob("*") if file.is_file()] == []


def test_each_fault_gets_its_line_and_the_rest_still_runs():
    write_setting("config.toml", "modle = 1")
    write_setting("mcp.json", '{"s": {"command": "no-such-program"}}')
    write_setting("extras/broken.py", "1 / 0")
    done = cli("--doctor")
    assert done.returncode == 1
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert failed == ["servers", "extras", "config.toml", "model"]


def test_a_mistyped_address_is_shown_without_its_secrets():
    report = cli("--doctor", "--base-url", "me:hunter2@localhost/v1?key=hunter2", "-m", "qwen").stdout
    assert "localhost/v1" in report
    assert "hunter2" not in report


def test_a_short_key_that_the_server_quotes_is_removed(api, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "sk-1234")
    api.play(error(401, "invalid_api_key", "Unknown key: sk-1234"))
    assert "Unknown key: [key removed]" in cli("--doctor", "--yes", "--base-url", f"{api.url}/v1", "-m", "qwen").stdout


def test_an_undo_that_cannot_store_anything_fails(home, monkeypatch):
    (home / "state").write_text("a file")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    assert statuses(Session().doctor())["undo"] == "FAIL"


def test_after_a_yes_four_requests_try_the_model(api):
    api.play(READ, say("Fine."))
    assert cli("--doctor", "--yes", "--direct").returncode == 0
    _, steering, image, _ = api.requests
    assert [step["type"] for step in steering.body["input"][-2:]] == ["function_result", "user_input"]
    assert "image/png" in image.text
    assert ["max_output_tokens" in request.text for request in api.requests] == [False, False, False, True]


def test_a_refusal_fails_only_its_own_line_and_is_not_repeated(api):
    api.play(READ, say("Fine."), error(503, "service_unavailable", "Busy."), say("Hello."))
    found = statuses(check_live(DirectGemini()))
    assert [subject for subject, status in found.items() if status != "ok"] == ["an image"]
    assert len(api.requests) == 4


@pytest.mark.parametrize(("reply", "sent"), [(error(400, "invalid_request", "API key not valid."), 1), (say("No."), 3)])
def test_nothing_is_sent_that_depends_on_a_failed_call(api, reply, sent):
    api.play(reply)
    assert statuses(check_live(DirectGemini()))["a call"] == "FAIL"
    assert len(api.requests) == sent
