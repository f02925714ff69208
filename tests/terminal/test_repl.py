import re
from pathlib import Path

import pytest
from support.standin import call, calls, say, shell


def tasks(request):
    return [step["content"][0]["text"] for step in request.body["input"] if step["type"] == "user_input"]


@pytest.mark.slow
def test_a_second_task_knows_the_first_until_clear(terminal, api, either):
    screen = terminal(*either).enter("桌面上有哪些图片？").see("done ·").enter("整理一下").see("done ·", 2)
    screen.enter("/help").see("/model").enter("/nope").see("no /nope").enter("/clear").enter("/usr/bin is what?")
    assert screen.see("done ·", 3).enter("/exit").exit_code() == 0
    assert [tasks(r) for r in api.requests[1:]] == [["桌面上有哪些图片？", "整理一下"], ["/usr/bin is what?"]]


def test_editing_recall_and_ctrl_c_at_the_prompt(terminal, api, either):
    screen = terminal(*either).at_prompt().keys("junk\x03").see(">", 2).enter("ne\x01o").see("done ·")
    screen.at_prompt().keys("\x1b[A").see("> one", 2).keys(" more\r").see("done ·", 2)
    assert tasks(api.requests[-1]) == ["one", "one more"]


def test_a_paste_is_one_message(terminal, api, either):
    screen = terminal(*either).at_prompt().keys("\x1b[200~one\r\ntwo\r\n/exit\x1b[201~").see("/exit")
    assert not api.requests
    screen.keys("\r").see("done ·")
    assert tasks(api.requests[0]) == ["one\ntwo\n/exit"]


def test_undecodable_typing_does_no_harm(terminal, api, either):
    screen = terminal(*either).at_prompt().keys(b"a\xffb\r").see("done ·")
    assert tasks(api.requests[0]) == ["a\ufffdb"] and screen.enter("/exit").exit_code() == 0


def test_the_spinner_the_plan_and_live_output(terminal, api, either):
    plan = [{"text": "look", "status": "done"}, {"text": "fix", "status": "in_progress"}]
    wait = shell("echo ea''rly; until [ -e go ]; do sleep 0.1; done; seq 1000")
    api.play(calls(call("update_plan", items=plan), wait, thought="**Weighing It**\n\nHm.", delay=0.7), say("ok"))
    screen = terminal(*either, "-y", "go").see("s · Weighing It").see("[x] look\n  [>] fix").see("  early")
    Path("go").touch()
    assert screen.exit_code() == 0 and "  1000" in screen.text and "  500" not in screen.text
    assert "Weighing" not in screen.text and "steps 3 · calls 2" in screen.text  # with the reminder


@pytest.mark.parametrize(("word", "columns"), [("words ", 80), ("汉字很宽", 30)])
@pytest.mark.slow
def test_each_line_stands_once_in_the_scrollback_through_a_resize(terminal, api, either, word, columns):
    text = "".join(f"P{n}: {word * 20}\n\n" for n in range(60))
    api.play(say(*re.findall(r"(?s).{1,37}", text), delay=0.005))
    screen = terminal(*either, "go", rows=10, columns=columns).see("P20:")
    screen.child.setwinsize(10, columns - 6)
    assert screen.exit_code() == 0
    shown = "".join(screen.text.split())
    assert shown.startswith("".join(text.split())) and shown.count("P59:") == 1


def test_no_color_is_obeyed(terminal, api, monkeypatch, either):
    monkeypatch.setenv("NO_COLOR", "1")
    api.play(call("write_file", path="a", content="b\n"), say("# Hi\n`x`\n```python\nimport os\n```\n"))
    screen = terminal(*either).enter("go").answer("y").see("done ·").at_prompt()
    codes = {code for found in re.findall(rb"\x1b\[([\d;]*)m", screen.raw) for code in found.split(b";") if code}
    assert max(map(int, codes), default=0) < 30
