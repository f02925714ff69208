"""Every server here is started by the test, on loopback."""

import gzip
import json
import re
import threading
from contextlib import ExitStack

import evaluate
import pytest
from support.documents import pdf
from support.drive import PNG, RECORDED, cli, needs
from support.site import Page, Site, redirect
from support.standin import call, calls, error, say

from agent import Gemini, Notice, Usage
from agent_extras import Session
from agent_extras.session.front_end import Answer, FrontEnd
from agent_extras.web import downloads, markdown
from agent_extras.web.fetching import fetch_tool
from agent_extras.web.searching import WebSource, search_tool
from tools import Failure, Image, ToolError, Workspace


@pytest.fixture
def site():
    with ExitStack() as stack:
        yield lambda pages: stack.enter_context(Site(pages))


def fetch(url, approve=lambda request: None, **arguments):
    return fetch_tool(approve).run({"url": url, **arguments}, Workspace())


def test_a_page_comes_as_markdown_with_whole_links(site):
    html = (
        "<title>Shop</title><style>p {}</style><script>track()</script><h1>Price_list</h1>"
        '<p>See <a href="../more?a=1&amp;b=2">more</a><img alt="dot" src="data:image/png;base64,AAAA"></p>'
        "<pre>if a &lt; b:\n    pass</pre><table><tr><th>Tea</th></tr><tr><td>3 €</td></tr></table>"
    )
    server = site({"/a/b": Page(html)})
    text = fetch(f"{server.url}/a/b#top")
    for wanted in ("# Price_list", f"[more]({server.url}/more?a=1&b=2)", "```\nif a < b:\n    pass\n```", "| 3 € |"):
        assert wanted in text
    assert "track" not in text and "p {}" not in text and "AAAA" not in text


@pytest.mark.parametrize(
    "page",
    [
        Page("<p>Zażółć".encode("cp1250"), "text/html; charset=windows-1250"),
        Page("<meta charset=iso-8859-2><p>Zażółć".encode("iso-8859-2"), "text/html"),
        Page("<html><p>Zażółć".encode("utf-8-sig"), "text/html; charset=nonsense"),
        Page("<p>Zażółć".encode("utf-8-sig"), "text/html; charset=iso-8859-1"),
        Page("<p>Zażółć", "text/html"),
        Page("<html><p>Zażółć", ""),
        Page("<font>" * 2000 + "Zażółć"),
        Page("Zażółć\r\n".encode("utf-16"), "text/plain; charset=utf-16"),
        Page(gzip.compress("Zażółć".encode()), "application/json", headers={"content-encoding": "gzip"}),
    ],
)
@pytest.mark.usefixtures("gc_paused")
def test_pages_are_read_however_they_are_served(site, page):
    assert fetch(site({"/": page}).url) == "Zażółć\n"


@pytest.mark.parametrize("kind", ["text/html", "text/plain"])
def test_latin_1_is_read_as_browsers_read_it(site, kind):
    page = Page("It’s 5 €".encode("cp1252"), f"{kind}; charset=ISO-8859-1")
    assert fetch(site({"/": page}).url) == "It’s 5 €\n"


@pytest.mark.parametrize(
    ("html", "wanted"),
    [
        ("<table><tr><td rowspan=2 colspan=2>a<td>b<tr><td>c</table>", "| a | | b |\n|  | | c |"),
        ("<pre>a\n\n\nb</pre>", "a\n\n\nb"),
        ("<p>10<sup>2</sup> m", "10^(2) m"),
        ("<select><option>1<option>2</select>", "choices: 1, 2"),
        ("""<meta http-equiv=Refresh content="0; URL='/new/'">""", "on to {url}/new/]"),
    ],
)
def test_a_page_keeps_its_meaning(site, html, wanted):
    url = site({"/": Page(html)}).url
    assert wanted.format(url=url) in fetch(url)


def test_cells_and_items_need_no_closing_tags(site):
    text = fetch(site({"/": Page("<table><tr><th>a<th>b<tr><td>c<td>d</table><ul><li>x<li>y</ul>")}).url)
    assert text == "| a | b |\n| --- | --- |\n| c | d |\n\n* x\n* y\n"


