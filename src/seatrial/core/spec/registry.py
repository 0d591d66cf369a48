"""The types of one kind of component, by name."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast, get_args

from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.spec.base import Spec, mistake_at
from seatrial.core.util.text import did_you_mean, quoted

D = TypeVar("D", bound=Spec)


class Registry(Generic[D]):
    """Maps a `type` to its class, which is imported only when a suite uses it."""

    def __init__(self, base: type[D], built_in: Mapping[str, str], group: str = "") -> None:
        """Other packages add types through the entry points of `group`."""
        self.noun = base.__name__.lower()
        self.built_in = built_in
        self._base, self._group = base, group
        self._loaded: dict[str, type[D]] = {}

    def __contains__(self, kind: object) -> bool:
        return kind in self.built_in or kind in self._plug_ins

    def __iter__(self) -> Iterator[str]:
        return iter({**self.built_in, **self._plug_ins})

    def load(self, kind: str) -> type[D]:
        if kind not in self._loaded:
            path = self.built_in.get(kind)
            self._loaded[kind] = resolve_name(path) if path else self._plug_in(kind)
        return self._loaded[kind]

    def parse(self, spec: Any) -> D:
        if isinstance(spec, Spec):
            return cast(D, spec)
        if not isinstance(spec, dict) or "type" not in spec:
            raise mistake_at("type", f'every {self.noun} needs a "type".{did_you_mean("", self)}')
        if (kind := str(spec["type"])) not in self:
            hint = did_you_mean(kind, self)
            raise mistake_at("type", f"unknown {self.noun} type {quoted(kind)}.{hint}")
        return self.load(kind).model_validate(spec)

    @cached_property
    def _plug_ins(self) -> dict[str, set[str]]:
        """Looked for only when a type is not built in, so that start-up pays nothing."""
        from importlib.metadata import entry_points

        paths: dict[str, set[str]] = {}
        for entry in entry_points(group=self._group) if self._group else ():
            paths.setdefault(entry.name, set()).add(entry.value)
        return paths

    def _plug_in(self, kind: str) -> type[D]:
        path, *rivals = sorted(self._plug_ins[kind])
        subject = f"The {self.noun} type {quoted(kind)}, from {path},"
        if rivals:
            raise PrerequisiteFailed(f"{subject} is also offered by {rivals[0]}. Uninstall one.")
        try:
            found = resolve_name(path)
        except (Exception, SystemExit) as error:
            raise PrerequisiteFailed(f"{subject} cannot be loaded: {error!r}") from None
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise PrerequisiteFailed(f"{subject} is not a subclass of {self._base.__name__}.")
        field = found.model_fields["type"]
        if get_args(field.annotation) != (kind,) or not field.is_required():
            raise PrerequisiteFailed(f'{subject} should declare type: Literal["{kind}"]')
        return found
