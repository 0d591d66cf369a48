"""Threads for users' sync code. A hung one must neither fill a pool nor keep the process alive."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from seatrial.clients.user_code import describe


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
