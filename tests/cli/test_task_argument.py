"""A skill and /plan mean the same in a one-shot as at the prompt."""

from pathlib import Path

from support.drive import cli
from support.standin import call, say


def write_skill():
    file = Path(".agents/skills/release/SKILL.md")
    file.parent.mkdir(parents=True)
    file.write_text("---\nname: release\ndescription: Cut one.\n---\nTag version $ARGUMENTS now.")


def test_a_skill_is_used_and_piped_input_follows_it(api):
    write_skill()
    api.play(say("ok"))
    assert cli("/release\n2.1", piped=b"THE LOG").returncode == 0
    assert "Tag version 2.1 now." in api.requests[0].text and "THE LOG" in api.requests[0].text


def test_piped_input_names_no_skill(api):
    write_skill()
    api.play(say("ok"))
    assert cli(piped=b"/release 2.1").returncode == 0
    assert "Tag version" not in api.requests[0].text


def test_a_plan_changes_nothing_even_with_yes(api):
    api.play(call("write_file", path="a", content="a"), say("The plan."))
    assert cli("-y", "/plan", "add a").returncode == 0
    assert not Path("a").exists() and "only planning" in api.told()[0]
