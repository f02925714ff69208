import pytest

from agent import UsageError
from agent_extras.skills import describe_skills, find_skills
from tools import Workspace


def write_skill(base, front_matter, body="Do it."):
    file = base / ".agents/skills/ship-it/SKILL.md"
    file.parent.mkdir(parents=True)
    file.write_text(f"---\n{front_matter}\n---\n{body}")
    return file


def found(work, own=True):
    return find_skills(Workspace(work), pytest.fail, own)


@pytest.mark.parametrize(
    ("front_matter", "description"),
    [
        (r'description: "Say \"ship\" to start"', 'Say "ship" to start'),
        ("description: 'It''s time' # a comment", "It's time"),
        ("description: |\n  One.\n  ---\n  Two.\nmetadata:\n  name: other", "One. --- Two."),
        ("description: Use when: asked\n  to ship", "Use when: asked to ship"),
        ('description: "Ship" it', '"Ship" it'),
        ('argument-hint: [a] [b]\ndescription: "A \\"b\\""', 'A "b"'),
        ("description: no", "no"),
    ],
)
def test_a_description_is_read_as_yaml_or_else_as_it_stands(work, front_matter, description):
    write_skill(work, front_matter)
    assert found(work)["ship-it"].description == description


@pytest.mark.parametrize("description", ["Plain", "With: a colon"])
def test_a_skill_can_be_kept_from_the_model(work, description):
    write_skill(work, f"description: {description}\ndisable-model-invocation: true # people only")
    assert list(found(work)) == ["ship-it"] and describe_skills(found(work)) == ""


def test_the_home_folder_counts_only_if_wanted(work, home):
    write_skill(home, "description: Mine")
    assert "Mine" in describe_skills(found(work)) and found(work, own=False) == {}


def test_a_call_sends_the_present_instructions_and_the_words(work, home):
    file = write_skill(work, "description: Ship")
    skill = found(work)["ship-it"]
    assert str(file.parent) in skill.prompt("").text and skill.prompt("v2").text.endswith("Do it.\n</skill>\n\nv2")

    file.write_text("---\ndescription: Ship\n---\nTag $ARGUMENTS.")
    assert skill.prompt(r"v\2").text.endswith("<skill>\nTag v\\2.\n</skill>")

    (home / "private").write_text("secret")
    file.unlink()
    file.symlink_to(home / "private")
    with pytest.raises(UsageError, match="link"):
        skill.prompt("")
