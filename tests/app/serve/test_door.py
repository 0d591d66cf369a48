import base64
import os
import random
import socket
import stat
import subprocess
import sys
from contextlib import ExitStack

import pytest

from seatrial.app.operations.serve import Serve
from seatrial.app.serve.door import Connection, Door
from seatrial.core.workspace import Workspace

DOOR, HOST = Door("t" * 48), "127.0.0.1:4200"
NOBODYS = Connection(("127.0.0.1", 0), ("127.0.0.1", 0))
BEARER = {"authorization": f"Bearer {DOOR.token}"}


@pytest.fixture(autouse=True)
def _nobodys_connection_is_from_outside(monkeypatch):
    if sys.platform != "linux":
        monkeypatch.setattr("seatrial.app.serve.door.LISTS_EVERY_SOCKET", True)
        monkeypatch.setattr(Connection, "_listed_user", lambda _: "")


def status(headers, method="GET", target="/", door=DOOR, connection=NOBODYS):
    reply = door.answer(method, target, {"host": HOST} | headers, connection)
    return reply.status if reply else 200


def cookie_of(door, connection=NOBODYS):
    reply = door.answer("GET", door.link("/"), {"host": HOST}, connection)
    return reply.headers["Set-Cookie"].split(";")[0]


def fetched(site, destination):
    return {"cookie": cookie_of(DOOR), "sec-fetch-site": site, "sec-fetch-dest": destination}


@pytest.mark.parametrize(
    ("headers", "wanted"),
    [
        (BEARER, 200),
        ({"authorization": "Basic " + base64.b64encode(DOOR.token.encode()).decode()}, 200),
        ({"cookie": f'odd="a b; {cookie_of(Door("other"))}; {cookie_of(DOOR)}'}, 200),
        (BEARER | {"origin": f"http://{HOST}"}, 200),
        (fetched("same-origin", "empty"), 200),
        (fetched("cross-site", "document"), 200),
        ({}, 401),
        ({"authorization": "Bearer "}, 401),
        ({"authorization": "Basic é"}, 401),
        ({"authorization": "Bearer " + cookie_of(DOOR).split("=")[1]}, 401),
        ({"cookie": cookie_of(Door("other"))}, 401),
        (BEARER | {"origin": "http://127.0.0.1:4201"}, 403),
        (BEARER | {"origin": "null"}, 403),
        (BEARER | {"host": "localhost.other.invalid:4200"}, 403),
        (fetched("same-site", "iframe"), 403),
        (fetched("same-site", "script"), 403),
    ],
)
def test_who_gets_in(headers, wanted):
    assert status(headers) == wanted


def test_another_page_may_link_here_but_not_post_a_form():
    assert status(fetched("same-site", "document"), "POST") == 403


def test_the_link_sets_a_cookie_and_the_token_leaves_the_address():
    reply = DOOR.answer("GET", f"//a.html?x=%20&token={DOOR.token}&y", {"host": HOST}, NOBODYS)
    assert (reply.status, reply.headers["Location"]) == (303, f"http://{HOST}/a.html?x=%20&y")
    assert "HttpOnly" in reply.headers["Set-Cookie"] and DOOR.token not in str(reply)
    assert status({}, target="/?token=wrong") == 401


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="acts as two users of Linux")
def test_a_cookie_that_reached_another_users_server_is_of_no_use_to_them():
    def connected(user):
        os.seteuid(user)
        try:
            client = socket.create_connection(server.getsockname())
        finally:
            os.seteuid(0)
        return client, Connection(client.getsockname(), client.getpeername())

    with socket.create_server(("127.0.0.1", 0)) as server:
        clients, (first, second, other) = zip(*map(connected, [0, 0, 65534]), strict=True)
        signed_in = {"cookie": cookie_of(DOOR, first)}
        assert [status(signed_in, connection=each) for each in (second, other)] == [200, 401]
        for client in clients:
            client.close()
        assert status(signed_in, connection=other) == 401


