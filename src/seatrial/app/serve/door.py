"""Who may use the two ports of `seatrial serve`: whoever has its token, and no other web page."""

import base64
import hmac
import os
import re
import secrets
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from seatrial.core.util.files import read_text, replacing
from seatrial.core.workspace import Workspace

HOST = "127.0.0.1"
HOST_NAMES = (HOST, "localhost")
COOKIE_LIFE_S = 400 * 24 * 3600  # the most that browsers allow
ESTABLISHED = "01"
LISTS_EVERY_SOCKET = sys.platform == "linux"
SIGN_IN = (
    "Open a link that `seatrial serve` printed, which signs this browser in. "
    "A program sends the header Authorization: Bearer TOKEN."
)
UNKNOWN_USER = (
    "This connection is not from a program of the user who runs `seatrial serve`, as far as the "
    "system tells. Open the link as that user, or in another browser."
)
_last_holder: list[int] = []  # a browser opens all its connections in one process


class Connection(NamedTuple):
    """The address and port at each end of a request."""

    client: tuple[str, int]
    server: tuple[str, int]

    def user(self) -> str | None:
        """The ID of the local user who opened it. None if that cannot be told."""
        return self._listed_user() if LISTS_EVERY_SOCKET else self._holding_user()

    def _listed_user(self) -> str:
        """Empty for one from outside this system, such as that of Windows' browser under WSL."""
        ends = [
            f"{int.from_bytes(socket.inet_aton(address), sys.byteorder):08X}:{port:04X}"
            for address, port in self
        ]
        # A socket that its owner has closed is listed as root's, and in another state.
        _, _, row = Path("/proc/net/tcp").read_text().partition(" ".join([*ends, ESTABLISHED]))
        return row.split(maxsplit=4)[3] if row else ""

    def _holding_user(self) -> str | None:
        """macOS shows sockets only process by process, and only those of one's own user."""
        import psutil  # Linux does without it

        global _last_holder
        for pid in chain(_last_holder, reversed(psutil.pids())):
            with suppress(psutil.Error, OSError, RuntimeError):  # it is another's, or has ended
                process = psutil.Process(pid)
                if any(
                    (each.laddr, each.raddr) == self for each in process.net_connections("tcp4")
                ):
                    _last_holder = [pid]
                    return str(process.uids().real)
        return None


class Reply(NamedTuple):
    """What the door answers, in place of the server behind it."""

    status: int
    text: str
    headers: Mapping[str, str] = {}


@dataclass(frozen=True, repr=False)
class Door:
    token: str
    proxy: str = ""  # the origin at which a team's proxy serves this port

    @classmethod
    def of(cls, workspace: Workspace) -> "Door":
        """The user's own token is never stored or printed: one derived from it stands in."""
        if given := os.environ.get("SEATRIAL_TOKEN", "").strip():
            return cls(_derived(given, "token"))
        path = workspace.folder("serve") / "token"
        if not (token := read_text(path, 2**20).strip() if path.exists() else ""):
            with replacing(path) as file:
                os.fchmod(file.fileno(), 0o600)
                file.write((token := secrets.token_hex(24)).encode())
        return cls(token)

    def link(self, url: str) -> str:
        return f"{url}?token={self.token}"

    def is_token(self, given: str) -> bool:
        return _same(given, self.token) or _same(_derived(given, "token"), self.token)

    def answer(
        self, method: str, target: str, headers: Mapping[str, str], connection: Connection
    ) -> Reply | None:
        """None lets the request in. `target` is its path and query; headers are in lower case."""
        host = headers.get("host", "")
        is_proxied = self._is_proxy(host)
        # Or else a page has pointed its own name here.
        if not (is_proxied or host.partition(":")[0] in HOST_NAMES):
            return Reply(403, f"Open this page at {' or '.join(HOST_NAMES)}.")
        own = self.proxy if is_proxied else f"http://{host}"
        if _is_from_another_origin(method, headers, (own, self.proxy or own)):
            return Reply(403, "Pages of another origin may not use this server.")
        path, _, query = target.partition("?")
        fields = query.split("&")
        tokens = [field for field in fields if field.startswith("token=")]
        is_link = method == "GET" and any(self.is_token(unquote(each[6:])) for each in tokens)
        if is_link and "upgrade" not in headers:
            rest = "&".join(field for field in fields if field not in tokens)
            if not (cookie := self._cookie(host, connection)):
                return Reply(403, UNKNOWN_USER)
            # Lax, so that a link in a notification opens. Its page can do no more than link.
            cookie += f"; Path=/; Max-Age={COOKIE_LIFE_S}; HttpOnly; SameSite=Lax"
            cookie += "; Secure" * own.startswith("https:")
            location = f"/{path.lstrip('/')}?{rest}".removesuffix("?")
            return Reply(303, "", {"Location": own + location, "Set-Cookie": cookie})
        if is_link or self._is_signed_in(headers, connection):
            return None
        return Reply(401, SIGN_IN, {"WWW-Authenticate": "Bearer"})

    def _is_proxy(self, host: str) -> bool:
        return bool(self.proxy) and host.lower() == self.proxy.partition("://")[2]

    def _cookie(self, host: str, connection: Connection) -> str | None:
        """Browsers send it to every port of the host, another user's server included. So it holds
        only for the user who signed in, and not by way of a proxy that answers to another name."""
        # A proxy may well run as a user of its own, and passes everyone's requests on alike.
        if (user := connection.user()) is None and not self._is_proxy(host):
            return None
        value = _derived(self.token, f"cookie {host.partition(':')[0]} {user}")
        return f"seatrial-{_derived(self.token, 'name')[:8]}={value}"

    def _is_signed_in(self, headers: Mapping[str, str], connection: Connection) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(given.strip()):
            return True
        with suppress(ValueError):  # this is how Prefect's clients send PREFECT_API_AUTH_STRING
            if scheme.lower() == "basic" and self.is_token(base64.b64decode(given).decode()):
                return True
        cookies = re.findall(r"(?:^|;)\s*(seatrial-[^;\s]+)", headers.get("cookie", ""))
        wanted = self._cookie(headers["host"], connection) if cookies else None
        return wanted is not None and any(_same(each, wanted) for each in cookies)


def _is_from_another_origin(method: str, headers: Mapping[str, str], own: Sequence[str]) -> bool:
    """Another port is another origin, though it is the same site and so gets the cookie sent."""
    if headers.get("origin", own[0]) not in own:
        return True
    # Images, scripts and frames name no origin. Only a link that a tab follows is let by.
    is_followed_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_own = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    return not (is_own or is_followed_link)


def _derived(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()[:48]


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
