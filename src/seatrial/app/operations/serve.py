"""Serving a workspace: to Prefect's UI, to a team's work pool, or to an assistant over MCP."""

import asyncio
import json
import os
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field, field_validator
from rich.console import Console
from yarl import URL

from seatrial.app.assistant.permissions import Permissions
from seatrial.app.launch import configured_server, is_same_server, ready_environment, use_prefect
from seatrial.app.serve.door import HOST, Door
from seatrial.app.serve.prefect_server import is_listening, running_server
from seatrial.clients.streams import say_unredacted
from seatrial.core.errors import BadInput
from seatrial.core.served import Served, claim_serving
from seatrial.core.spec.base import Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.process import require_posix
from seatrial.core.util.redaction import remember, remember_environment
from seatrial.core.util.text import printable
from seatrial.core.workspace import Workspace
from seatrial.reports.terminal.console import line
from seatrial.suites.catalogue import Catalogue, Listed


class Suites(Spec):
    suites: Annotated[tuple[str, ...], Positional] = Field(
        (), description="Suites to serve. By default, those below this folder and saved ones."
    )


class Serve(Suites):
    """Start Prefect's server, or join the configured one. Run the deployments and the console."""

    port: int = Field(
        4200, ge=1, le=65534, description="Prefect's. The console takes the next one."
    )
    proxy: str = Field(
        "", description="Where your team's proxy serves the console, such as https://evals.example."
    )

    @field_validator("proxy")
    @classmethod
    def _as_origin(cls, address: str) -> str:
        """As a browser writes it."""
        if not re.fullmatch(r"(https?://[A-Za-z0-9.-]+(:\d{1,5})?/?)?", address):
            raise ValueError("should be http:// or https:// and a host, with no path.")
        return address and str(URL(address).origin())


class Deployments(Suites):
    """Print a prefect.yaml that holds the deployments and your suites' schedules."""

    pool: str = Field("seatrial", min_length=1, description="The work pool's name.")


def serve(workspace: Workspace, request: Serve) -> Served:
    def say(text: str) -> None:
        say_unredacted(printable(text))

    require_posix("`seatrial serve`", "use WSL, or give `seatrial deployments` to a work pool")
    if request.suites:
        _read(workspace, request)
    with claim_serving(workspace) as make_known, ExitStack() as started:
        server = configured_server(workspace)
        door, port = replace(Door.of(workspace), proxy=request.proxy), request.port
        remember(door.token)
        is_at_our_port = server and is_same_server(server, f"http://{HOST}:{port}/api")
        if owns_prefect := server is None or bool(is_at_our_port and not is_listening(port)):
            say("Starting Prefect's server.")
            api = started.enter_context(running_server(workspace, port, Door(door.token)))
            os.environ.update(PREFECT_API_URL=api, PREFECT_API_AUTH_STRING=door.token)
        os.environ.update(workspace.environment(), SEATRIAL_SERVED=json.dumps(request.suites))
        use_prefect(workspace, temporary_server=False)
        from seatrial.app.serve.deployments import serve_until_stopped

        return asyncio.run(
            serve_until_stopped(
                workspace, request.suites, port + 1, door, owns_prefect, make_known, say
            )
        )


def deployments(workspace: Workspace, request: Deployments) -> dict[str, Any]:
    suites = _read(workspace, request)
    ready_environment()
    from seatrial.flows.deployments import project_file

    project, problems = project_file(suites)
    if problems:
        raise BadInput.listing(problems)
    project["definitions"]["work_pool"]["name"] = request.pool  # every deployment shares it
    return project


def _read(workspace: Workspace, request: Suites) -> list[Listed]:
    suites, problems = Catalogue(workspace, request.suites).refresh()
    if problems:
        raise BadInput.listing(problems)
    return suites


def show_stopped(console: Console, _: Served) -> None:
    line(console, "Stopped.")


def show_project(console: Console, project: dict[str, Any]) -> None:
    console.file.write(yaml.safe_dump(project, sort_keys=False))


class ServeMcp(Permissions):
    """Let an assistant build and run evals, over MCP on standard input and output."""

    folder: Path | None = Field(None, description="The project's folder, if it is not this one.")


def mcp(workspace: Workspace, request: ServeMcp) -> None:
    if request.folder is not None:
        try:
            os.chdir(request.folder.expanduser())
        except OSError as error:
            raise BadInput(f"Cannot work in {request.folder}: {error.strerror}.") from None
        workspace = Workspace.current()
    from seatrial.app.assistant.context import (
        AssistantContext,  # --help needs neither the SDK nor the pipeline
    )
    from seatrial.app.assistant.server import serve

    remember_environment()
    serve(AssistantContext(workspace, request))


OPERATIONS = [
    Operation("serve", Serve, serve, show_stopped),
    Operation("deployments", Deployments, deployments, show_project),
    Operation("mcp", ServeMcp, mcp, owns_stdout=True),
]