@pytest.mark.skipif(os.geteuid(), reason="acts as two users")
def test_it_holds_where_only_ones_own_processes_show_their_sockets(monkeypatch):
    monkeypatch.setattr("seatrial.app.serve.door.LISTS_EVERY_SOCKET", False)
    browser = "import socket, sys; s = socket.socket(); s.connect(('127.0.0.1', {})); input()"
    become = "import encodings.idna, os, socket; os.setgid({0}); os.setuid({0}); "

    def connected(user):
        code = become.format(user) + browser.format(server.getsockname()[1])
        child = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE)
        stack.callback(child.communicate, b"\n")
        return Connection(stack.enter_context(server.accept()[0]).getpeername(), address)

    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as stack:
        address = server.getsockname()
        first, second, other = map(connected, [0, 0, 65534])
        signed_in = {"cookie": cookie_of(DOOR, first)}
        assert [status(signed_in, connection=c) for c in (second, other, first)] == [200, 401, 200]
    assert status(signed_in, connection=first) == 401


def test_a_connection_of_no_known_user_gets_no_cookie_unless_it_is_the_proxys(monkeypatch):
    monkeypatch.setattr("seatrial.app.serve.door.LISTS_EVERY_SOCKET", False)
    assert (status({}, target=DOOR.link("/")), status(BEARER)) == (403, 200)
    proxied = Door(DOOR.token, "https://evals.example")
    assert status({"host": "evals.example"}, target=DOOR.link("/"), door=proxied) == 303


def test_no_garbled_request_gets_in_or_raises():
    chance = random.Random(0)
    pieces = ["Bearer", "Basic", "token=", " ", ";", "=", "&", "%ff", "é", "\udcff", "t" * 47 + "u"]
    for _ in range(500):
        query, *values = ("".join(chance.choices(pieces, k=chance.randrange(5))) for _ in range(3))
        headers = dict(zip(["authorization", "cookie"], values, strict=True))
        assert status(headers, target=f"/?{query}") == 401


def test_a_made_token_is_private_and_survives_a_restart(tmp_path):
    door = Door.of(Workspace.at(tmp_path / "a"))
    assert door == Door.of(Workspace.at(tmp_path / "a")) != Door.of(Workspace.at(tmp_path / "b"))
    assert stat.S_IMODE((tmp_path / "a/serve/token").stat().st_mode) == 0o600


def test_the_users_own_token_opens_it_and_is_neither_stored_nor_printed(tmp_path, monkeypatch):
    made = Door.of(workspace := Workspace.at(tmp_path))
    monkeypatch.setenv("SEATRIAL_TOKEN", "chosen-by-the-user")
    door = Door.of(workspace)
    assert status({"authorization": "Bearer chosen-by-the-user"}, door=door) == 200
    assert status({"authorization": f"Bearer {made.token}"}, door=door) == 401
    assert "chosen" not in door.link("/") and status({}, target=door.link("/"), door=door) == 303


def test_a_named_proxy_is_let_in_and_still_needs_the_token():
    door, own = Door(DOOR.token, "https://evals.example"), {"host": "evals.example"}
    link = door.answer("GET", f"/runs/a?token={door.token}", own, NOBODYS)
    assert link.headers["Location"] == "https://evals.example/runs/a"
    assert "Secure" in link.headers["Set-Cookie"]
    signed = own | {"cookie": link.headers["Set-Cookie"].partition(";")[0]}
    for headers, wanted in [
        (signed | {"origin": "https://evals.example"}, None),
        (signed | {"origin": "http://evals.example"}, 403),
        (signed | {"host": "other.example"}, 403),
        (own, 401),
    ]:
        assert getattr(door.answer("POST", "/", headers, NOBODYS), "status", None) == wanted
    assert DOOR.answer("GET", "/", signed, NOBODYS).status == 403


def test_a_proxy_is_named_by_its_origin_alone(project):
    assert Serve(proxy="https://Evals.example:443/").proxy == "https://evals.example"
    for wrong in ("evals.example", "https://evals.example/console", "http://a:99999"):
        assert project.cli("serve", "--proxy", wrong).code == 2
