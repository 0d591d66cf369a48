"""Prefect's server as a child process, which ends when its parent does, however that happens."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from seatrial.app.launch import PREFECT_DEFAULTS
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.workspace import Workspace

HOST = "127.0.0.1"
START_TIMEOUT_S = 240
STOP_TIMEOUT_S = 10


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def running_server(workspace: Workspace, port: int) -> Iterator[str]:
    """Yields the API's address."""
    if is_listening(port):
        raise PrerequisiteFailed(
            f"Port {port} is in use. Choose another with --port. If that is a Prefect server, "
            f"join it: export PREFECT_API_URL=http://{HOST}:{port}/api"
        )
    origin, folder = f"http://{HOST}:{port}", workspace.folder("serve")
    defaults = {
        # Artifacts quote cases, so its database is as private as the workspace.
        "PREFECT_HOME": str(workspace.folder("prefect")),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default any web page may call the API, and so run commands here.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
    }
    with (folder / "prefect.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __spec__.name, str(port)],
            env=PREFECT_DEFAULTS
            | defaults
            | dict(os.environ)
            | {"PREFECT_API_URL": f"{origin}/api"},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C must not stop it before the runs have reported
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise PrerequisiteFailed(f"Prefect's server did not start. See {log.name}")
            time.sleep(0.1)
        yield f"{origin}/api"
    finally:
        server.terminate()
        try:
            server.wait(STOP_TIMEOUT_S)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            server.kill()
            server.wait()


def main(port: int) -> None:
    import uvicorn
    from prefect.server.api.server import create_app
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow_parent, daemon=True).start()
    # A web page that points its own name at this machine gets no answer.
    app = TrustedHostMiddleware(create_app(), allowed_hosts=[HOST, "localhost"])
    uvicorn.run(app, host=HOST, port=port, log_level="warning", timeout_graceful_shutdown=2)


if __name__ == "__main__":
    main(int(sys.argv[1]))
