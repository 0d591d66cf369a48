"""Calling a user's function, the same in a worker and in Seatrial's own process."""

from __future__ import annotations

import asyncio
import base64
import contextvars
import dataclasses
import inspect
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from datetime import date, time, timedelta
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .log_pipe import own_lines
from .spans import disown, recording

if TYPE_CHECKING:
    from .signature import Signature

# By name, so that the errors of every HTTP library and model SDK are known without importing it.
_NETWORK_FAULTS = {
    "TimeoutError", "ConnectionError", "gaierror", "SSLError", "URLError", "HTTPException",
    "HTTPError", "RequestException", "ClientError", "APIConnectionError", "APIStatusError",
    "APITimeoutError", "Timeout", "timeout", "CallFailed",
}  # fmt: skip
STATE = "state"


class Fault(Exception):
    """What went wrong, as JSON data: `load.explained` makes Seatrial's own error of it."""

    def __init__(self, kind: str, message: str, **more: Any) -> None:
        super().__init__(message)
        self.data = {"kind": kind, "message": message, **more}


class Callee:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._signatures: dict[bool, Signature] = {}

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        every = inspect.signature(self._function).parameters.values()
        return [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    def parameters(self) -> dict[str, bool]:
        """Whether each is required."""
        return {p.name: p.default is p.empty for p in self._parameters}

    async def call(self, values: dict[str, Any], traced: bool = False) -> Any:
        """With the parameters' values by name. If `traced`, gives the `value` with its spans."""
        if traced:
            with recording() as recorded:
                value = await self.call(values)
            return {"value": value, **as_data(recorded.as_data())}
        disown()
        args = [
            values.pop(p.name, p.default) for p in self._parameters if p.kind is p.POSITIONAL_ONLY
        ]
        try:
            with own_lines():
                if self._is_async:
                    returned = await self._function(*args, **values)
                else:
                    returned = await in_thread(lambda: self._function(*args, **values))
                if inspect.isawaitable(returned):
                    returned = await returned
                if inspect.isasyncgen(returned):
                    returned = "".join([str(piece) async for piece in returned])
                elif inspect.isgenerator(returned):
                    returned = await in_thread(lambda: "".join(map(str, returned)))
            return as_data(returned)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if getattr(asyncio.current_task(), "cancelling", bool)():
                raise  # our own timeout, not the function's doing
            raise _classified(error) from None

    def declare(self, takes_state: bool) -> dict[str, Any]:
        return self._signature(takes_state).declaration

    def mistakes(self, takes_state: bool, arguments: dict[str, Any]) -> list[Any]:
        return self._signature(takes_state).mistakes(arguments)

    async def use(self, arguments: dict[str, Any], state: dict[str, Any] | None) -> dict[str, Any]:
        """As a tool. It gets copies, so a call that fails leaves no half-made change."""
        hidden = {} if state is None else {STATE: as_data(state)}
        try:
            values = self._signature(bool(hidden)).converted(as_data(arguments))
        except (ValueError, TypeError) as error:
            raise Fault("crash", str(error)) from None
        value = await self.call(values | hidden)
        try:
            return {"value": value, STATE: as_data(hidden.get(STATE))}
        except (TypeError, RecursionError):
            return {"value": value}

    def _signature(self, takes_state: bool) -> Signature:
        if takes_state not in self._signatures:
            from .signature import Signature  # pydantic takes 0.1 s

            try:
                self._signatures[takes_state] = Signature(self._function, [STATE] * takes_state)
            except Exception as error:  # evaluating an annotation can raise anything
                must = "a tool's parameters must be JSON data, dataclasses or pydantic models"
                raise Fault("bad", f"{must}: {str(error).partition('. ')[0][:200]}") from None
        return self._signatures[takes_state]


def function_in(load: Callable[[], ModuleType], place: str, name: str) -> Callable[..., Any]:
    try:
        found: Any = load()
    except ModuleNotFoundError as error:
        raise Fault("missing", f"{place} needs the module {error.name}.") from None
    except (Exception, SystemExit) as error:
        raise Fault("bad", f"{place} cannot be loaded: {described(error)}") from None
    for part in name.split("."):
        if not hasattr(found, part):
            names = [key for key in dir(found) if key[0] != "_" and callable(getattr(found, key))]
            raise Fault("bad", f'{place} has no function "{name}".', wanted=part, names=names)
        found = getattr(found, part)
    if not callable(found):
        raise Fault("bad", f'"{name}" in {place} is not a function.')
    function: Callable[..., Any] = found
    return function


def described(error: BaseException) -> str:
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


async def in_thread(work: Callable[[], Any]) -> Any:
    """Each on a new one, so that no case finds what another left there, such as a closed loop."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except StopIteration as error:  # a future cannot carry this one
            outcome.set_exception(RuntimeError(described(error)))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(outcome)


def as_data(value: Any) -> Any:
    """JSON data from whatever a function returns: a dataclass, a pydantic model, an array."""
    if isinstance(value, Enum):
        return as_data(value.value)
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, dict):
        return {_as_key(as_data(key)): as_data(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [as_data(item) for item in value]
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return as_data(value.tolist())
    if (names := _field_names(type(value))) is not None:
        return {name: as_data(getattr(value, name)) for name in names}
    if isinstance(value, (date, time)):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return f"PT{value.total_seconds():f}".rstrip("0").rstrip(".") + "S"
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    if isinstance(value, str) or type(value).__name__ in ("UUID", "Decimal"):
        return str(value)
    raise TypeError(f"it returned a {type(value).__name__}, which is not text or JSON data")


def _as_key(key: Any) -> str:
    if not isinstance(key, (str, int, float)):
        raise TypeError(f"it returned a dict with the key {key}, which JSON cannot hold")
    return str(key)


def _field_names(kind: Any) -> Any:
    """Of a dataclass, or a class of attrs, msgspec or pydantic 1."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    return getattr(kind, "__struct_fields__", getattr(kind, "__fields__", None))


def _classified(error: BaseException) -> Fault:
    cause: BaseException | None = error
    for _ in range(8):
        if cause is None:
            break
        response = getattr(cause, "response", None)
        status = _status(cause) or _status(response)
        if status or _NETWORK_FAULTS.intersection(kind.__name__ for kind in type(cause).__mro__):
            headers = getattr(response, "headers", None) or getattr(cause, "headers", None) or {}
            wait = headers.get("Retry-After")
            return Fault("outage", described(error), status=status, retry_after=wait and str(wait))
        cause = cause.__cause__
    return Fault("crash", described(error))


def _status(holder: Any) -> int | None:
    values = (getattr(holder, name, None) for name in ("status_code", "status"))
    return next((v for v in values if isinstance(v, int) and 400 <= v < 600), None)
