import os
import subprocess
import sys

import psycopg
import pytest

from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.retrieval.server.private import private_postgres
from seatrial.store.postgres import connect
from support.processes import wait_until
from support.server import free_port

HOLD = """
import pathlib, sys
from seatrial.retrieval.server.private import private_postgres
with private_postgres(pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


def test_the_server_is_shared_keeps_its_data_and_stops_after_the_last_user(tmp_path):
    closed = tmp_path / ("a folder's long name é " * 6)
    closed.mkdir(mode=0o700)
    with private_postgres(closed / "pg") as url:
        with private_postgres(closed / "pg") as same, connect(same) as connection:
            assert same == url
            connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
        with connect(url) as connection:
            assert connection.execute("SHOW listen_addresses").fetchone() == ("",)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
    with private_postgres(closed / "pg") as url, connect(url) as connection:
        assert connection.execute("SELECT n FROM seatrial.kept").fetchone() == (7,)
    assert closed.stat().st_mode & 0o777 == 0o700
    assert closed.stat().st_uid == os.geteuid()


def test_the_server_stops_when_its_last_user_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLD, tmp_path / "pg"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as user:
        psycopg.connect(user.stdout.readline().strip()).close()
        user.kill()
    wait_until(lambda: not list(tmp_path.glob("pg/*/postmaster.pid")))


def test_a_bad_address_is_explained_without_its_password(monkeypatch):
    url = f"postgresql://me:made-up-password@127.0.0.1:{free_port()}/db"
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", url)
    with pytest.raises(PrerequisiteFailed, match="SEATRIAL_DATABASE_URL cannot be used") as refused:
        connect(url)
    with pytest.raises(BadInput, match="should look like") as mistyped:
        connect(url.replace("postgresql", "mysql"))
    assert "made-up-password" not in f"{refused.value} {mistyped.value}"
