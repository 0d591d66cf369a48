"""Whether a run is a Prefect flow run. Prefect is imported only if it is."""

import atexit
import gc
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from seatrial.clients.reachability import check_reachable
from seatrial.core.definition import Definition
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.served import served
from seatrial.core.workspace import Workspace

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
    atexit.register(gc.freeze)  # or Python ends by collecting Prefect's every class: 0.3 s
    return True


def ready_environment(more: Mapping[str, str] = {}) -> None:
    """To be called before Prefect is imported."""
    for name, value in {**PREFECT_DEFAULTS, **more}.items():
        os.environ.setdefault(name, value)


class MayUsePrefect(Definition):
    prefect: bool = Field(False, description="With no Prefect server, start a temporary one.")
