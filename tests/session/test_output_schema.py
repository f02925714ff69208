import json
from pathlib import Path

import pytest
from support.drive import cli, events_of
from support.standin import StandIn, call, say, shell

from agent import Notice, UsageError
from agent_extras.session.output_schema import OutputSchema
from agent_extras.session.session import Session

DRAFT = "https://json-schema.org/draft/2020-12/schema"
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["count"],
    "additionalProperties": False,
}


@pytest.fixture(autouse=True)
def schema_file(work):
    Path("schema.json").write_text(json.dumps(SCHEMA))


def run(schema=SCHEMA, **options):
    with Session(output_schema=schema, yes=True, **options) as session:
        return list(session.run("Count"))[-1]


@pytest.mark.parametrize("provider", ["gemini", "other"])
def test_it_works_as_usual_and_a_misfit_goes_back(api, provider):
    api.play(call("write_file", path="a", content="x"), say("Three!"), say('{"count": "3"}'), say('{"count": 3}'))
    result = run(**{"base_url": f"{api.url}/v1", "model": "local"} if provider == "other" else {})

    assert (result.stop, result.to_json()["output"]) == ("done", {"count": 3}) and Path("a").exists()
    assert "additionalProperties" in api.requests[0].text and "write_file" in api.requests[0].text
    assert "not JSON" in api.requests[2].text and "$.count: '3' is not of type 'integer'" in api.requests[3].text
    assert api.requests[0].path.endswith("completions") == (provider == "other")


@pytest.mark.parametrize(("misfits", "stop"), [(3, "done"), (4, "invalid_output")])
def test_an_answer_goes_back_three_times_at_most(api, misfits, stop):
    api.play(*[say("{}")] * misfits, say('{"count": 1}'))
    result = run()
    assert (result.stop, len(api.requests), "output" in result.extra) == (stop, 4, stop == "done")


def test_the_check_comes_first_and_is_run_again_after_a_misfit(api):
    good = say('{"count": 1}')
    api.play(good, shell("touch ok"), say("Done!"), shell("rm ok"), good)
    result = run(check="test -e ok")
    assert (result.stop, result.extra["check"], "output" in result.extra) == ("check_failed", "failed", False)

    api.play(good, shell("touch ok"), say("Done!"), good)
    result = run(check="test -e ok")
    assert (result.stop, result.extra["check"], result.extra["output"]) == ("done", "passed", {"count": 1})


def test_a_late_message_leaves_no_earlier_output_behind(api):
    api.play(say('{"count": 1}'), say("No."))
    with Session(output_schema=SCHEMA, check="true") as session:
        for event in session.run("Count"):
            if event == Notice("The check passed.") and len(api.requests) == 1:
                session.steer("Count again")
    assert event.stop == "invalid_output" and "output" not in event.extra


def test_formats_are_checked():
    with pytest.raises(ValueError, match="not a 'date'"):
        OutputSchema({"format": "date"}).parse('"2026-02-30"')


@pytest.mark.parametrize(
    ("schema", "fits", "misfit"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"$schema": DRAFT, "items": {"$ref": "#"}, "multipleOf": 0.01}, [19.99], [0.001]),
        ({"format": "date-time"}, "2026-02-01T10:00:00Z", "next Tuesday"),
        ({"format": "date-time"}, "2026-02-01T10:00:00", "2026-02-30T10:00:00"),
        ({"format": "time"}, "10:00:00", "25:00:00"),
        ({"format": "duration"}, "PT1.5S", "3 days"),
        ({"format": "uri"}, "https://bücher.example/a", "example.com"),
        ({"format": "email"}, "a.b+c@example.com", "ask @ann"),
        ({"format": "uuid4"}, "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "9b1deb4d-3b7d-1bad-9bdd-2b0d7b3dcb6d"),
        ({"pattern": r"^(?<major>\d+)$"}, "12", "12\n"),
        ({"pattern": r"^\p{L}+$"}, "é", "1"),
        ({"pattern": r"^[[:alpha:]]+\z"}, "abc", "a1"),
        ({"pattern": r"^(?!x)\w+$"}, "José", "José\n"),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a b"),
        ({"pattern": r"^(?P<name>\w+)$"}, "José", "José\n"),
        ({"$schema": DRAFT, "pattern": r"^\w+$"}, "Jose", "José"),
        ({"patternProperties": {r"^\p{L}": {"type": "null"}}, "additionalProperties": False}, {"é": None}, {"é": 1}),
        ({"patternProperties": {r"^\p{L}": {}}, "additionalProperties": False}, {"é": 1}, {"1": 1}),
        ({"uniqueItems": True}, [1, True, {"a": [0]}, {"a": [False]}], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]),
    ],
    ids=str,
)
def test_a_schema_means_what_it_does_to_pydantic_and_zod(schema, fits, misfit):
    checker = OutputSchema(schema)
    assert checker.parse(json.dumps(fits)) == fits
    assert not checker.warning
    with pytest.raises(ValueError):
        checker.parse(json.dumps(misfit))


def test_what_cannot_be_checked_is_said_before_the_task(api):
    fields = {"format": {"format": "iban"}, "b": {"ge": "2026-01-01"}, "c": {"format": "cuid", "pattern": "^c"}}
    with Session(output_schema={"properties": fields}) as session:
        notice = next(event for event in session.run("Count") if isinstance(event, Notice))
        assert not api.requests
    assert notice.text.endswith("schema: format iban, ge.")


def test_each_task_of_a_conversation_gets_its_own_output(api):
    api.play(say('{"count": 1}'), say("No."))
    with Session(output_schema="schema.json") as session:
        results = [list(session.run(task))[-1] for task in ("one", "two")]
    assert [result.extra.get("output") for result in results] == [{"count": 1}, None]


