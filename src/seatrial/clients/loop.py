"""The one event loop on which a process makes all its calls, and threads for sync code."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from seatrial.clients.user_code.load import describe

T = TypeVar("T")
_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_stays_on_loop = contextvars.ContextVar("stays_on_loop", default=False)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            _loop.set_default_executor(_Executor())
            threading.Thread(target=_loop.run_forever, name="seatrial-calls", daemon=True).start()
    # An empty context, so that users' code does not find itself inside one of our Prefect tasks.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, _loop)


@contextmanager
def first_job_on_loop() -> Iterator[None]:
    """The first job that the block hands to a thread runs at once instead. It must not wait."""
    token = _stays_on_loop.set(True)
    try:
        yield
    finally:
        _stays_on_loop.reset(token)


class _Executor(ThreadPoolExecutor):
    def submit(self, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if not _stays_on_loop.get():
            return super().submit(job, *args, **kwargs)
        _stays_on_loop.set(False)
        done: Future[T] = Future()
        done.set_result(job(*args, **kwargs))
        return done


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
