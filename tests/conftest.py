import os
import secrets

import psycopg
import pytest
from hypothesis import settings

from seatrial.core.util import redaction
from seatrial.retrieval.server.private import private_postgres
from support.embeddings import embeddings_reply
from support.prefect_server import prefect_server
from support.project import Project
from support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A Prefect server takes many seconds to start."""
    for item in items:
        needs_server = {"_prefect_server", "served"} & set(item.fixturenames)
        if needs_server and not item.get_closest_marker("cluster"):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """No test sees the developer's keys, workspace or Prefect server."""
    for name in list(os.environ):
        ours = name.startswith(("PREFECT_", "SEATRIAL_")) and not name.startswith("SEATRIAL_TEST_")
        if ours or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SEATRIAL_HOME", str(tmp_path / ".seatrial"))
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / ".prefect"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(redaction, "_spellings", ())  # or those that an earlier test remembered
    monkeypatch.setattr(redaction, "_runs", {})


@pytest.fixture
def project(tmp_path, capfd, _isolated):
    return Project(tmp_path, capfd)


@pytest.fixture
def serve():
    servers = []

    def start(reply):
        servers.append(Server(reply))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def _prefect_server(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("prefect")) as api:
        yield api


@pytest.fixture
def prefect_api(_prefect_server, _isolated, monkeypatch):
    """Use it with project.process: Prefect reads its settings once, when it is imported."""
    monkeypatch.setenv("PREFECT_API_URL", _prefect_server.url)
    return _prefect_server


@pytest.fixture
def real_model():
    """The endpoint of the small model that .ci/run starts."""
    return os.environ["SEATRIAL_TEST_MODEL_ENDPOINT"]


@pytest.fixture(scope="session")
def _postgres(tmp_path_factory):
    with private_postgres(tmp_path_factory.mktemp("postgres")) as url:
        yield url


@pytest.fixture
def database(_postgres, _isolated, monkeypatch):
    """An empty database, given to Seatrial as a user's own server."""
    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(_postgres, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    url = _postgres.replace("/postgres?", f"/{name}?")
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", url)
    return url


@pytest.fixture
def embedder(serve):
    """A served embedding model; `embedder.chat()` gives the keys that point here."""
    return serve(embeddings_reply)
