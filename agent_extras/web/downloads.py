"""Getting a URL's bytes from one host, within limits of time and size."""

from __future__ import annotations

import codecs
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import agent
from agent_extras.cancelling import interruptibly
from tools import ToolError

if TYPE_CHECKING:
    import httpx2

SECONDS = 30.0
DOWNLOAD_BYTES = 20_000_000  # after decompression
MOST_REDIRECTS = 10

# Browsers take each of these names for the larger encoding, and pages rely on that for € and curly quotes.
SUPERSETS = {"ascii": "cp1252", "iso8859-1": "cp1252", "iso8859-9": "cp1254", "gb2312": "gbk", "shift_jis": "cp932"}
BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass
class Download:
    url: str  # where it came from in the end
    status: int
    content_type: str
    charset: str | None
    data: bytes

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2] or host_of(self.url)

    @property
    def is_html(self) -> bool:
        if self.content_type:
            return self.content_type in ("text/html", "application/xhtml+xml") and not self.data.startswith(b"%PDF-")
        return self.data[:200].lstrip().lower().startswith((b"<!doctype html", b"<html"))


@dataclass
class Redirect:
    """The page is on another host, which nobody has allowed yet."""

    url: str


def normalise(url: str) -> str:
    """The URL as it is sent: all ASCII, so that no look-alike letter or control code can mislead a person."""
    import httpx2

    from agent_extras import network

    try:
        parsed = httpx2.URL(url.strip())
        network.split_url(str(parsed))
    except (httpx2.InvalidURL, agent.UsageError, ValueError):
        raise ToolError(f"{url[:300]!r} cannot be fetched. Give a whole http:// or https:// address.") from None

    if parsed.userinfo:  # https://example.com@other.example goes to other.example
        raise ToolError("An address with a name or password before its host is not fetched. Leave that part out.")
    return str(parsed.copy_with(fragment=None))


def host_of(url: str) -> str:
    """With the port, if it is not the usual one: two ports of one machine are two different servers."""
    return urlsplit(url).netloc


def download(url: str, cancelled: threading.Event) -> Download | Redirect:
    import asyncio

    import httpx2

    from agent_extras import network

    # A client's own timeout is for each read, which a server that drips bytes never reaches. asyncio's is for all.
    try:
        return interruptibly(lambda: asyncio.run(asyncio.wait_for(follow_on_host(url), SECONDS)), cancelled)
    except TimeoutError:
        raise ToolError(f"{url} did not arrive within {SECONDS:g} s. Try later, or another address.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        advice = network.explain_failure(error, url) or "Check the address, or try later."
        raise ToolError(f"Cannot fetch {url} ({str(error) or type(error).__name__}). {advice}") from None


async def follow_on_host(url: str) -> Download | Redirect:
    import httpx2

    from agent_extras import network

    host = host_of(url)
    headers = {"User-Agent": f"gemloop/{agent.__version__}"}
    cookies = httpx2.Cookies()  # some sites set one and redirect to see whether it comes back

    for _ in range(MOST_REDIRECTS):
        # A client for each step, since going from http to https changes the proxy and the need for certificates.
        client = httpx2.AsyncClient(headers=headers, cookies=cookies, timeout=None, **network.client_options(url))
        async with client, client.stream("GET", url) as response:
            if not response.next_request:
                return await receive(url, response)
            cookies = client.cookies
            url = normalise(str(response.next_request.url))

        if host_of(url) != host:
            return Redirect(url)

    raise ToolError(f"{url} redirects more than {MOST_REDIRECTS} times. Try another address.")


async def receive(url: str, response: httpx2.Response) -> Download:
    too_large = ToolError(f"{url} is over the limit of {DOWNLOAD_BYTES // 10**6} MB. A command can download it.")
    stated_size = response.headers.get("content-length", "")
    if stated_size.isdecimal() and int(stated_size) > DOWNLOAD_BYTES:
        raise too_large

    data = bytearray()
    async for chunk in response.aiter_bytes():  # unpacked, a megabyte at most
        data += chunk
        if len(data) > DOWNLOAD_BYTES:
            raise too_large

    content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    charset = None if data.startswith(BOMS) else known_charset(response)  # a BOM knows better than the server
    return Download(url, response.status_code, content_type, charset, bytes(data))


def known_charset(response: httpx2.Response) -> str | None:
    with suppress(LookupError, ValueError):
        if charset := response.charset_encoding:
            b" ".decode(charset, "replace")
            return SUPERSETS.get(codecs.lookup(charset).name, charset)
    return None
