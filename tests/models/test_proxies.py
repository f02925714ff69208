"""Hosts under .test exist only behind the tests' own proxy, which leads every name to a server on loopback."""

import os
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import trustme
from support.providers import Visit
from support.proxies import Proxy, closed_port

from agent import Notice, UsageError
from agent_extras.network import CERTIFICATE_VARIABLES, client_options, explain_failure

COMPANY = trustme.CA()


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(secure):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hello) as server:
        if secure:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            COMPANY.issue_cert("127.0.0.1", "api.test").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in CERTIFICATE_VARIABLES:
            monkeypatch.delenv(name)


@pytest.fixture
def certificate(work):
    COMPANY.cert_pem.write_to_path(work / "company.pem")
    return str(work / "company.pem")


def get(url):
    with httpx2.Client(**client_options(url)) as client:
        return client.get(url).status_code


def explanation(url):
    with pytest.raises(Exception) as failure:  # noqa: B017
        get(url)
    return explain_failure(failure.value, url)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("prefix", ["socks://", "socks5://", "SOCKS5H://", "http://", ""])
def test_each_kind_of_proxy_carries_the_request(monkeypatch, certificate, scheme, prefix):
    with serving(secure=scheme == "https") as port, Proxy(port) as proxy:
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        monkeypatch.setenv("ALL_PROXY", f"{prefix}{proxy.address}/")
        assert get(f"{scheme}://api.test/") == 204
    assert proxy.hosts == ["api.test"]


def test_a_proxy_that_is_not_needed_does_no_harm(monkeypatch):
    with serving(secure=False) as port, Proxy(port) as proxy:
        monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
        monkeypatch.setenv("HTTP_PROXY", proxy.address)
        assert get(f"http://127.0.0.1:{port}/") == get(f"http://localhost:{port}/") == 204
        assert not proxy.hosts
        assert get("http://api.test/") == 204


@pytest.mark.parametrize(
    ("host", "exceptions", "direct"),
    [
        ("[::1]", "", True),
        ("0.0.0.0", "", True),
        ("app.localhost", "", True),
        ("api.corp.test", "a.test, .corp.test", True),
        ("api.corp.test", "*.CORP.test", True),
        ("api.corp.test", "a.test,*", True),
        ("api.test:8000", "api.test:8000", True),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "198.51.100.0/24,::1", False),
        ("notcorp.test", "corp.test,*.corp.test", False),
        ("notlocalhost", "", False),
    ],
)
def test_no_proxy_is_read_as_other_programs_read_it(monkeypatch, host, exceptions, direct):
    monkeypatch.setenv("http_proxy", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", exceptions)
    assert ("proxy" not in client_options(f"http://{host}/")) == direct


@pytest.mark.parametrize("value", ["socks4://me:hunter2@127.0.0.1:1", "http://", "127.0.0.1:port", "127.0.0.1:99999"])
def test_a_proxy_that_cannot_work_is_named_without_its_password(monkeypatch, value):
    monkeypatch.setenv("all_proxy", value)
    with pytest.raises(UsageError, match="(?i)all_proxy") as failure:
        client_options("http://api.test/")
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_is_down_or_refuses_is_named(monkeypatch, certificate, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    with Proxy(0, refusal=b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n") as proxy:
        for address in (proxy.address, f"127.0.0.1:{closed_port()}"):
            monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:hunter2@{address}")
            sentence = explanation("https://api.test/")
            assert "HTTPS_PROXY" in sentence and "hunter2" not in sentence


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_certificate_is_asked_for_and_then_trusted(monkeypatch, work, certificate, variable):
    with serving(secure=True) as port:
        url = f"https://127.0.0.1:{port}/"
        assert "set SSL_CERT_FILE" in explanation(url)
        monkeypatch.setenv(variable, certificate)
        assert get(url) == 204

    (work / "notes.txt").write_text("no certificate")
    for wrong in ("missing.pem", "notes.txt"):
        monkeypatch.setenv(variable, wrong)
        with pytest.raises(UsageError, match=variable):
            client_options(url)
    assert client_options("http://api.test/")["verify"].verify_mode == ssl.CERT_REQUIRED


def test_https_at_a_plain_port_is_explained_and_a_passing_fault_is_not():
    with serving(secure=False) as port:
        assert "http://" in explanation(f"https://127.0.0.1:{port}/")
    assert explanation(f"http://127.0.0.1:{closed_port()}/") is None


@pytest.fixture(params=["sdk", "direct", "other provider"])
def ask_at(request, api, monkeypatch):
    """Do a task with the model at a URL, by each of the ways there. Gives how it stopped, and the notices."""

    def ask(url):
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)
        options = {"base_url": f"{url}/v1", "model": "local"} if request.param == "other provider" else {}
        visit = Visit(direct=request.param == "direct", without=["undo"], **options)
        return visit.do("go").stop, visit.said(Notice)

    return ask


def test_a_model_is_reached_through_a_proxy_unless_it_is_local(api, ask_at, monkeypatch):
    with Proxy(api.server_port) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.address}/")
        assert ask_at("http://api.test") == ("done", "")

        monkeypatch.setenv("HTTP_PROXY", proxy.address)
        assert ask_at(api.url) == ("done", "")
    assert proxy.hosts == ["api.test"]


@pytest.mark.parametrize("scheme", ["socks5", "socks4", "http"])
def test_a_task_fails_at_once_and_names_the_proxy(ask_at, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{closed_port()}")
    stop, notices = ask_at("http://api.test")
    assert stop == "error" and "ALL_PROXY" in notices and "Trying again" not in notices


def test_a_task_fails_at_once_and_names_the_certificates_variable(ask_at):
    with serving(secure=True) as port:
        stop, notices = ask_at(f"https://127.0.0.1:{port}")
    assert stop == "error" and "SSL_CERT_FILE" in notices and "Trying again" not in notices
