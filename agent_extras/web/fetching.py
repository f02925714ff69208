"""fetch_url: what is asked before a page is fetched, and how what came is shown."""

from collections.abc import Callable
from dataclasses import replace

from agent_extras.cancelling import interruptibly
from agent_extras.files.text import decode
from agent_extras.readers import read_bytes
from agent_extras.readers.source import page_of
from agent_extras.web.downloads import Download, Redirect, download, host_of, normalise
from agent_extras.web.markdown import markdown_of
from tools import PAGE_LINES, Failure, Request, Tool, ToolError, Workspace

Approve = Callable[[Request], bool | str | None]

MOST_HOSTS = 5  # in one chain of redirects


def fetch_tool(approve: Approve) -> Tool:
    """The agent asks about the URL that the model gave. `approve` is asked about each other host that it leads to."""
    return replace(Tool.of(Fetcher(approve).fetch_url), rule=ask_to_fetch)


def ask_to_fetch(workspace: Workspace, url: str, **_: object) -> Request:
    url = normalise(url)
    return request_for(url, f"Fetch a page from {host_of(url)}")


def request_for(url: str, title: str) -> Request:
    """A URL can carry data out, so the person sees all of it, spelt as it will be sent."""
    return Request("read", title, url, scopes=(f"fetches from {host_of(url)}",), reach="outside")


class Fetcher:
    def __init__(self, approve: Approve) -> None:
        self.approve = approve
        self.latest: dict[str, Download | str] = {}  # one URL's content, so that its later pages fit its first

    def fetch_url(self, url: str, offset: int = 1, *, workspace: Workspace) -> object:
        """Read a web page, PDF or image, from line or page `offset`."""
        url = normalise(url)
        offset = max(offset, 1)

        content = self.latest.get(url) if offset > 1 else None
        if content is None:
            fetched = self.follow(url, workspace)
            content = interruptibly(lambda: as_text_if_page(fetched, url), workspace.cancelled)
            if fetched.status >= 400:
                return failure_of(fetched, content)
            self.latest = {url: content}

        return interruptibly(lambda: show(content, offset), workspace.cancelled)

    def follow(self, url: str, workspace: Workspace) -> Download:
        for _ in range(MOST_HOSTS):
            outcome = download(url, workspace.cancelled)
            if not isinstance(outcome, Redirect):
                return outcome

            title = f"Follow a redirect from {host_of(url)} to {host_of(outcome.url)}"
            url = outcome.url
            answer = self.approve(request_for(url, title))
            if answer is None:
                raise ToolError(f"The page redirects to {url}. That needs a yes, and nobody can be asked.")
            if answer is not True:
                reason = answer or "The user said no. Do not work around that."
                raise ToolError(f"The page redirects to {url}, which was refused. {reason}")

        raise ToolError(f"The page redirects through more than {MOST_HOSTS} hosts. Try another address.")


def as_text_if_page(fetched: Download, asked_url: str) -> Download | str:
    if not fetched.is_html:
        return fetched
    moved = "" if fetched.url == asked_url else f"[Redirected to {fetched.url}]\n"
    return moved + markdown_of(fetched.data, fetched.charset, fetched.url)


def show(content: Download | str, offset: int) -> object:
    if isinstance(content, str):
        return page_of([content], offset, PAGE_LINES)
    if special := read_bytes(content.data, content.name, offset):
        return special

    if content.charset:
        text = content.data.decode(content.charset, "replace").removeprefix("\ufeff").replace("\r\n", "\n")
    elif document := decode(content.data):
        text = document.plain
    else:
        kind = content.content_type or "no stated type"
        return Failure(f"{content.url} is not text ({kind}, {len(content.data):,} bytes). A command can download it.")
    return page_of([text.removesuffix("\n")], offset, PAGE_LINES)


def failure_of(fetched: Download, content: Download | str) -> Failure:
    """An error page often says what is wrong, such as a login that is needed."""
    page = show(content, 1)
    start = page[:1000] if isinstance(page, str) and fetched.data else ""
    return Failure(f"{fetched.url} answered with HTTP {fetched.status}. Check the address, or try another.\n{start}")
