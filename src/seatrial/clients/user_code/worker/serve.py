"""A worker's program. Each request and each reply is a JSON object on a line, paired by `id`.

A reply has a `value` or a `fault`, and may gain other keys. The first request sets the worker up.
"""

from __future__ import annotations

import asyncio
import contextvars
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, BinaryIO

from .callee import Callee, Fault, described, function_in
from .imports import Importer
from .log_pipe import start_marking
from .opened import IN_WORKER, listen

MARK = b"\x1eseatrial "  # tells a reply from what the interpreter printed as it started


class Case(SimpleNamespace):
    """Looks like seatrial.Case, whose fields and properties it is given."""

    def __getitem__(self, name: str) -> Any:
        if name in self.columns:
            return self.columns[name]
        role = self.aliases.get(_key(name), _key(name))
        if role in ("row_key", "input", "expected", "synthetic"):
            return getattr(self, role)
        for column, value in self.columns.items():
            if _key(column) == _key(name):
                return value
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if self.has(name) else default

    def has(self, name: str) -> bool:
        with suppress(KeyError):
            return self[name] is not ...
        return False


def _key(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


class Server:
    """Imports on the main thread, as a script would, and calls on an event loop beside it."""

    def __init__(self, replies: BinaryIO, setup: dict[str, Any]) -> None:
        self._replies, self._writing = replies, threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._callees: dict[str, Callee] = {}
        self._variables = len(os.environ)
        threading.Thread(target=self._run_loop, daemon=True).start()
        if sys.version_info < (3, 10):  # noqa: UP036  (a lock belongs to the loop of its import)
            asyncio.set_event_loop(self._loop)
        sys.path[:] = setup["path"] or sys.path
        self._importer = Importer(setup["runtime"])
        IN_WORKER.append(set())
        listen()

    def _run_loop(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # from a task that a function started
                self._loop.run_forever()

    def take(self, request: dict[str, Any]) -> None:
        if request["do"] in ("call", "use", "cancel"):
            self._loop.call_soon_threadsafe(self._start, request, context=contextvars.Context())
            return
        try:
            owner = self if hasattr(self, request["do"]) else self._callee(request)
            self._reply(request, {"value": getattr(owner, request["do"])(**request["with"])})
        except Exception as error:
            self._reply(request, _failed(error))

    def load(self, reference: str, folder: str | None) -> dict[str, Any]:
        place, _, name = reference.rpartition(":")
        function = function_in(lambda: self._importer.load(place, folder), place, name)
        callee = self._callees[reference] = Callee(function)
        return {"parameters": callee.parameters(), **self._importer.sources(place)}

    def environment(self) -> list[str]:
        """The version of Python and of each package."""
        sites = (site for site in sys.path if site.endswith("-packages") and os.path.isdir(site))  # noqa: PTH112
        names = {name for site in sites for name in os.listdir(site)}  # noqa: PTH208
        return [sys.version.split()[0], *sorted(name for name in names if name.endswith("-info"))]

    def blocker(self) -> int | None:
        running = asyncio.current_task(self._loop)
        return next((call for call, task in self._tasks.copy().items() if task is running), None)

    def _callee(self, request: dict[str, Any]) -> Callee:
        return self._callees[request["function"]]

    def _start(self, request: dict[str, Any]) -> None:
        if request["do"] != "cancel":
            self._tasks[request["id"]] = self._loop.create_task(self._call(request))
            return
        if task := self._tasks.get(request["with"]["call"]):
            task.cancel()
        self._reply(request, {"value": None})  # which shows that the loop still turns

    async def _call(self, request: dict[str, Any]) -> None:
        """Runs in a context of its own."""
        given = request["with"]
        if "case" in given.get("values", ()):
            given["values"]["case"] = Case(**given["values"]["case"])
        try:
            reply = {"value": await getattr(self._callee(request), request["do"])(**given)}
        except BaseException as error:
            reply = _failed(error)
        del self._tasks[request["id"]]
        self._reply(request, reply)

    def _reply(self, request: dict[str, Any], reply: dict[str, Any]) -> None:
        if refusal := self._importer.refusal:
            reply = {"fault": Fault("other_checkout", refusal).data}
        # Keys that the app read from its own .env must be hidden too.
        if request["do"] == "load" or "fault" in reply or len(os.environ) != self._variables:
            reply["variables"] = dict(os.environ)
        reply["opened"] = list(IN_WORKER[0])
        IN_WORKER[0].difference_update(reply["opened"])
        try:
            line = json.dumps({"id": request["id"], **reply})
        except (TypeError, ValueError, RecursionError) as error:
            line = json.dumps({"id": request["id"], "opened": reply["opened"], **_failed(error)})
        with self._writing, suppress(BrokenPipeError):
            self._replies.write(MARK + line.encode() + b"\n")
            self._replies.flush()
            if "variables" in reply:
                self._variables = len(reply["variables"])


def _failed(error: BaseException) -> dict[str, Any]:
    return {"fault": (error if isinstance(error, Fault) else Fault("crash", described(error))).data}


def main() -> None:
    # The pipes move out of reach of whatever the code, a C library or a child reads and prints.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(2, 1)
    os.dup2(nothing, 0)
    if hasattr(os, "register_at_fork"):  # or a child that lives on would hide the worker's death
        pipe = replies.fileno()
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, pipe))
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    for number in (signal.SIGINT, signal.SIGTERM):  # Seatrial then awaits the calls in flight
        signal.signal(number, lambda *_: None)
    setup = json.loads(requests.readline())
    if setup["terminal"]:  # for breakpoint()
        with suppress(OSError):
            os.dup2(os.open(setup["terminal"], os.O_RDONLY | os.O_NOCTTY), 0)
    start_marking()
    os.environ.update(setup["environment"])
    server = Server(replies, setup)
    for line in requests:
        server.take(json.loads(line))
