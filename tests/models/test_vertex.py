import google.auth
import pytest
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2.credentials import Credentials
from support.standin import error

from agent import Notice
from agent_extras import Session

PROJECT = {"GOOGLE_CLOUD_PROJECT": "p1"}


@pytest.fixture(autouse=True)
def vertex(api, monkeypatch):
    """The real search for credentials would ask Google's metadata server, so it must never run."""
    monkeypatch.setattr(google.auth, "default", lambda **_: (Credentials("dummy-token"), "p1"))
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "True")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", api.url)
    api.is_vertex = True


def run(**options):
    with Session(no_save=True, without=["undo"], **options) as session:
        events = list(session.run("go"))
    return events[-1].stop, " ".join(event.text for event in events if isinstance(event, Notice))


@pytest.mark.parametrize(
    ("variables", "path"),
    [
        ({}, "/v1beta1"),
        ({"GOOGLE_GENAI_USE_ENTERPRISE": "1", "GOOGLE_GENAI_USE_VERTEXAI": "1"}, "/v1beta1"),
        (PROJECT, "/v1beta1/projects/p1/locations/global"),
        (PROJECT | {"GEMINI_API_KEY": ""}, "/v1beta1/projects/p1/locations/global"),
        (PROJECT | {"GOOGLE_CLOUD_LOCATION": "europe-west4"}, "/v1beta1/projects/p1/locations/europe-west4"),
        (PROJECT | {"GOOGLE_GENAI_API_VERSION": "v1"}, "/v1/projects/p1/locations/global"),
    ],
)
def test_a_project_uses_credentials_and_otherwise_the_key_is_used(api, monkeypatch, variables, path):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert run()[0] == "done" and api.requests[0].path == f"{path}/interactions"

    headers = api.requests[0].headers
    expected = ("Bearer dummy-token", None) if "projects" in path else (None, "dummy-key-0000")
    assert (headers.get("authorization"), headers.get("x-goog-api-key")) == expected


def test_direct_says_that_it_does_not_apply(api):
    stop, notices = run(direct=True)
    assert stop == "done" and "--direct does not apply" in notices and api.requests[0].path == "/v1beta1/interactions"


def test_missing_credentials_fail_at_once_with_the_remedy(api, monkeypatch):
    def find_none(**_):
        raise DefaultCredentialsError("None were found.")

    monkeypatch.setattr(google.auth, "default", find_none)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p1")
    stop, notices = run()
    assert stop == "error" and "gcloud auth" in notices and "Trying again" not in notices and not api.requests


def test_a_refused_key_gets_the_remedy_for_vertex(api):
    api.play(error(401, "authentication", "Expired"))
    notices = run()[1]
    assert "gcloud auth" in notices and "aistudio" not in notices
