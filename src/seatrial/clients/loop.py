"""The one event loop on which a process makes all its calls."""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="seatrial-calls", daemon=True).start()
    # An empty context, so that users' code does not find itself inside one of our Prefect tasks.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, _loop)