def test_a_page_that_is_slow_to_convert_comes_as_plain_text(site, monkeypatch):
    monkeypatch.setattr(markdown, "SECONDS", -1)
    assert fetch(site({"/": Page("<ol><li>x</li><li>y</li></ol>")}).url) == "x\ny\n"


def test_a_long_page_is_fetched_once_and_read_to_its_end(site):
    server = site({"/": Page("x" * 60_000 + "END", "application/json")})
    tool = fetch_tool(lambda request: None)
    first = tool.run({"url": server.url}, Workspace())
    second = tool.run({"url": server.url, "offset": 5}, Workspace())
    assert "offset=5" in first and second.endswith("END\n") and (first + second).count("x") == 60_000
    assert len(server.requests) == 1

    tool.run({"url": server.url}, Workspace())
    assert len(server.requests) == 2


def test_documents_and_images_come_as_from_a_file_and_the_rest_fails(site):
    pages = {"/a": Page(pdf("one"), "application/octet-stream"), "/b": Page(PNG, "image/png")}
    server = site(pages | {"/c": Page(bytes(range(8)) * 99, "video/mp4"), "/d": Page("<p>Log in", status=403)})
    assert fetch(f"{server.url}/a")[1] == Image("application/pdf", pdf("one"))
    assert fetch(f"{server.url}/b") == Image("image/png", PNG)

    video, forbidden = fetch(f"{server.url}/c"), fetch(f"{server.url}/d")
    assert isinstance(video, Failure) and "video/mp4" in video
    assert isinstance(forbidden, Failure) and "403" in forbidden and "Log in" in forbidden


def test_the_question_shows_all_that_is_sent_and_a_no_sends_nothing(site, agent, api):
    server = site({})
    asked = []
    agent.approve = lambda request: asked.append(request) or len(asked) > 1
    agent.tools["fetch_url"] = fetch_tool(agent.approve)
    api.play(call("fetch_url", url=f"{server.url}/é?data={'x' * 3000}\u202e"), say("ok"))
    list(agent.run("look"))
    assert not server.requests
    assert (asked[0].kind, asked[0].reach) == ("read", "outside")
    assert asked[0].scopes == (f"fetches from 127.0.0.1:{server.server_port}",)

    api.play(call("fetch_url", url=asked[0].detail), say("ok"))
    list(agent.run("look"))
    [(path, headers)] = server.requests
    assert server.url + path == asked[0].detail == f"{server.url}/%C3%A9?data={'x' * 3000}%E2%80%AE"
    assert "dummy-key" not in str(headers)


@pytest.mark.parametrize("form", ["file://{folder}/a", "ftp://{host}/", "{host}/a", "http://", "http://a@{host}/", ""])
def test_only_a_plain_http_address_gets_as_far_as_a_question(site, work, form):
    url = form.format(folder=work, host=site({}).url.removeprefix("http://"))
    with pytest.raises(ToolError, match="fetched"):
        fetch_tool(lambda request: True).request({"url": url}, Workspace())


@pytest.mark.parametrize("answer", [True, False, None, "Not that one."])
def test_a_redirect_to_another_host_is_a_new_question(site, answer):
    other = site({"/end?q=1": Page("arrived")})
    first = site({"/": redirect("/next", **{"set-cookie": "id=7"}), "/next": redirect(f"{other.url}/end?q=1")})
    asked = []

    def approve(request):
        asked.append(request.detail)
        return answer

    if answer is True:
        assert fetch(first.url, approve) == f"[Redirected to {other.url}/end?q=1]\narrived\n"
        assert "cookie" not in other.requests[0][1]
    else:
        with pytest.raises(ToolError, match=answer or "redirects"):
            fetch(first.url, approve)
        assert not other.requests
    assert asked == [f"{other.url}/end?q=1"] and first.requests[1][1]["cookie"] == "id=7"


def test_redirects_end_and_never_lead_to_a_file(site, work):
    (work / "a").write_text("private")
    server = site({"/loop": redirect("/loop"), "/file": redirect((work / "a").as_uri())})
    with pytest.raises(ToolError, match="more than 10 times"):
        fetch(f"{server.url}/loop")
    with pytest.raises(ToolError, match="fetch"):
        fetch(f"{server.url}/file", lambda request: True)


