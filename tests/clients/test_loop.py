import asyncio
import threading

import pytest

from seatrial.clients import loop


def test_only_the_first_job_of_the_block_stays_on_the_loop():
    async def where():
        return await asyncio.to_thread(threading.get_ident) == threading.get_ident()

    async def work():
        with loop.first_job_on_loop():
            inside = [await where(), await where()]
        with loop.first_job_on_loop():
            pass
        return [*inside, await where()]

    assert loop.submit(work()).result() == [True, False, False]


def test_a_job_on_the_loop_raises_as_it_would_from_a_thread():
    async def work():
        with loop.first_job_on_loop():
            await asyncio.to_thread(int, "x")

    with pytest.raises(ValueError, match="invalid literal"):
        loop.submit(work()).result()
