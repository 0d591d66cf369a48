"""Users' JSON Schemas, which can neither hang nor fetch anything."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from seatrial.core.spec.patterns import matches
from seatrial.core.util.text import excerpt, quoted


def valid_schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}.") from None
    return schema


class Schema:
    def __init__(self, schema: Any) -> None:
        dialect = validators.validator_for(schema, Draft202012Validator)
        extended = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
        # An empty registry: a $ref to an address is an error, not a download.
        self._validator = extended(
            schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER
        )

    def misfit(self, value: Any) -> str | None:
        error = best_match(self._validator.iter_errors(value))
        return None if error is None else f"{error.json_path}: {excerpt(error.message, 200)}"


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    # jsonschema's own uses `re`, which has no timeout.
    if isinstance(value, str) and not matches(pattern, value, case_sensitive=True):
        yield ValidationError(f"{quoted(value)} does not match {quoted(pattern)}")
