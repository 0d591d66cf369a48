"""Where a run happens: here, as a Prefect flow run, or in a process that outlives this one."""

import os
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from seatrial.clients.reachability import check_reachable
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.served import served
from seatrial.core.spec.base import Spec
from seatrial.core.spec.schedule import Channel
from seatrial.core.workspace import Workspace
from seatrial.pipeline.liveness import expect
from seatrial.pipeline.trial import Trial
from seatrial.store.ledger.ledger import Ledger

# Read by Prefect when it is imported. The user's own values win.
PREFECT_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # The terminal shows the verdict. Prefect's log still reaches its server.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
TEMPORARY_SERVER_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
}
START_WITHIN_S = 90


def configured_server(workspace: Workspace) -> str | None:
    """From PREFECT_API_URL, this workspace's `seatrial serve`, or the active Prefect profile."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    if ours := served(workspace):
        return ours.api
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    path = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml")
    try:
        profiles = tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    return str(profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL", "")) or None


def use_prefect(workspace: Workspace, *, temporary_server: bool) -> bool:
    """Readies the environment for importing Prefect, if there is a server to use."""
    server = configured_server(workspace)
    if not (server or temporary_server):
        return False
    if server:
        try:
            check_reachable(server)
        except PrerequisiteFailed as error:
            raise PrerequisiteFailed(f"The Prefect server is not there. {error}") from None
        os.environ["PREFECT_API_URL"] = server
    ready_environment({} if server else TEMPORARY_SERVER_DEFAULTS)
    return True


def ready_environment(more: Mapping[str, str] = {}) -> None:
    """To be called before Prefect is imported."""
    for name, value in {**PREFECT_DEFAULTS, **more}.items():
        os.environ.setdefault(name, value)


class MayUsePrefect(Spec):
    prefect: bool = Field(False, description="With no Prefect server, start a temporary one.")


def start_in_background(trial: Trial, *, temporary_server: bool = False) -> None:
    """The child resumes the trial, as a flow run if there is a Prefect server."""
    with Ledger(trial.workspace) as ledger:
        if not ledger.entry(trial.id).is_open:
            return
        expect(ledger, trial.id, START_WITHIN_S)
    # -P: a file in the user's folder must not stand in for one of our imports.
    command = [sys.executable, "-P", "-m", "seatrial", "resume", trial.id, "--detached"]
    with (trial.workspace.folder("logs") / f"{trial.id}.log").open("ab") as log:
        subprocess.Popen(
            command + ["--prefect"] * temporary_server,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=trial.workspace.environment(),
            start_new_session=True,
        )


def deliver(channel: Channel, subject: str, body: str, data: Mapping[str, Any]) -> None:
    """Only a command that has news to send pays for importing Prefect."""
    ready_environment(TEMPORARY_SERVER_DEFAULTS)  # it starts only to read a saved block
    from seatrial.tasks.support import notify

    notify.deliver(channel, subject, body, data)
