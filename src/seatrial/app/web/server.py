"""The dashboard and the reports over HTTP, since Prefect's pages cannot link to a file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from seatrial.app.serve.prefect_server import HOST
from seatrial.core.workspace import Workspace
from seatrial.reports.html.dashboard import dashboard, recent_outcomes
from seatrial.reports.html.outcome import write_report
from seatrial.store.outcomes import list_outcomes


@asynccontextmanager
async def serving_reports(workspace: Workspace, port: int, prefect: str) -> AsyncIterator[str]:
    """Yields the address: on `port` if it is free, and else on any."""

    def find(name: str) -> Path:
        path = workspace.folder("reports") / f"{name}.html"
        if path.is_file():
            return path
        for outcome in list_outcomes(workspace, 1, id=name):
            return write_report(workspace, outcome)
        raise web.HTTPNotFound(text="There is no such report.")

    async def index(_: web.Request) -> web.Response:
        suites = await asyncio.to_thread(recent_outcomes, workspace)
        markup = await asyncio.to_thread(dashboard, workspace, suites, prefect)
        return web.Response(text=str(markup), content_type="text/html")

    async def report(request: web.Request) -> web.FileResponse:
        path = await asyncio.to_thread(find, request.match_info["name"])
        return web.FileResponse(path, headers={"Cache-Control": "no-cache"})

    app = web.Application(middlewares=[_only_by_its_own_name])
    app.router.add_get("/", index)
    app.router.add_get("/index.html", index)
    app.router.add_get(r"/{name:[A-Za-z0-9_][A-Za-z0-9_.-]{0,200}}.html", report)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError:
            await web.TCPSite(runner, HOST, 0).start()
        yield f"http://{HOST}:{runner.addresses[-1][1]}"
    finally:
        await runner.cleanup()


@web.middleware
async def _only_by_its_own_name(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Or else a web page could point its own name at this machine, and read the cases."""
    if request.url.host not in {HOST, "localhost"}:
        raise web.HTTPForbidden(text=f"Open this page at {HOST} or localhost.")
    return await handler(request)
