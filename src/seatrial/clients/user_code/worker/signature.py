"""A function as a tool: its declaration, and a model's arguments as the types that it asks for."""

from __future__ import annotations

import dataclasses
import inspect
import json
import re
import sys
from collections.abc import Callable, Collection
from datetime import date, datetime, time
from enum import Enum
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

try:
    from pydantic import ConfigDict, Field, ValidationError, create_model
    from pydantic.json_schema import GenerateJsonSchema

    HAS_PYDANTIC_2 = True
except ImportError:  # in the app's own interpreter
    HAS_PYDANTIC_2 = False

_SECTION = re.compile(r"^(Args|Arguments|Parameters|Returns|Raises):?$|^:param ", re.MULTILINE)
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_FORMATS = {date: "date", datetime: "date-time", time: "time"}


class Signature:
    """`hidden` parameters are filled by Seatrial, and the model never hears of them."""

    def __init__(self, function: Callable[..., Any], hidden: Collection[str]) -> None:
        docstring = inspect.getdoc(function) or ""
        every = _parameters(function)
        named = {p.name: p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        shown = [p for p in named.values() if p.name not in hidden]
        takes_any = any(p.kind is p.VAR_KEYWORD for p in every)
        self._kinds = {p.name: Any if p.annotation is p.empty else p.annotation for p in shown}
        notes = {p.name: _note(p.name, docstring) for p in shown}
        if HAS_PYDANTIC_2:
            schema = self._modelled(shown, notes, takes_any)
        else:
            schema = {
                "type": "object",
                "properties": {n: _schema(kind) | notes[n] for n, kind in self._kinds.items()},
                "required": [p.name for p in shown if p.default is p.empty],
                "additionalProperties": takes_any,
            }
        self.declaration = {
            "description": _SECTION.split(docstring)[0].strip(),
            "schema": schema,
            "finds_mistakes": HAS_PYDANTIC_2,  # or else the schema must
            "dicts": [
                name
                for name, p in named.items()
                if (get_origin(p.annotation) or p.annotation) in (dict, p.empty)
            ],
        }

    def _modelled(self, shown: list[inspect.Parameter], notes: Any, takes_any: bool) -> Any:
        class Untitled(GenerateJsonSchema):
            def field_title_should_be_set(self, schema: Any) -> bool:
                return False

        # Under aliases, as a parameter may be called json, copy or _private.
        fields: dict[str, Any] = {
            f"p{number}": (
                Annotated[self._kinds[p.name], Field(alias=p.name, **notes[p.name])],
                ... if p.default is p.empty else p.default,
            )
            for number, p in enumerate(shown)
        }
        config = ConfigDict(extra="allow" if takes_any else "forbid")
        self._model = create_model("Arguments", __config__=config, **fields)
        schema = self._model.model_json_schema(schema_generator=Untitled)
        del schema["title"]
        return schema

    def mistakes(self, arguments: dict[str, Any]) -> list[Any]:
        """As pydantic lists them."""
        if not HAS_PYDANTIC_2:
            return []
        try:
            self._model.model_validate(arguments)
        except ValidationError as error:
            return list(json.loads(json.dumps(error.errors(), default=str)))
        return []

    def converted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not HAS_PYDANTIC_2:
            return {name: _converted(self._kinds.get(name), v) for name, v in arguments.items()}
        parsed = self._model.model_validate(arguments)
        values = {name: getattr(parsed, f"p{number}") for number, name in enumerate(self._kinds)}
        return dict(parsed.model_extra or {}) | values


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    if sys.version_info >= (3, 10):  # noqa: UP036
        return list(inspect.signature(function, eval_str=True).parameters.values())
    hints = get_type_hints(function, include_extras=True)
    written = inspect.signature(function).parameters.values()
    return [p.replace(annotation=hints.get(p.name, p.empty)) for p in written]


def _note(name: str, docstring: str) -> dict[str, Any]:
    entry = rf"^(?::param )?( *){name}(?: \(.*?\))?: +(.+(?:\n\1 +\S.*)*)"
    found = re.search(entry, docstring, re.MULTILINE)
    return {"description": " ".join(found[2].split())} if found else {}


def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    """Such as list and (int,). Either spelling of a union is "union"."""
    origin, args = get_origin(kind) or kind, get_args(kind)
    if origin is Annotated:
        return _parts(args[0])
    return ("union" if "Union" in str(origin) and args else origin), args


def _schema(kind: Any) -> dict[str, Any]:
    kind, args = _parts(kind)
    if kind is Any or kind in _TYPES:
        return {} if kind is Any else {"type": _TYPES[kind]}
    if kind == "union":
        return {"anyOf": list(map(_schema, args))}
    if kind is Literal or issubclass(kind, Enum):
        return {"enum": list(args) or [member.value for member in kind]}
    if kind in _FORMATS:
        return {"type": "string", "format": _FORMATS[kind]}
    if kind in (list, set):
        return {"type": "array", "items": _schema(args[0] if args else Any)}
    if issubclass(kind, dict):
        return {"type": "object", "additionalProperties": _schema(args[1] if args else Any)}
    if dataclasses.is_dataclass(kind):
        unset = dataclasses.MISSING
        fields = {f.name: f.default is f.default_factory is unset for f in dataclasses.fields(kind)}
    elif hasattr(kind, "parse_obj"):  # pydantic 1
        fields = {name: field.required for name, field in kind.__fields__.items()}
    else:
        raise TypeError(f"{kind.__name__} needs pydantic 2 in this interpreter")
    hints = get_type_hints(kind)
    properties = {name: _schema(hints.get(name, Any)) for name in fields}
    return {"type": "object", "properties": properties, "required": [*filter(fields.get, fields)]}


def _converted(kind: Any, value: Any) -> Any:
    """Of a value that fits the schema."""
    kind, args = _parts(kind)
    if value is None or not (kind == "union" or isinstance(kind, type)):
        return value
    if kind == "union":
        return value if type(value) in args else _converted(args[args[0] is type(None)], value)
    if kind in _FORMATS:
        return kind.fromisoformat(re.sub("Z$", "+00:00", value))
    if kind in (list, set):
        return kind(_converted(args[0] if args else Any, item) for item in value)
    if kind is dict and args:
        return {key: _converted(args[1], item) for key, item in value.items()}
    if hasattr(kind, "parse_obj"):
        return kind.parse_obj(value)
    if hasattr(kind, "__dataclass_fields__"):
        hints = get_type_hints(kind)
        return kind(**{name: _converted(hints.get(name), item) for name, item in value.items()})
    return kind(value) if issubclass(kind, Enum) else value
