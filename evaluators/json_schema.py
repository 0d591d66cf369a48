"""The check that an answer is JSON of the right shape."""

import json
from functools import cached_property
from typing import Any, Literal, NoReturn, Self

from pydantic import Field, field_validator

from seatrial.clients.component import BindContext
from seatrial.core.case import Case
from seatrial.core.result import Judgment
from seatrial.core.spec.base import Json
from seatrial.core.spec.json_schema import Schema, valid_schema
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.trace import Trace
from seatrial.core.util.text import quoted, to_json, unfenced
from seatrial.evaluators.text import TextCheck


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


class JsonSchema(TextCheck):
    """Passes when the answer is JSON that the schema accepts. With no schema, any JSON does."""

    type: Literal["json_schema"]
    shape: Json = Field({}, alias="schema", description="A JSON Schema, or the file that holds it.")
    allow_fence: bool = Field(True, description="Whether the JSON may be in a Markdown code fence.")

    @field_validator("shape")
    @classmethod
    def _valid_schema(cls, shape: Any) -> Any:
        if not isinstance(shape, dict | str):
            raise ValueError("should be a JSON Schema, or the name of a file that holds one.")
        return valid_schema(shape) if isinstance(shape, dict) else shape

    def bind(self, bind_context: BindContext) -> Self:
        if isinstance(self.shape, str):
            return self.replace(shape=YamlFile.read(bind_context.folder / self.shape).data)
        return self

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self.shape)

    def as_read(self, value: Any) -> str:
        return to_json(value).decode()

    def extracts_as_written(self, case: Case) -> bool:
        return True

    def check(self, text: str, case: Case, trace: Trace) -> Judgment:
        inside = unfenced(text)
        if inside is not text and not self.allow_fence:
            return self.failed("the answer is in a code fence, and allow_fence is false")
        try:
            value = json.loads(inside.strip(), parse_constant=_not_json)
        except (ValueError, RecursionError):
            return self.failed(f"not JSON: {quoted(text)}")
        misfit = self._schema.misfit(value)
        return self.failed(misfit) if misfit else self.passed()
