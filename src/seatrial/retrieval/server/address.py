"""Which PostgreSQL holds the indexes: the user's, or else the workspace's private one."""

from collections.abc import Iterator
from contextlib import contextmanager

from seatrial.core.util.process import require_posix
from seatrial.core.workspace import Workspace
from seatrial.store.postgres import URL_VARIABLE, configured_url


@contextmanager
def database_url(workspace: Workspace) -> Iterator[str]:
    if url := configured_url():
        yield url
        return
    require_posix("The private PostgreSQL", f"set {URL_VARIABLE} to a server with pgvector")
    from seatrial.retrieval.server.private import private_postgres  # needs a Unix

    with private_postgres(workspace.folder("postgres")) as url:
        yield url