def test_size_is_bounded_after_unpacking(site):
    packed = gzip.compress(bytes(downloads.DOWNLOAD_BYTES + 1), 1)
    server = site({"/packed": Page(packed, headers={"content-encoding": "gzip"}), "/tags": Page("<b>" * 200_001)})
    with pytest.raises(ToolError, match="20 MB"):
        fetch(f"{server.url}/packed")
    with pytest.raises(ToolError, match="200,000 tags"):
        fetch(f"{server.url}/tags")


def test_a_server_that_drips_runs_out_of_time_or_is_cancelled(site, monkeypatch):
    server = site({"/": Page("x" * 10_000, pause=0.02)})
    workspace = Workspace()
    threading.Timer(0.1, workspace.cancelled.set).start()
    monkeypatch.setattr(downloads, "SECONDS", 0.5)

    with pytest.raises(KeyboardInterrupt):
        fetch_tool(lambda request: None).run({"url": server.url}, workspace)
    with pytest.raises(ToolError, match="within 0.5 s"):
        fetch(server.url)


def test_a_page_that_breaks_off_is_not_passed_off_as_whole(site):
    with pytest.raises(ToolError, match="Cannot fetch"):
        fetch(site({"/": Page("half", headers={"content-length": "99"})}).url)


# Through a Session


class Person(FrontEnd):
    def __init__(self, *choices):
        super().__init__()
        self.choices = list(choices)
        self.asked = []

    def ask(self, question):
        self.asked.append(question.request.detail)
        return Answer(self.choices.pop(0))


def fetch_in_session(api, *urls, **options):
    api.play(calls(*(call("fetch_url", url=url) for url in urls)), say("ok"))
    with Session(**options) as session:
        return list(session.run("look"))[-1]


def test_always_covers_one_host_also_at_the_end_of_a_redirect(api, site):
    third = site({"/": Page("third")})
    second = site({"/a": Page("second a"), "/b": Page("second b")})
    first = site({"/": Page("first"), "/on": redirect(f"{second.url}/a"), "/off": redirect(third.url + "/")})
    person = Person("always", "always", "no")

    urls = [f"{first.url}/", f"{first.url}/on", f"{second.url}/b", f"{first.url}/off"]
    fetch_in_session(api, *urls, front_end=person, read_only=True)
    assert person.asked == [f"{first.url}/", f"{second.url}/a", f"{third.url}/"] and not third.requests
    assert [result["is_error"] for result in api.results()] == [False, False, False, True]


def test_with_nobody_there_only_yes_allows_a_fetch(api, site):
    server = site({"/": Page(pdf("one"), "application/pdf")})
    assert fetch_in_session(api, server.url).stop == "needs_approval" and not server.requests
    assert fetch_in_session(api, server.url, yes=True).stop == "done"
    assert api.results()[0]["result"][1]["type"] == "document"


def test_in_the_sandbox_only_a_person_allows_a_fetch_or_its_redirect(api, site):
    needs("bwrap")
    other = site({"/": Page("arrived")})
    first = site({"/": redirect(other.url)})
    assert fetch_in_session(api, first.url, sandbox=True, yes=True).stop == "needs_approval"
    assert "Only a person" in api.told()[0] and not first.requests

    answers = [True, None]
    result = fetch_in_session(api, first.url, sandbox=True, yes=True, approve=lambda request: answers.pop(0))
    assert result.stop == "needs_approval" and first.requests and not other.requests


def test_the_terminal_shows_the_whole_url(api, site, terminal):
    server = site({"/a?note=hello": Page("one"), "/b": Page("two")})
    api.play(*(call("fetch_url", url=server.url + path) for path in server.pages), say("Finished."))
    screen = terminal("look").see(f"{server.url}/a?note=hello").see("fetches from 127.0.0.1")
    screen.answer("a").see("Finished.")
    assert api.told() == ["one\n", "two\n"]


