"""Which PostgreSQL holds the indexes: the user's, or else the workspace's private one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.workspace import Workspace
from seatrial.store.postgres import URL_VARIABLE, configured_url


@contextmanager
def database_url(workspace: Workspace) -> Iterator[str]:
    if url := configured_url():
        yield url
        return
    if os.name != "posix":
        raise PrerequisiteFailed(f"The private PostgreSQL needs a Unix. Set {URL_VARIABLE}.")
    from seatrial.retrieval.server.private import private_postgres  # needs a Unix

    with private_postgres(workspace.folder("postgres")) as url:
        yield url
