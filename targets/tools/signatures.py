"""A function's signature and docstring, as a tool's declaration."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, create_model

from seatrial.core.definition import UntitledSchema, mistakes
from seatrial.core.errors import BadInput
from seatrial.core.text import excerpt

_SECTION = re.compile(r"^(Args|Arguments|Parameters|Returns|Raises):?$|^:param ", re.MULTILINE)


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
