"""A pulled manifest on a terminal."""

from typing import Any

from rich.console import Console

from seatrial.core.yaml_writing import to_yaml
from seatrial.reports.terminal import line


def show_pulled(console: Console, pulled: dict[str, Any]) -> None:
    """A manifest is printed exactly, so that it can be sent to a file."""
    if "spec" in pulled:
        console.file.write(to_yaml(pulled))
    else:
        version = pulled.get("revision") or pulled["version"]
        line(console, f"Wrote {pulled['name']}@{version} to {' and '.join(pulled['files'])}.")
