"""An operation: one thing that a user can ask for, through any interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from seatrial.core.spec.base import Spec

if TYPE_CHECKING:
    from rich.console import Console

Context = TypeVar("Context")
In = TypeVar("In", bound=Spec)
Out = TypeVar("Out")


class Positional:
    """Marks a field that the command line takes without a flag."""


class Hidden:
    """Marks a field that Seatrial sets for itself, and that help and schemas leave out."""


@dataclass(frozen=True)
class Bare:
    """Marks an option that may be given with no value, and the value that it then has."""

    value: str


@dataclass(frozen=True)
class Operation(Generic[Context, In, Out]):
    """The handler returns JSON data or structs. If that has an `exit_code`, the CLI uses it."""

    name: str
    input: type[In]
    handler: Callable[[Context, In], Out]  # given the workspace, or an assistant's context
    show: Callable[["Console", Out], None] = lambda console, result: None
    read_only: bool = False
    owns_stdout: bool = False  # it speaks a protocol there, so the CLI neither diverts nor prints

    @property
    def summary(self) -> str:
        return self.input.__doc__ or ""
