import asyncio
import contextvars
import threading

from seatrial.clients.threads import in_thread


def test_threads_are_used_again_and_a_hung_one_holds_up_no_other():
    released = threading.Event()

    async def work():
        hung = asyncio.ensure_future(in_thread(released.wait))
        await asyncio.sleep(0)
        threads = {await in_thread(threading.current_thread) for _ in range(200)}
        assert not hung.done()
        released.set()
        return threads

    assert len(asyncio.run(work())) < 100


def test_one_call_does_not_see_the_context_of_another():
    variable = contextvars.ContextVar("variable", default="unset")

    async def work():
        await in_thread(lambda: variable.set("set"))
        return {await in_thread(variable.get) for _ in range(20)}

    assert asyncio.run(work()) == {"unset"}
