"""A resumed conversation goes on with its own model, and never goes to another provider unasked."""

import json
import shutil

import pytest
from support.drive import ROOT, cli, write_setting
from support.standin import StandIn, say
from support.talk import Scripted

from agent import UsageError
from agent_extras import Session
from agent_extras.conversations import list_saved
from agent_extras.folders import workspace_folder


@pytest.fixture
def local():
    with StandIn(say("Local.")) as server:
        yield server


def talk(task="Private.", **options):
    with Session(direct=True, **options) as session:
        return list(session.run(task))[-1]


def held_locally(local, model="qwen"):
    return talk(base_url=f"{local.url}/v1", model=model).extra["conversation_id"]


def rewrite_tasks(work, without=(), **fields):
    file = list_saved(work)[0].file
    records = [json.loads(line) for line in file.read_text().splitlines()]
    for record in records:
        if record["type"] == "task":
            record.update(fields)
            for name in without:
                del record[name]
    file.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_a_plain_continue_stays_with_the_local_model_whatever_the_settings_say(api, local):
    held_locally(local)
    write_setting("config.toml", 'model = "gemini-4-neon"')
    assert cli("-c", "go on").returncode == 0
    assert (api.requests, local.requests[-1].body["model"]) == ([], "qwen")


def test_the_output_of_an_own_command_stays_local_though_no_task_followed(api, local):
    with Session(base_url=f"{local.url}/v1", model="qwen") as session:
        session.run_own_command("echo Private.")
    talk(continue_=True)
    assert api.requests == []
    assert "Private." in local.requests[0].text


def test_a_move_is_announced(api, local):
    session = Session(resume=held_locally(local), model="gemini-4-neon")
    assert "gemini-4-neon on gemini" in next(session.control.take_notices()).text


def test_a_model_that_is_named_alone_is_one_of_the_same_provider(api, local):
    talk(resume=held_locally(local), model="gemma3")
    assert (api.requests, local.requests[-1].body["model"]) == ([], "gemma3")


@pytest.mark.parametrize("asked", [{"model": "gemini-4-neon"}, {"base_url": ""}])
def test_it_moves_when_asked_and_then_stays_there(api, local, asked):
    talk(resume=held_locally(local), **asked)
    talk(continue_=True)
    assert (len(local.requests), len(api.requests)) == (1, 2)


def test_a_gemini_conversation_keeps_its_model_and_ignores_a_default_endpoint(api, local, monkeypatch):
    talk(model="gemini-4-neon")
    talk(continue_=True)
    monkeypatch.setenv("LLM_BASE_URL", f"{local.url}/v1")
    talk(continue_=True)
    assert [request.body["model"] for request in api.requests] == ["gemini-4-neon"] * 3


def test_a_remote_endpoint_is_named_and_not_reached_by_itself(api, local, work):
    held_locally(local)
    rewrite_tasks(work, provider="https://models.test/v1")
    with pytest.raises(UsageError, match="--base-url https://models.test/v1 -m qwen"):
        Session(continue_=True)


def test_a_running_session_refuses_another_providers_conversation_and_keeps_its_own(api, local):
    saved = held_locally(local)
    with Session(model="gemini-4-neon", direct=True) as session:
        list(session.run("Mine."))
        with pytest.raises(UsageError, match="--base-url"):
            session.resume(saved)
        list(session.run("More."))
    assert "Mine." in api.requests[-1].text
    assert "Private." not in api.requests[-1].text


@pytest.mark.parametrize("model", ["qwen", "gemini-4-neon"])
@pytest.mark.parametrize("without", [["provider"], ["provider", "model"]], ids=["0.2", "0.1"])
def test_an_earlier_releases_local_conversation_stops_and_names_the_flags(api, local, work, model, without):
    held_locally(local, model)
    rewrite_tasks(work, without)
    with pytest.raises(UsageError, match="--base-url URL"):
        Session(continue_=True)
    assert talk(continue_=True, base_url=f"{local.url}/v1", model=model).answer == "Local."


def test_an_editors_remote_endpoint_is_not_taken_for_an_unrecorded_one(local, work):
    saved = held_locally(local)
    rewrite_tasks(work, ["provider"])
    with pytest.raises(UsageError, match="--base-url URL"):
        Session(base_url="https://models.test/v1", model="qwen").resume(saved, may_move=False)


@pytest.mark.parametrize("without", [["provider"], ["provider", "model"]], ids=["0.2", "0.1"])
def test_an_earlier_releases_gemini_conversation_goes_on(api, work, without):
    talk()
    rewrite_tasks(work, without)
    assert talk(continue_=True).stop == "done"


def test_a_conversation_with_an_extras_model_waits_for_that_model(api):
    model = Scripted()
    with Session(model=model) as session:
        session.conversation.begin_task("Private.", None, "scripted", "the class Scripted")
    for _ in range(2):  # a refused task must not change whose the conversation is
        assert talk(continue_=True).stop == "error"
    assert api.requests == []


def test_a_password_in_the_address_is_not_saved(local, work):
    talk(base_url=local.url.replace("//", "//me:hunter2@") + "/v1?token=hunter2", model="qwen")
    assert "hunter2" not in list_saved(work)[0].file.read_text()


@pytest.mark.parametrize("sample", ["conversation-1-provider.jsonl", "conversation-1-model.jsonl"])
def test_the_stored_sample_goes_on_with_its_own_model(work, sample):
    folder = workspace_folder("conversations", work)
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "tests/stored" / sample, folder)
    model = Session(continue_=True).agent.model
    assert (model.base_url, model.name) == ("http://localhost:11434/v1", "qwen3")
