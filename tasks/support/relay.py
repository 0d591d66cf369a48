"""Letting a cancelled flow run on a work pool wait for its calls in flight.

A process worker sends the run's process group SIGTERM, and 30 s later SIGKILL, with no setting for
it. So the process that it started becomes a relay, and Prefect's engine starts again outside that
group. The relay passes on SIGTERM and the exit code, and takes the SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
import time

CANCEL_WITHIN_S = 900
ENGINE = ["-m", "prefect.engine"]
RELAY = "seatrial_relay"  # an option of the engine's interpreter: the relay's process ID


def outlast_the_workers_kill() -> None:
    """Called as the engine imports a flow, before the flow run has begun."""
    from prefect._internal import control_listener  # the relay itself has no need of Prefect

    if sys.orig_argv[2:] == ENGINE and (relay := sys._xoptions.get(RELAY)):
        threading.Thread(target=_end_long_after, args=[int(relay)], daemon=True).start()
    is_ours = os.environ.get("PREFECT__FLOW_ENTRYPOINT", "").startswith("seatrial.flows.")
    is_a_pools = sys.orig_argv[1:] == ENGINE and "SEATRIAL_SERVED" not in os.environ
    # The engine has taken these from its environment. By them it tells the worker how it ended.
    port, token = (getattr(control_listener, f"_configured_{n}", None) for n in ("port", "token"))
    if os.name == "posix" and is_ours and is_a_pools and token:
        control = {"PREFECT__CONTROL_PORT": str(port), "PREFECT__CONTROL_TOKEN": token}
        os.execve(sys.executable, [sys.executable, "-I", __file__], os.environ | control)


def _end_long_after(relay: int) -> None:
    """The worker can no longer end a run that hangs."""
    while os.getppid() == relay:
        time.sleep(1)
    time.sleep(CANCEL_WITHIN_S)
    os.killpg(0, signal.SIGKILL)


def _relay() -> None:
    command = [sys.executable, f"-X{RELAY}={os.getpid()}", *ENGINE]
    engine = subprocess.Popen(command, start_new_session=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: os.killpg(engine.pid, received))
    code = engine.wait()
    sys.exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    _relay()
