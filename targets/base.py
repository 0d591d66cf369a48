"""What every target is."""

from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.meter import Meter
from seatrial.clients.parts import Part
from seatrial.core.case import Case
from seatrial.core.definition import Text, Texts
from seatrial.core.fingerprint import files_fingerprint, fingerprint
from seatrial.core.json_data import without
from seatrial.core.trace import Trace


class Target(Part):
    version: Text | None = Field(None, description="Change it whenever the target's answers may.")
    depends_on: Texts = Field((), description="Files, folders or globs that decide its answers.")
    max_call_cost: float | None = Field(
        None,
        ge=0,
        description="The most that one call to your own code or service costs, for a cost cap.",
    )

    live: ClassVar[bool] = True

    is_users_own: ClassVar[bool] = True
    """Whether it is code or a service whose version and cost Seatrial cannot see."""
    judged_by_default: ClassVar[bool] = False
    """Whether a case whose `expected` no evaluator reads gets the default judge."""

    async def answer(self, case: Case, attempt: Attempt) -> Trace:
        """Raises TargetCrashed for its own fault, and a CaseError for anyone else's."""
        raise NotImplementedError

    @cached_property
    def fingerprint(self) -> str:
        identity = self.identity()
        if isinstance(identity, dict):
            identity = without(identity, "depends_on", "max_call_cost")
        if not (self.version or self.depends_on):
            return fingerprint(identity)
        return fingerprint([identity, self.version, list(map(files_fingerprint, self.depends_on))])

    @property
    def is_opaque(self) -> bool:
        """Whether its answers can change while its fingerprint does not."""
        return self.is_users_own and not (self.version or self.depends_on)

    def stored_in(self) -> dict[str, str]:
        """For one that is not live: where each part of its answers comes from."""
        return {"output": self.fingerprint}

    def meter(self, route: str) -> Meter:
        """For a call that is not to a model."""
        return Meter(route, lambda: self.max_call_cost)

    def variants(self, name: str) -> dict[str, "Target"]:
        """The runs that it stands for, by name, the baseline first. A variant's is itself."""
        return {name: self}

    @property
    def takes_model(self) -> bool:
        return False

    def with_model(self, model: str) -> Self:
        return self.replace(model=model)

    @property
    def warning(self) -> str | None:
        """What the user must be told before its first call."""
        return None

    @property
    def sandboxed(self) -> bool:
        """False only if it runs, for real, tools that the sandbox would capture."""
        return True
