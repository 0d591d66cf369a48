"""Whether a server can be reached, found without loading an HTTP client."""

import socket
from functools import lru_cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from seatrial.core.errors import PrerequisiteFailed

CONNECT_TIMEOUT_S = 5


@lru_cache(maxsize=256)
def proxy_for(scheme: str, host: str | None) -> str | None:
    # aiohttp's trust_env looks this up again, in a thread, for every request.
    return None if not host or proxy_bypass(host) else getproxies().get(scheme)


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
