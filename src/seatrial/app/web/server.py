"""The console and the reports over HTTP."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from seatrial.analysis.standing import standings
from seatrial.app.serve.door import HOST, Connection, Door
from seatrial.app.web import (
    cases,
    changes,
    design,
    flows,
    home,
    judges,
    labels,
    monitors,
    runs,
    suites,
)
from seatrial.app.web.forms import KEPT, Submissions
from seatrial.app.web.frame import Action, Site, Upload, View, Visit, layout
from seatrial.app.web.mends import worded
from seatrial.core.errors import SeatrialError
from seatrial.core.util.process import collecting_seldom
from seatrial.core.util.redaction import redact
from seatrial.reports.html.page import banner, tag
from seatrial.store.damage import explaining_damage

MODULES = home, suites, design, runs, flows, cases, changes, judges, labels, monitors
PAGES = tuple(module.pages for module in MODULES)
VISITOR, YEAR_S = "seatrial-visitor", 365 * 86400
MOST_SENT_BYTES = 100 * 2**20
# Back shows the page as it was, so a form that is sent again from there is known as the same.
HEADERS = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}


class Console:
    def __init__(self, site: Site, door: Door) -> None:
        self.site, self.door, self.workspace = site, door, site.catalogue.workspace
        self.submissions = Submissions(self.workspace)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guarded], client_max_size=MOST_SENT_BYTES)
        for pages in PAGES:
            for path, view in pages.views.items():
                app.router.add_get(_pattern(path), partial(self._show, view))
            for path, action in pages.actions.items():
                app.router.add_post(_pattern(path), partial(self._act, action))
        app.router.add_get("/api/suites", self._suites)
        app.router.add_get(r"/{name:[A-Za-z0-9_][A-Za-z0-9_.-]{0,200}}.html", self._report)
        return app

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in request.headers.items()}
        ends = (request.get_extra_info(end, (HOST, 0)) for end in ("peername", "sockname"))
        if reply := self.door.answer(request.method, request.raw_path, headers, Connection(*ends)):
            return web.Response(status=reply.status, text=reply.text, headers=reply.headers)
        try:
            with (
                self.workspace.as_current(),
                collecting_seldom(),
                explaining_damage(self.workspace),
            ):
                return await handler(request)
        except SeatrialError as error:
            status, why = (400 if error.exit_code == 2 else 500), redact(str(error))
        except web.HTTPClientError as error:
            status, why = error.status, error.text or ""
        title = "Not found" if status == 404 else "That did not work"
        body = banner("plain", title, worded(why), tag("p", tag("a", "Back to Home", href="/")))
        return _html(layout(Visit(self.site, "/", {}, None), title, body), status)

    def _visit(self, request: web.Request) -> Visit:
        address = str(request.rel_url.without_query_params(KEPT))
        kept = self.submissions.kept.get(request.query.get(KEPT, ""))
        values, visitor = {**request.query, **request.match_info}, request.cookies.get(VISITOR)
        return Visit(self.site, address, values, kept, visitor=visitor or secrets.token_hex(8))

    async def _show(self, view: View, request: web.Request) -> web.Response:
        visit = self._visit(request)
        response = _html(await asyncio.to_thread(view, visit))
        response.set_cookie(VISITOR, visit.visitor, max_age=YEAR_S, httponly=True, samesite="Lax")
        return response

    async def _act(self, action: Action, request: web.Request) -> web.Response:
        visit, files = self._visit(request), {}
        for name, value in (await request.post()).items():
            if isinstance(value, str):
                visit.form.add(name, value.replace("\r\n", "\n"))  # as it was typed
            elif isinstance(value, web.FileField):
                with value.file:
                    files[name] = Upload(value.filename, value.file.read())
        earlier = self.submissions.kept.get(visit.form.get("_kept", ""))
        visit.files = {**earlier.files, **files} if earlier else files
        raise web.HTTPSeeOther(await asyncio.to_thread(self.submissions.submit, action, visit))

    async def _suites(self, _: web.Request) -> web.Response:
        found = await asyncio.to_thread(
            lambda: standings(self.workspace, self.site.catalogue.known())
        )
        return web.json_response(
            [{"name": each.name, "verdict": each.verdict, "state": each.state} for each in found]
        )

    async def _report(self, request: web.Request) -> web.Response:
        page = await asyncio.to_thread(runs.report, self.workspace, request.match_info["name"])
        return web.Response(body=page, content_type="text/html", charset="utf-8", headers=HEADERS)


def _pattern(path: str) -> str:
    """By default a part of a path may hold no braces."""
    return re.sub(r"\{([a-z_]+)\}", r"{\1:[^/]+}", path)


def _html(markup: str, status: int = 200) -> web.Response:
    return web.Response(text=str(markup), status=status, content_type="text/html", headers=HEADERS)


@asynccontextmanager
async def serving_console(site: Site, port: int, door: Door) -> AsyncIterator[str]:
    """Yields the address: on `port` if it is free, and else on any."""
    with suppress(SeatrialError):  # so that the first visitor waits for no import or table to open
        await asyncio.to_thread(home.home, Visit(site, "/", {}, None))
    runner = web.AppRunner(Console(site, door).application(), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError:
            await web.TCPSite(runner, HOST, 0).start()
        yield f"http://{HOST}:{runner.addresses[-1][1]}"
    finally:
        await runner.cleanup()
