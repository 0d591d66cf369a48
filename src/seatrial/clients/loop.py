"""The one event loop on which a process makes all its calls, and threads for sync code."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from seatrial.clients.user_code.load import describe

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


async def in_thread(work: Callable[[], Any]) -> Any:
    """Each on a new one, so that no case finds what another left there, such as a closed loop."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except StopIteration as error:  # a future cannot carry this one
            outcome.set_exception(RuntimeError(describe(error)))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(outcome)
