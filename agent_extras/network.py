"""How a URL is reached: through which proxy, and trusting which certificates. Every HTTP client is built from this."""

import ipaddress
import os
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, urlsplit

from agent import UsageError

CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR")

# Desktops write socks:// for SOCKS 5. With the h, it is the proxy that looks up names.
PROXY_SCHEMES = {"http": "http", "https": "https", "socks": "socks5h", "socks5": "socks5h", "socks5h": "socks5h"}


@dataclass
class Proxy:
    url: str  # it may hold a password, so messages name only the source
    source: str  # a variable's name, or the system's settings


def client_options(url: str, may_redirect: bool = False) -> dict[str, Any]:
    """Keyword arguments for an httpx2 client, sync or async, that reaches this URL's host.

    Left to itself, httpx2 prepares every proxy that the environment names, fails on one that it does not
    know even if that is not needed, and sends requests for this very machine to a proxy.
    """
    target = split_url(url)
    options: dict[str, Any] = {"trust_env": False}

    if target.scheme == "https":
        options["verify"] = trusted_certificates()
    elif may_redirect and not is_this_machine(target.hostname or ""):
        options["verify"] = True  # for a redirect to https
    else:
        options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and takes no time to load

    if proxy := find_proxy(target):
        options["proxy"] = prepare_proxy(proxy)
    return options


def explain_failure(error: BaseException, url: str) -> str | None:
    """What to mend, if a connection failed because of a certificate or a proxy. Otherwise None."""
    import httpx2

    target = split_url(url)
    proxy = find_proxy(target)
    chain = list(causes(error))

    for cause in chain:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return explain_certificate(cause, target)

    if proxy:
        for cause in chain:
            unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            not_socks = type(cause).__module__.startswith("socksio")
            if unreachable or not_socks:
                return (
                    f"Cannot reach {target.hostname} through the proxy in {proxy.source} ({cause}). "
                    "Correct that setting, or add the host to NO_PROXY."
                )

    if any(isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER" for cause in chain):
        return f"{target.hostname} does not speak HTTPS on that port. Perhaps its address begins with http://."
    return None


def split_url(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:  # a bad port raises
            return parts
    raise UsageError(f"{url!r} is not an address such as https://example.com or http://localhost:8000.")


def causes(error: BaseException) -> Iterator[BaseException]:
    """An error and all that led to it, since each library wraps the errors of the one beneath."""
    yield error
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from causes(member)
    elif cause := error.__cause__ or error.__context__:
        yield from causes(cause)


# Proxies


def find_proxy(target: SplitResult) -> Proxy | None:
    host = target.hostname or ""
    if is_this_machine(host):
        return None

    settings = urllib.request.getproxies()  # the variables, or else the system's settings on macOS and Windows
    kind = next((kind for kind in (target.scheme, "all") if settings.get(kind)), None)
    if not kind:
        return None

    exceptions = settings.get("no", "").lower().replace(",", " ").split()
    if any(is_exception(host, entry) for entry in exceptions):
        return None
    if urllib.request.proxy_bypass(f"{host}:{target.port}" if target.port else host):
        return None

    variables = [f"{kind}_proxy", f"{kind.upper()}_PROXY"]
    as_spelled = dict(os.environ)  # on Windows, getenv finds either spelling
    source = next(filter(as_spelled.get, variables), "the system's network settings")
    return Proxy(settings[kind].strip(), source)


def is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified  # servers often print 0.0.0.0 as their address
    return f".{host}".endswith(".localhost")


def is_exception(host: str, entry: str) -> bool:
    """The forms in NO_PROXY that urllib does not know: 10.0.0.0/8, *.example.com, and * within a list."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return entry.startswith("*") and host.endswith(entry[1:])


def prepare_proxy(proxy: Proxy) -> object:
    import httpx2

    scheme, _, address = proxy.url.rpartition("://")
    scheme = PROXY_SCHEMES.get(scheme.lower() or "http", "")
    if scheme:
        with suppress(httpx2.InvalidURL):
            url = httpx2.URL(f"{scheme}://{address}")
            if url.host and (url.port or 0) < 2**16:
                return httpx2.Proxy(url, ssl_context=trusted_certificates() if scheme == "https" else None)

    raise UsageError(
        f"The proxy in {proxy.source} cannot be used. It must look like http://host:3128 or socks5://host:1080."
    )


# Certificates


def trusted_certificates() -> ssl.SSLContext:
    """Those that the variables name, or else the system's store."""
    import httpx2

    sources = {os.environ[name]: name for name in reversed(CERTIFICATE_VARIABLES) if os.getenv(name)}
    if not sources:
        return httpx2.create_ssl_context(trust_env=False)

    # Not create_default_context: since Python 3.13 that rejects the certificates of many companies' proxies.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path, variable in sources.items():
        try:
            if variable == "SSL_CERT_DIR" or os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=os.path.expanduser(path))
        except OSError as error:
            problem = "it holds none in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(f"Cannot read certificates from {path}, which {variable} names: {problem}.") from None
    return context


def explain_certificate(error: ssl.SSLCertVerificationError, target: SplitResult) -> str:
    reason = (getattr(error, "verify_message", "") or str(error)).rstrip(".")  # macOS and Windows give only text
    source = " and ".join(filter(os.getenv, CERTIFICATE_VARIABLES)) or "the system's store"
    return (
        f"The certificate of {target.hostname} is not trusted ({reason}); it was checked against {source}. "
        "If your company signs it, set SSL_CERT_FILE to a PEM file that holds the company's certificate."
    )
