"""Users' own functions, sync or async, as a target, an evaluator or a tool."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from seatrial.clients.calls import Attempt
from seatrial.clients.component import BindContext, Component
from seatrial.clients.user_code.load import (
    Code,
    Reference,
    TargetCode,
    held_function,
    load_here,
    locate,
)
from seatrial.clients.user_code.runtime import IS_CALLED_FROM_PYTHON, Runtime
from seatrial.clients.user_code.workers import WorkerCode
from seatrial.core.case import Case
from seatrial.core.errors import BadInput
from seatrial.core.spec.base import Text
from seatrial.core.spec.operation import Hidden
from seatrial.core.util.json import without
from seatrial.core.util.text import did_you_mean

_PROPERTIES = [name for name, value in vars(Case).items() if isinstance(value, property)]


class Function:
    """Fills each parameter by its name. The first gets `first`, unless its name is on offer."""

    def __init__(self, code: Code, first: str, offered: Collection[str]) -> None:
        self.code = code
        self._offered = {first, "case", *offered}
        self._sources = {name: name for name in code.parameters}
        names = list(self._sources)
        if names and first not in names and names[0] not in self._offered:
            self._sources[names[0]] = first

    def problem_with(self, case: Case) -> str | None:
        for name, source in self._sources.items():
            if self.code.parameters[name] and source not in self._offered and not case.has(source):
                hint = did_you_mean(source, [*self._offered, *case.names])
                return f'the function takes "{source}", and the case has no such column.{hint}'
        return None

    def takes(self, name: str) -> bool:
        return name in self._sources.values()

    async def __call__(
        self, case: Case, values: Mapping[str, Any], attempt: Attempt | None = None, **how: bool
    ) -> Any:
        """Raises CallFailed for a network fault, and TargetCrashed for any other exception."""
        offered = {"case": case, **values}
        given = {
            name: offered[source] if source in offered else case.get(source)
            for name, source in self._sources.items()
            if self.code.parameters[name] or source in offered or case.has(source)
        }
        if not isinstance(self.code, WorkerCode):
            for name, value in given.items():  # copied, so that no function changes a shared one
                if isinstance(value, dict | list | Case):
                    given[name] = msgspec.convert(msgspec.to_builtins(value), type(value))
        elif "case" in given:
            given["case"] = msgspec.to_builtins(case) | {p: getattr(case, p) for p in _PROPERTIES}
        return await self.code.run("call", attempt, values=given, **how)


class WithCode(Component):
    """It may run a function of the user's, which `code` names."""

    @property
    def is_in_worker(self) -> bool:
        return False

    @cached_property
    def loaded(self) -> Code:
        return load_here(self.code or "")


class Hosted(WithCode):
    """A target or its tool, whose code runs in the target's worker."""

    runtime: Annotated[SkipJsonSchema[Runtime], Hidden] = Runtime()  # filled in by `bind`

    def bind(self, bind_context: BindContext) -> Self:
        runtime = self.within(bind_context).runtime
        if held_function(self.code or ""):
            if runtime.python:
                raise BadInput("a function object cannot run in another `python`. Name its file.")
        elif self.code and ".py:" not in self.code:
            runtime = runtime.replace(folder=runtime.folder or str(bind_context.folder))
        placed = self if runtime == self.runtime else self.replace(runtime=runtime)
        return super(Hosted, placed).bind(bind_context)

    def within(self, bind_context: BindContext) -> BindContext:
        """The context of the parts that it holds."""
        return replace(bind_context, runtime=self.runtime) if self.runtime.spec() else bind_context

    def identity(self) -> Any:
        return without(super().identity(), "runtime", "python")

    @property
    def is_in_worker(self) -> bool:
        return not (self.runtime.in_process or held_function(self.code or ""))

    @cached_property
    def loaded(self) -> Code:
        reference = self.code or ""
        return WorkerCode(reference, self.runtime) if self.is_in_worker else TargetCode(reference)


class Interpreted(Hosted):
    python: Text | None = Field(
        None,
        min_length=1,
        description="The interpreter of its Python code, such as .venv/bin/python.",
    )

    def within(self, bind_context: BindContext) -> BindContext:
        context = super().within(bind_context)
        if self.python and not context.runtime.python:
            python = context.runtime.program(self.python, context.folder)
            runtime = context.runtime.replace(python=python, in_process=False)
            return replace(context, runtime=runtime)
        return context


class FunctionComponent(WithCode):
    function: Reference = Field(description="FILE.py:NAME or MODULE:NAME.")

    def bind(self, bind_context: BindContext) -> Self:
        reference = locate(self.function, bind_context.folder, bind_context.runtime.root)
        bound = self.replace(function=reference)
        _ = bound.loaded, bound.fingerprint  # both as the file is now
        return bound

    def identity(self) -> Any:
        return super().identity() | {"function": self.loaded.fingerprint}

    @property
    def code(self) -> str:
        return self.function


def left_in_process(targets: Mapping[str, Component], chosen: Collection[str]) -> str | None:
    """The only target with Python code, if a caller in Python may have patched that code."""
    with_code = [
        name
        for name, target in targets.items()
        if name in chosen or not chosen
        if target.code
        or getattr(target, "agent", None)
        or any(tool.type in {"python", "saved"} for tool in target.components())
    ]
    return with_code[0] if len(with_code) == 1 and IS_CALLED_FROM_PYTHON.get() else None


def files_loaded_here(components: Iterable[Component]) -> list[Path]:
    here = (c.code or "" for c in components if isinstance(c, WithCode) and not c.is_in_worker)
    return [Path(place) for code in here if (place := code.rpartition(":")[0]).endswith(".py")]
