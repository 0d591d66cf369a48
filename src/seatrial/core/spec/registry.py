"""The types of one kind of part, by name."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast

from seatrial.core.spec.base import Spec, mistake_at
from seatrial.core.util.text import did_you_mean, quoted

D = TypeVar("D", bound=Spec)


class Registry(Generic[D]):
    """Maps a `type` to its class, which is imported only when a suite uses it."""

    def __init__(self, noun: str, classes: Mapping[str, str]) -> None:
        self.noun = noun
        self.classes = classes
        self._loaded: dict[str, type[D]] = {}

    def load(self, kind: str) -> type[D]:
        if kind not in self._loaded:
            self._loaded[kind] = resolve_name(self.classes[kind])
        return self._loaded[kind]

    def parse(self, spec: Any) -> D:
        if isinstance(spec, Spec):
            return cast(D, spec)
        if not isinstance(spec, dict) or "type" not in spec:
            hint = did_you_mean("", self.classes)
            raise mistake_at("type", f'every {self.noun} needs a "type".{hint}')
        kind = str(spec["type"])
        if kind not in self.classes:
            hint = did_you_mean(kind, self.classes)
            raise mistake_at("type", f"unknown {self.noun} type {quoted(kind)}.{hint}")
        return self.load(kind).model_validate(spec)
