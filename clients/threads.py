"""Threads for users' sync code. A hung one must neither fill a pool nor keep the process alive."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from seatrial.clients.user_code import describe

Inbox = SimpleQueue[Callable[[], None]]
_idle: list[Inbox] = []


async def in_thread(work: Callable[[], Any]) -> Any:
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except StopIteration as error:  # a future cannot carry this one
            outcome.set_exception(RuntimeError(describe(error)))
        except BaseException as error:
            outcome.set_exception(error)

    _idle_thread().put(partial(contextvars.copy_context().run, run))
    return await asyncio.wrap_future(outcome)


def _idle_thread() -> Inbox:
    """Starting one holds up the event loop, so those that have finished are used again."""
    with suppress(IndexError):
        return _idle.pop()
    inbox = Inbox()
    threading.Thread(target=_serve, args=[inbox], daemon=True).start()
    return inbox


def _serve(inbox: Inbox) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)
