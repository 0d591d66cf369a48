"""JSON Schemas that accept what Seatrial accepts, short forms included."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from seatrial.core.spec.base import UntitledSchema, as_list, as_plain, as_typed
from seatrial.core.spec.operation import Hidden
from seatrial.core.spec.registry import Registry

DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TEXT = {"type": "string"}


class _Plain(UntitledSchema):
    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that is not JSON is left out, which needs no warning."""


class _AsWritten(_Plain):
    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        strict = super().function_before_schema(schema)
        function = schema["function"]["function"]
        if function is as_list:
            return {"anyOf": [strict, strict.get("items", {})]}
        if function is as_typed and strict.get("type") == "string":
            return strict | {"type": ["string", "number", "boolean"]}
        # Any other conversion of one field reads a short form, which is a text.
        whole_model = schema["schema"]["type"] in {"model-fields", "function-before"}
        of_registry = isinstance(getattr(function, "__self__", None), Registry)
        if whole_model or of_registry or function in {as_plain, as_typed} or not strict:
            return strict
        return {"anyOf": [strict, _TEXT]}


def input_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_Plain)
    for name, field in model.model_fields.items():
        if Hidden in field.metadata:
            schema["properties"].pop(field.alias or name, None)
    return {"$schema": DIALECT, **schema}


def suite_schema() -> dict[str, Any]:
    # Imported here: describing an operation needs none of the parts' libraries.
    from seatrial.evaluators.registry import EVALUATORS
    from seatrial.suites.suite import Suite
    from seatrial.targets.registry import TARGETS
    from seatrial.targets.tools.registry import TOOLS

    registries: dict[str, Registry[Any]] = {
        "Evaluator": EVALUATORS,
        "Target": TARGETS,
        "Tool": TOOLS,
    }
    kinds = {base: {k: r.load(k) for k in r} for base, r in registries.items()}
    models: list[Any] = [Suite, *(model for found in kinds.values() for model in found.values())]
    references, whole = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_AsWritten
    )
    definitions = whole["$defs"]
    for base, found in kinds.items():
        # Unlike anyOf, if-then lets an editor complete and fault the keys of the one type meant.
        branches = [
            {
                "if": {"properties": {"type": {"const": kind}}, "required": ["type"]},
                "then": references[model, "validation"],
            }
            for kind, model in found.items()
        ]
        typed = {"properties": {"type": {"enum": list(found)}}, "required": ["type"]}
        definitions[base] = {"type": "object", **typed, "allOf": branches}
    definitions["PythonTool"]["required"].remove("name")  # by default, its function's
    for model in (*kinds["Evaluator"].values(), *kinds["Target"].values()):
        name = references[model, "validation"]["$ref"].rpartition("/")[2]
        _allow_expansion(definitions[name], is_target=model in kinds["Target"].values())
    suite = definitions.pop("Suite")
    _allow_short_forms(suite)
    return {"$schema": DIALECT, **suite, "title": "Seatrial suite", "$defs": definitions}


def _allow_expansion(component: dict[str, Any], *, is_target: bool) -> None:
    from seatrial.suites.read import PROMPT_KEYS

    keys = component["properties"]
    file = {"type": "object", "properties": {"file": _TEXT}, "required": ["file"]}
    keys |= {key: {"anyOf": [keys[key], file]} for key in PROMPT_KEYS if key in keys}
    if is_target:  # a matrix may give any key that is required
        keys["matrix"] = {"type": "object", "additionalProperties": {"type": "array"}}
        required = {"required": component.pop("required")}
        component |= {"if": {"required": ["matrix"]}, "else": required}


def _allow_short_forms(suite: dict[str, Any]) -> None:
    saved = {
        "type": "object",
        "properties": {"evaluator": _TEXT | {"description": "A saved NAME or NAME@VERSION."}},
        "required": ["evaluator"],
    }
    one = {"anyOf": [{"$ref": "#/$defs/Evaluator"}, _TEXT, saved]}
    parts = suite["properties"]
    parts["evaluators"] = {"anyOf": [{"type": "array", "items": one}, one]}
    fixture: dict[str, Any] = {"properties": {"candidate": {}, "reference": {}, "input": {}}}
    case = {
        "type": "object",
        "properties": {
            "row_key": {"description": "What pairs the case across runs."},
            "input": {"description": "Text, JSON, or a list of chat messages."},
            "expected": {"description": "The reference, or a list of acceptable answers."},
            "assertions": {"items": {"$ref": "#/$defs/Evaluator"}},
            "synthetic": {"description": "True if the case was made up."},
            "name": {"description": "A strict suite's word for row_key."},
            "fixture": fixture,
        },
    }
    parts["cases"] = {"anyOf": [parts["cases"], _TEXT, {"type": "array", "items": case}]}
    # Only a strict suite may leave out its targets.
    suite["required"].remove("targets")
    has_fixture = {"type": "array", "contains": {"required": ["fixture"]}}
    suite |= {"if": {"properties": {"cases": has_fixture}}, "else": {"required": ["targets"]}}
