import datetime
from pathlib import Path

import pytest
from support.drive import cli, events_of, needs, result_of, write_setting
from support.standin import call, calls, say, shell

from agent_extras.receipt import list_prices


def test_the_receipt_ignores_what_the_model_claims(api):
    needs("git")
    Path("f").write_text("a\nb\n")
    edit = call("edit_file", path="f", old="a", new="x\ny")
    script = [
        calls(edit, shell("echo 1 > g"), shell("exit 3"), input_tokens=1_000_000),
        say("All fine.", input_tokens=1),
    ]
    api.play(*script)
    shown = cli("-y", "go").stderr
    assert "edited f +2 -1\ncreated g +1 -0\npassed echo 1 > g\nfailed exit 3\n" in shown and "$1.5005" in shown
    api.play(shell("false"), say("I fixed f."))
    result = result_of("-y", "go")
    assert (result["changed_files"], result["failed_commands"]) == ([], ["false"])


def test_cached_tokens_and_thoughts_are_priced(api):
    usage = {
        "total_input_tokens": 3000,
        "total_cached_tokens": 2000,
        "total_output_tokens": 1,
        "total_thought_tokens": 99,
    }
    api.play(say("ok", end={"usage": usage}))
    assert result_of("go")["cost_usd"] == pytest.approx((1000 * 1.5 + 2000 * 0.075 + 100 * 7.5) / 1e6)


def test_a_price_changes_on_its_day():
    assert [list_prices(datetime.date(*day))["gemini-3.8-flash"][0] for day in [(2026, 12, 31), (2027, 1, 1)]] == [
        0.75,
        1.5,
    ]


def test_an_unknown_model_has_no_cost_until_the_user_gives_one(api):
    assert result_of("-m", "new.1", "go")["cost_usd"] is None
    assert cli("-m", "new.1", "--max-cost", 1, "go").returncode == 2
    write_setting("prices.toml", '"new.1" = [0, 0, 1000]')
    assert result_of("-m", "new.1", "--max-cost", 1, "go")["cost_usd"] == 0.03
    write_setting("prices.toml", '"models/new.1" = [0, 0, 1000]')
    assert result_of("-m", "models/new.1", "go")["cost_usd"] == 0.03
    write_setting("prices.toml", '\n"new.1" = 5')
    assert "line 2" in cli("go").stderr


def test_max_cost_stops_the_task(api):
    api.play(lambda request: calls(shell(f"echo {request.size}"), input_tokens=100_000))
    done = cli("--json", "--max-cost", 0.4, "go")
    assert (done.returncode, events_of(done)[-1]["stop"], len(api.requests)) == (3, "max_cost", 3)


def test_a_failed_check_goes_back_to_the_model(api):
    api.play(say("Done!"), shell("touch fixed"), say("Now done."))
    done = cli("-y", "--json", "--check", "echo missing; test -e fixed", "go")
    [result] = [event for event in events_of(done) if event["type"] == "result"]
    assert (done.returncode, result["answer"], result["stats"]["model_calls"]) == (0, "Now done.", 3)
    assert "Exit code 1\\nmissing" in api.requests[1].text and result["changed_files"] == ["fixed"]


def test_a_check_that_keeps_failing_exits_5(api):
    assert cli("--check", "echo >> runs; false", "go").returncode == 5
    assert len(api.requests) == 4 and Path("runs").read_text() == "\n" * 4


def test_a_check_cannot_be_outrun(api):
    assert cli("--check", "", "go").returncode == 2
    assert cli("--check", "false", "--max-steps", 2, "go").returncode == 3
