"""The four ways to use Seatrial. Each opens on the working folder, and yields what does a job."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal
from harness import SEATRIAL, finished, free_port
from matrix.job import Job
from mcp import Client, StdioServerParameters

import seatrial

POLL_S = 0.1
FINAL_STATES = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}
Opened = Iterator[Callable[[Job], Any]]


@contextmanager
def cli() -> Opened:
    def do(job: Job) -> str:
        values = job.arguments.values()
        words = [word for each in values for word in (each if isinstance(each, list) else [each])]
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in job.options.items()]
        return finished(Path.cwd(), *job.command.split(), *words, *flags).stdout

    yield do


@contextmanager
def python() -> Opened:
    def do(job: Job) -> Any:
        if job.python:
            return job.python()
        return seatrial.call(job.command, **job.arguments, **job.options)

    yield do


@contextmanager
def mcp(exposed: str | None) -> Opened:
    args = [*SEATRIAL[1:], "mcp", "--max-calls=10000000", "--columns=locale,priority"]
    args += ["--expose", exposed] if exposed else []
    server = StdioServerParameters(command=SEATRIAL[0], args=args, env=dict(os.environ))
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):

        def call(tool: str, /, **arguments: Any) -> Any:
            result = portal.call(client.call_tool, tool, arguments)
            if result.is_error:
                raise SystemExit(f"{tool}: {result.content[0].text}")
            return result.structured_content

        def do(job: Job) -> Any:
            if job.tools:
                return job.tools(call)
            return call(job.command.replace(" ", "_"), **job.arguments, **job.options)

        yield do


@contextmanager
def serve(api: str) -> Opened:
    """`seatrial serve` joins the Prefect server at `api`, which spares starting one each time."""
    with (
        tempfile.TemporaryDirectory() as home,
        httpx.Client(base_url=api, timeout=60, trust_env=False) as http,
        subprocess.Popen(
            [*SEATRIAL, "serve", f"--port={free_port()}"],
            env=os.environ | {"PREFECT_API_URL": api, "PREFECT_HOME": home, "SEATRIAL_LINGER": "0"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def do(job: Job) -> str:
            if job.deployment:
                return _final_state(http, *job.deployment)
            return http.get(
                f"{reports}{job.page}", headers={"Authorization": f"Bearer {token}"}
            ).text

        try:
            link = next(line.split()[1] for line in process.stderr if "Console:" in line)
            reports, token = link.split("/?token=")
            yield do
        finally:
            process.terminate()
            process.communicate()


def _final_state(http: httpx.Client, name: str, parameters: dict[str, Any]) -> str:
    def ask(method: str, path: str, body: Any = None) -> Any:
        # Prefect answers 503 while its SQLite is busy. Its own client would then wait for seconds.
        while (reply := http.request(method, path, json=body)).status_code == 503:
            time.sleep(POLL_S)
        return reply.raise_for_status().json()

    deployment = ask("GET", f"/deployments/name/{name}/{name}")["id"]
    run = ask("POST", f"/deployments/{deployment}/create_flow_run", {"parameters": parameters})
    while run["state_type"] not in FINAL_STATES:
        time.sleep(POLL_S)
        run = ask("GET", f"/flow_runs/{run['id']}")
    return json.dumps(run["state"])
