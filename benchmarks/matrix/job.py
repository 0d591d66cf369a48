"""One use of a feature, as each interface asks for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

CallTool = Callable[..., Any]


@dataclass
class Job:
    command: str
    did_the_work: Callable[[str], bool]
    """Takes the reply as text."""
    arguments: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    python: Callable[[], Any] | None = None
    """By default, `seatrial.call` with the command."""
    tools: Callable[[CallTool], Any] | None = None
    """By default, the command as a tool, through `--expose`."""
    deployment: tuple[str, dict[str, Any]] | None = None
    page: str | None = None
    """What `seatrial serve` offers in place of a deployment."""