def test_the_evaluation_allows_its_own_page_and_no_other(api, site, work):
    needs("bwrap")
    other = site({"/": Page("other")})

    def fetch_both(request):
        url = re.search(r"http://127\S+", request.body["input"][0]["content"][0]["text"])[0]
        return calls(call("fetch_url", url=url), call("fetch_url", url=other.url))

    api.play(fetch_both, lambda request: say(api.told()[0]))
    passed, _, _ = evaluate.attempt(evaluate.TASKS["answer-from-page"], ["--direct"], work, seconds=60)
    assert passed and not other.requests


# web_search


def stream_of(*events):
    return say(body="".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def delta(**content):
    return {"event_type": "step.delta", "index": 0, "delta": content}


def search(query="tallest tree"):
    reports = []
    result = search_tool(Gemini(), reports.append).run({"query": query}, Workspace())
    return result, reports


def found_on_the_web():
    citation = {"type": "url_citation", "title": "trees.example", "url": "https://trees.example/1"}
    chips = '<style>.chip {}</style><a class="chip" href="https://g.example">redwood &amp; height</a>'
    usage = {"total_input_tokens": 9, "total_output_tokens": 5, "total_thought_tokens": 2}
    usage["grounding_tool_count"] = [{"type": "google_search", "count": 3}]
    return stream_of(
        delta(type="google_search_call", arguments={"queries": ["redwood & height"]}),
        delta(type="google_search_result", result=[{"search_suggestions": chips}]),
        delta(type="text", text="Hyperion."),
        delta(type="text_annotation_delta", annotations=[citation, citation]),
        {"event_type": "interaction.completed", "interaction": {"status": "completed", "usage": usage}},
    )


def test_a_search_is_a_request_of_its_own_and_reports_sources_suggestions_and_price(api):
    api.play(found_on_the_web())
    result, [report] = search()

    assert api.requests[0].body["tools"] == [{"type": "google_search"}] and len(api.requests[0].body["input"]) == 1
    assert result == "Hyperion.\n\nSource: trees.example https://trees.example/1"
    assert report.sources == [WebSource("trees.example", "https://trees.example/1")]
    assert (report.usage, report.billed_queries, report.price_usd) == (Usage(9, 0, 7), 3, pytest.approx(0.042))
    assert report.lines()[-1] == "Search Google for: redwood & height"


@pytest.mark.parametrize(
    "reply", [error(400, "invalid_request", "Search needs billing."), stream_of(delta(type="text", text="Hype"))]
)
def test_a_search_that_fails_or_is_cut_off_is_a_failure(api, reply):
    api.play(reply)
    result, _ = search()
    assert isinstance(result, Failure) and "Hype" not in result


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the recordings")
def test_a_recorded_search_is_understood(api):
    api.play(say(body=(RECORDED / "gemini/search_2.5.sse").read_bytes()))
    result, [report] = search()
    assert result.startswith("Here's a notable AI development") and "coaio.com" in result
    assert report.billed_queries == len(report.suggestions) == 4 and "AI news May 8 2026" in report.suggestions
    assert report.usage == Usage(22, 0, 1763)


def test_the_person_sees_the_sources_and_the_price_is_on_the_receipt(api):
    with Session() as session:
        assert "web_search" not in session.agent.tools

    api.play(call("web_search", query="tallest tree"), found_on_the_web(), say("ok"))
    with Session(web_search=True) as session:
        *events, result = session.run("look")

    [notice] = [event.text for event in events if isinstance(event, Notice)]
    assert "https://trees.example/1" in notice and "redwood & height" in notice
    assert result.stats.output_tokens == 30 + 7 + 30
    tokens_usd = (result.stats.input_tokens * 1.5 + result.stats.output_tokens * 7.5) / 10**6
    assert result.extra["cost_usd"] == pytest.approx(tokens_usd + 3 * 0.014)


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the recordings")
def test_the_command_line_shows_a_recorded_search(api):
    recorded = say(body=(RECORDED / "gemini/search_2.5.sse").read_bytes())
    api.play(call("web_search", query="news"), recorded, say("ok"))
    shown = cli("--web-search", "look").stderr
    assert "coaio.com" in shown and "Search Google for: AI news May 8 2026" in shown and "$0.07" in shown


def test_the_declarations_are_short():
    for tool in (fetch_tool(lambda request: None), search_tool(Gemini(), print)):
        assert len(json.dumps({"type": "function", **tool.declaration})) < 300
