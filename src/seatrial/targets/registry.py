"""Every type of target."""

from typing import Annotated

from pydantic import BeforeValidator

from seatrial.core.spec.registry import Registry
from seatrial.targets.base import Target

TARGETS: Registry[Target] = Registry(
    Target,
    {
        "recorded": "seatrial.targets.recorded:Recorded",
        "python": "seatrial.targets.python:PythonTarget",
        "command": "seatrial.targets.command:Command",
        "http": "seatrial.targets.http:HttpTarget",
        "echo": "seatrial.targets.echo:Echo",
        "chat": "seatrial.targets.chat:Chat",
        "agent": "seatrial.targets.agent:Agent",
        "tool": "seatrial.targets.tool:ToolTarget",
        "retrieval": "seatrial.targets.retrieval:Retrieval",
    },
    group="seatrial.targets",
)

AnyTarget = Annotated[Target, BeforeValidator(TARGETS.parse)]
