"""A function as a tool, declared by its signature and docstring."""

import inspect
import re
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import ConfigDict, Field, ValidationError, create_model, model_validator

from seatrial.clients.component import BindContext
from seatrial.clients.user_code.call import FunctionComponent, as_data, call
from seatrial.core.errors import BadInput, TargetCrashed
from seatrial.core.scenario import changed_paths
from seatrial.core.spec.base import UntitledSchema, mistakes
from seatrial.core.util.text import excerpt
from seatrial.targets.tools.base import Tool, ToolResult, Use

_SECTION = re.compile(r"^(Args|Arguments|Parameters|Returns|Raises):?$|^:param ", re.MULTILINE)
STATE = "state"


class Signature:
    """`hidden` parameters are filled by Seatrial, and the model never hears of them."""

    def __init__(self, function: Callable[..., Any], hidden: Collection[str] = ()) -> None:
        docstring = inspect.getdoc(function) or ""
        self.description = _SECTION.split(docstring)[0].strip()
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            self.parameters = {
                p.name: p for p in parameters if p.kind not in {p.VAR_POSITIONAL, p.VAR_KEYWORD}
            }
            # Under aliases, as a parameter may be called json, copy or _private.
            self._fields = {f"p{i}": n for i, n in enumerate(self.parameters) if n not in hidden}
            fields = {k: _field(self.parameters[n], docstring) for k, n in self._fields.items()}
            takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
            config = ConfigDict(extra="allow" if takes_any else "forbid")
            self._model = create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=UntitledSchema)
        except Exception as error:  # evaluating an annotation can raise anything
            raise BadInput(
                "a tool's parameters must be JSON data, dataclasses or pydantic models: "
                + excerpt(str(error).partition(". ")[0], 200)
            ) from None
        del self.schema["title"]

    def misfit(self, arguments: dict[str, Any]) -> str | None:
        try:
            self._model.model_validate(arguments)
        except ValidationError as error:
            return " ".join(why for _, why in mistakes(error))
        return None

    def bound(
        self, arguments: dict[str, Any], hidden: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Positional and keyword arguments, each of the type that the function asks for."""
        parsed = self._model.model_validate(arguments)
        values = {name: getattr(parsed, key) for key, name in self._fields.items()}
        values = (parsed.model_extra or {}) | values | hidden
        positional = [n for n, p in self.parameters.items() if p.kind is p.POSITIONAL_ONLY]
        return [values.pop(name) for name in positional], values


def _field(parameter: inspect.Parameter, docstring: str) -> Any:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    entry = rf"^(?::param )?( *){parameter.name}(?: \(.*?\))?: +(.+(?:\n\1 +\S.*)*)"
    described = re.search(entry, docstring, re.MULTILINE)
    more: dict[str, Any] = {"description": " ".join(described[2].split())} if described else {}
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name, **more)], default


class FunctionTool(Tool):
    @property
    def _function(self) -> Callable[..., Any]:
        raise NotImplementedError

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self._function, [STATE] if self.takes_state else [])

    def declaration(self) -> dict[str, Any]:
        described = self.description or self._signature.description
        return super().declaration() | {
            **({"description": described} if described else {}),
            "parameters": self.parameters or self._signature.schema,
        }

    def problem_with_arguments(self, arguments: dict[str, Any]) -> str | None:
        return super().problem_with_arguments(arguments) or self._signature.misfit(arguments)

    async def run(self, arguments: dict[str, Any], use: Use) -> ToolResult:
        # A copy, so that a call that fails or is retried leaves no half-made change.
        hidden = {STATE: as_data(use.state or {})} if self.takes_state else {}
        try:
            args, kwargs = self._signature.bound(as_data(arguments), hidden)
            is_async = inspect.iscoroutinefunction(self._function)
            value = await call(self._function, is_async, args, kwargs)
        except (TargetCrashed, ValidationError) as error:
            return ToolResult(error=str(error))
        try:
            state = as_data(hidden[STATE]) if hidden else None
        except (TypeError, RecursionError):
            raise TargetCrashed(
                f"{self.name} put something that is not JSON in the state"
            ) from None
        return ToolResult(
            value, state=state if hidden and changed_paths(use.state, state) else None
        )


class PythonTool(FunctionComponent, FunctionTool):
    """Its name, description and parameters come from the function, unless they are given."""

    type: Literal["python"]
    state_only: bool = Field(
        False, description="It touches nothing but its `state` parameter, so the sandbox runs it."
    )
    uses_state: bool = Field(False, description="It gets `state`, but may touch more than that.")

    @model_validator(mode="before")
    @classmethod
    def _named_after_the_function(cls, given: Any) -> Any:
        if isinstance(given, dict) and "name" not in given:
            name = str(given.get("function")).rpartition(":")[2].rpartition(".")[2]
            return given | {"name": name}
        return given

    def bind(self, bind_context: BindContext) -> Self:
        bound = super().bind(bind_context)
        state = bound._signature.parameters.get(STATE)
        if self.takes_state and state is None:
            raise BadInput(f'{self.name} is to get the state, so it needs a parameter "state".')
        kind = state and (get_origin(state.annotation) or state.annotation)
        if kind in (dict, inspect.Parameter.empty) and not (self.takes_state or self.parameters):
            raise BadInput(
                f'{self.name} has a parameter "state". If that is the scenario\'s state, say '
                "state_only: true or uses_state: true. If the model fills it in, give it a type."
            )
        return bound

    @property
    def harmless(self) -> bool:
        return self.read_only or self.state_only

    @property
    def takes_state(self) -> bool:
        return self.state_only or self.uses_state

    @property
    def _function(self) -> Callable[..., Any]:
        return self.loaded
