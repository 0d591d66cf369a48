"""Carrying out an operation of the registry by its name, for the interfaces other than the CLI."""

from collections.abc import Mapping
from typing import Any

from seatrial.app.launch import forgetting_server
from seatrial.app.registry import COMMANDS, operations_of
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import validated
from seatrial.core.spec.operation import Operation
from seatrial.core.util.process import collecting_seldom
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.store.damage import explaining_damage


def find_operation(name: str) -> Operation[Workspace, Any, Any]:
    """By its words on the command line, such as "datasets push"."""
    command = name.partition(" ")[0]
    operations = {each.name: each for each in operations_of(command)} if command in COMMANDS else {}
    if name not in operations:
        hint = did_you_mean(name, operations or COMMANDS)
        raise BadInput(f"There is no operation {quoted(name)}.{hint}")
    return operations[name]


def perform(workspace: Workspace, name: str, values: Mapping[str, Any]) -> Any:
    operation = find_operation(name)
    request = validated(operation.input, values)
    with (
        forgetting_server(),
        workspace.as_current(),
        collecting_seldom(),
        explaining_damage(workspace),
    ):
        return operation.handler(workspace, request)
