"""Calling users' own functions, sync or async, as a target, an evaluator or a tool."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, is_dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
from pydantic import AfterValidator, Field

from seatrial.clients.component import BindContext, Component
from seatrial.clients.loop import in_thread
from seatrial.clients.user_code.load import (
    describe,
    load_function,
    locate,
    source_fingerprint,
    valid_reference,
)
from seatrial.core.case import Case
from seatrial.core.errors import CallFailed, TargetCrashed
from seatrial.core.util.text import did_you_mean

# By name, so that the errors of every HTTP library and model SDK are known without importing it.
_NETWORK_FAULTS = {
    "TimeoutError", "ConnectionError", "gaierror", "SSLError", "URLError", "HTTPException",
    "HTTPError", "RequestException", "ClientError", "APIConnectionError", "APIStatusError",
    "APITimeoutError", "Timeout", "CallFailed",
}  # fmt: skip


class Function:
    """Fills each parameter by its name. The first gets `first`, unless its name is on offer."""

    def __init__(self, function: Callable[..., Any], first: str, offered: Collection[str]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._offered = {first, "case", *offered}
        kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        parameters = inspect.signature(function).parameters.values()
        self._parameters = [p for p in parameters if p.kind not in kinds]
        self._sources = {p.name: p.name for p in self._parameters}
        names = list(self._sources)
        if names and first not in names and names[0] not in self._offered:
            self._sources[names[0]] = first

    def problem_with(self, case: Case) -> str | None:
        for parameter in self._parameters:
            source = self._sources[parameter.name]
            needed = parameter.default is parameter.empty and source not in self._offered
            if needed and not case.has(source):
                hint = did_you_mean(source, [*self._offered, *case.names])
                return f'the function takes "{source}", and the case has no such column.{hint}'
        return None

    def takes(self, name: str) -> bool:
        return name in self._sources.values()

    async def __call__(self, case: Case, values: Mapping[str, Any]) -> Any:
        """Raises CallFailed for a network fault, and TargetCrashed for any other exception."""
        given = {"case": case, **values}
        args, kwargs = [], {}
        for parameter in self._parameters:
            source = self._sources[parameter.name]
            value = given[source] if source in given else case.get(source, parameter.default)
            if isinstance(value, dict | list | Case):  # so that no function changes a shared case
                value = msgspec.convert(msgspec.to_builtins(value), type(value))
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                kwargs[parameter.name] = value
        return await call(self._function, self._is_async, args, kwargs)


async def call(
    function: Callable[..., Any], is_async: bool, args: list[Any], kwargs: dict[str, Any]
) -> Any:
    try:
        if is_async:
            returned = await function(*args, **kwargs)
        else:
            returned = await in_thread(lambda: function(*args, **kwargs))
        if inspect.isawaitable(returned):
            returned = await returned
        if inspect.isasyncgen(returned):
            returned = "".join([str(piece) async for piece in returned])
        elif inspect.isgenerator(returned):
            returned = await in_thread(lambda: "".join(map(str, returned)))
        return as_data(returned)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # our own timeout, not the function's doing
        raise _classified(error) from None


def as_data(value: Any) -> Any:
    """JSON data from whatever a function returns: a dataclass, a pydantic model, an array."""

    def unknown(item: Any) -> Any:
        if hasattr(item, "model_dump"):
            return item.model_dump(mode="json")
        if hasattr(item, "tolist"):
            return item.tolist()
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        raise TypeError(f"it returned a {type(item).__name__}, which is not text or JSON data")

    if type(value) is str:
        return value
    return msgspec.to_builtins(value, enc_hook=unknown, str_keys=True)


def _classified(error: BaseException) -> Exception:
    cause: BaseException | None = error
    for _ in range(8):
        if cause is None:
            break
        response = getattr(cause, "response", None)
        status = _status(cause) or _status(response)
        if status or _NETWORK_FAULTS.intersection(kind.__name__ for kind in type(cause).__mro__):
            headers = getattr(response, "headers", None) or getattr(cause, "headers", None) or {}
            return CallFailed(describe(error), status, headers.get("Retry-After"))
        cause = cause.__cause__
    return TargetCrashed(describe(error))


def _status(holder: Any) -> int | None:
    values = (getattr(holder, name, None) for name in ("status_code", "status"))
    return next((v for v in values if isinstance(v, int) and 400 <= v < 600), None)


class FunctionComponent(Component):
    function: Annotated[str, AfterValidator(valid_reference)] = Field(
        description="FILE.py:NAME or MODULE:NAME."
    )

    def bind(self, bind_context: BindContext) -> Self:
        bound = self.replace(function=locate(self.function, bind_context.folder))
        _ = bound.loaded, bound.fingerprint  # both as the file is now
        return bound

    def identity(self) -> Any:
        return super().identity() | {"function": source_fingerprint(self.function)}

    @property
    def code(self) -> str:
        return self.function

    @cached_property
    def loaded(self) -> Callable[..., Any]:
        return load_function(self.function)
