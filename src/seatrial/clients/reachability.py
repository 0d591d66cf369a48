"""How and whether a server can be reached, found without loading an HTTP client."""

import os
import socket
import ssl
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from seatrial.core.errors import PrerequisiteFailed

CONNECT_TIMEOUT_S = 5
CA_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


@lru_cache(maxsize=256)
def proxy_for(scheme: str, host: str | None) -> str | None:
    # aiohttp's trust_env looks this up again, in a thread, for every request.
    proxies = {} if not host or proxy_bypass(host) else getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    if proxy.startswith("socks"):
        raise PrerequisiteFailed(
            f"A SOCKS proxy is set for {host}, and only HTTP proxies are supported. "
            f"Set {scheme.upper()}_PROXY to one, or add {host} to NO_PROXY."
        )
    return proxy if "://" in proxy else f"http://{proxy}"


def ca_bundles() -> tuple[str, ...]:
    return tuple(filter(None, map(os.getenv, CA_BUNDLES)))


@lru_cache(maxsize=4)
def trusting(bundles: tuple[str, ...]) -> ssl.SSLContext:
    """The system's authorities, certifi's (some Pythons see no others) and the user's own."""
    import certifi  # only https needs it

    context = ssl.create_default_context()
    for bundle in (certifi.where(), *bundles):
        try:
            context.load_verify_locations(
                **{"capath" if Path(bundle).is_dir() else "cafile": bundle}
            )
        except OSError as error:
            raise PrerequisiteFailed(
                f"Cannot read the certificates in {bundle} ({error.strerror}). "
                f"Check {', '.join(name for name in CA_BUNDLES if os.getenv(name) == bundle)}."
            ) from None
    return context


def check_reachable(url: str) -> None:
    """Opens a connection and closes it. No request is sent."""
    address = urlsplit(url)
    address = urlsplit(proxy_for(address.scheme, address.hostname) or url)
    host, port = address.hostname, address.port or (443 if address.scheme == "https" else 80)
    try:
        socket.create_connection((host, port), CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PrerequisiteFailed(
            f"Cannot connect to {host}:{port} ({cause}). Is the server running?"
        ) from None


def is_remote(url: str | None) -> bool:
    return urlsplit(url or "").hostname not in {None, "localhost", "127.0.0.1", "::1"}
