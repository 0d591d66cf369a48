"""A real Prefect server on loopback."""

import json
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

from support.processes import running, wait_until
from support.server import free_port


class PrefectApi:
    def __init__(self, url, home=None, token=None):
        self.url, self.home = url, home
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"} | self.headers
        )
        while True:
            try:
                with urllib.request.urlopen(request, timeout=120) as reply:
                    return json.loads(reply.read() or "null")
            except urllib.error.HTTPError as error:
                if error.code != 503:  # its database is busy: Prefect's own client tries again too
                    raise
                time.sleep(0.1)

    def is_up(self):
        try:
            return self.call("/health")
        except OSError:
            return False


@contextmanager
def prefect_server(home):
    port = free_port()
    environment = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    command = [sys.executable, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    with running(command, home, **environment):
        api = PrefectApi(f"http://127.0.0.1:{port}/api", home)
        wait_until(api.is_up, 240, every=0.25)
        yield api