@pytest.mark.parametrize(
    "answer",
    [
        ' {"count": 1}\n',
        '```json\n{"count": 1}\n```',
        '```\r\n{"count": 1}\r\n```\r\n',
        '```JSON\n{\n  "count": 1\n}```',
        '```json {"count": 1} ```',
        '````json\n{"count": 1}\n````',
    ],
)
def test_a_fence_around_the_answer_is_taken_off(answer):
    assert OutputSchema(SCHEMA).parse(answer) == {"count": 1}


@pytest.mark.parametrize(
    "answer",
    [
        'Here: {"count": 1}',
        "```json\n1\n```\n```json\n2\n```",
        "NaN",
        "[1e999]",
        "[" * 100_000,
        "",
        "```" + " " * 50_000,
    ],
    ids=["prose", "two blocks", "NaN", "infinite", "deep", "empty", "open fence"],
)
@pytest.mark.usefixtures("gc_paused")
def test_what_is_not_just_json_does_not_fit(answer):
    with pytest.raises(ValueError):
        OutputSchema({}).parse(answer)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"type": }', "line 2"),
        ("", "line 1"),
        ("[]", "not a JSON Schema"),
        ('{"type": "text"}', r"\$.type: .* one of .*string"),
        ('{"$schema": 7}', "schema"),
        ('{"pattern": "("}', "pattern"),
        ('{"$ref": "#/$defs/none"}', "not in it"),
        ('{"$ref": "#/required/x", "required": []}', "not in it"),
        ('{"$ref": "#/title", "title": "x"}', "not valid"),
        ('{"$ref": "#"}', "itself"),
        ('{"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"$ref": "#/$defs/a"}}}', "itself"),
        ('{"maximum": NaN}', "NaN"),
        ('{"count": 3, "name": "an example"}', "no keyword"),
        ('{"name": "n", "strict": true, "schema": {"type": "object"}}', "no keyword"),
        ('{"not":' * 2000 + "{}" + "}" * 2000, "deeply"),
        (json.dumps({"title": "x" * 100_000}), "100,000"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.usefixtures("gc_paused")
def test_a_bad_schema_is_a_usage_error(text, cause):
    Path("schema.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        OutputSchema("schema.json")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_schema_as_windows_saves_it(codec):
    Path("schema.json").write_text('{\r\n"const": "Grüße"\r\n}', codec, newline="")
    assert OutputSchema("schema.json").parse('"Grüße"') == "Grüße"


@pytest.mark.parametrize(
    "draft", ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft-07/schema"]
)
def test_references_within_the_schema_are_followed_by_its_own_draft(draft):
    pair = {"items": [{"type": "string"}, {"$ref": "#/definitions/pair"}], "type": "array"}
    schema = OutputSchema({"$schema": draft, "definitions": {"pair": pair}, "$ref": "#/definitions/pair"})
    assert schema.parse('["a", ["b"]]') == ["a", ["b"]]
    with pytest.raises(ValueError, match=r"\$\[1\]\[0\]"):
        schema.parse('["a", [1]]')


def test_the_model_learns_what_is_wrong_with_a_long_value():
    with pytest.raises(ValueError, match="is too long"):
        OutputSchema({"maxItems": 3}).parse(json.dumps(list(range(1000))))


def test_a_ref_is_never_fetched(work):
    with StandIn() as site:
        visits = []
        site.verify_request = lambda *connection: visits.append(connection)
        for schema in (
            {"properties": {"a": {"$ref": f"{site.url}/a.json"}}},
            {"$id": f"{site.url}/root.json", "items": {"$ref": "a.json"}},
            {"$ref": (work / "schema.json").as_uri()},
            {"$ref": "#/components/a", "components": {"a": {"$ref": f"{site.url}/a.json"}}},
        ):
            with pytest.raises(UsageError, match="never fetched"):
                OutputSchema(schema)
    assert not visits


# The command line


@pytest.mark.parametrize("provider", ["gemini", "other"])
def test_stdout_holds_only_the_json(api, provider):
    flags = ["--base-url", f"{api.url}/v1", "-m", "local"] if provider == "other" else []
    looking = call("read_file", path=".")
    looking.pieces = ["Let me look."]
    api.play(looking, say("Three."), say('```json\n{"count": 3, ', '"name": "é\\u009b\\ud800"}\n```'))
    done = cli(*flags, "--output-schema", "schema.json", "Count")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"count": 3, "name": "é\x9b\ufffd"})


@pytest.mark.parametrize("value", [None, False, []])
def test_an_empty_value_is_still_an_answer(api, value):
    Path("schema.json").write_text("{}")
    api.play(say(json.dumps(value)))
    assert cli("--output-schema", "schema.json", "Count").stdout == json.dumps(value) + "\n"


def test_the_json_result_has_the_output(api):
    api.play(say("No."), say('{"count": 3}'))
    events = events_of(cli("--json", "--output-schema", "schema.json", "--check", "true", "Count"))
    [result] = [event for event in events if event["type"] == "result"]
    assert (result["output"], result["check"]) == ({"count": 3}, "passed")


def test_without_a_valid_answer_stdout_is_empty(api):
    done = cli("--output-schema", "schema.json", "Count")
    assert (done.returncode, done.stdout, len(api.requests)) == (5, "", 4) and "does not fit" in done.stderr

    api.play(shell("touch a"), say('{"count": 1}'))
    done = cli("--output-schema", "schema.json", "Count")
    assert (done.returncode, done.stdout) == (4, "")


@pytest.mark.parametrize("name", ["missing.json", ""])
def test_a_schema_that_cannot_be_read_costs_no_request(api, name):
    done = cli("--output-schema", name, "Count")
    assert (done.returncode, done.stdout, api.requests) == (2, "", [])
