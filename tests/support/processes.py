"""Programs that a test starts, and waiting for what they do."""

import os
import subprocess
import time
from contextlib import contextmanager


def wait_until(condition, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every)
    return value


@contextmanager
def running(command, folder, **environment):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "output.log").open("a") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
