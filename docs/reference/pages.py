"""Turns a model's fields into Markdown sections, each written once and linked to."""

import inspect
import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from seatrial.app.operations import library
from seatrial.clients.llm.model import Model, Price
from seatrial.core.settings import Limits
from seatrial.core.spec.operation import Bare, Hidden, Positional
from seatrial.core.spec.registry import Registry
from seatrial.datasets.transfer import CaseReading
from seatrial.evaluators.agent.match import Selecting
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.text import TextCheck
from seatrial.reports.export import Exports
from seatrial.retrieval.settings import IndexSettings, SearchSettings
from seatrial.targets.base import Target
from seatrial.targets.tools.base import Tool

COMMAND = "python docs/reference/generate.py"
Shape = type[BaseModel]
COLUMNS = ("Value", "Default", "Meaning")
WORDS = {str: "text", int: "integer", float: "number", bool: "boolean", Path: "path", Any: "JSON"}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
LINKS: dict[Any, str] = {
    Target: "[target](targets.md)",
    Tool: "[tool](tools.md)",
    Evaluator: "[evaluator](evaluators.md)",
}
# Keys that several types or commands share stand once: the page, and the heading there.
SHARED: dict[Shape, tuple[str, str]] = {
    Limits: ("commands.md", "Limit options"),
    Exports: ("commands.md", "Export options"),
    CaseReading: ("commands.md", "Reading options"),
    library.Push: ("commands.md", "Push options"),
    library.Pull: ("commands.md", "Pull options"),
    Model: ("suite.md", "Model keys"),
    IndexSettings: ("targets.md", "Index keys"),
    SearchSettings: ("targets.md", "Search keys"),
    Selecting: ("evaluators.md", "Call conditions"),
    TextCheck: ("evaluators.md", "Text check keys"),
}


class Pages:
    def __init__(self) -> None:
        self.blocks: dict[str, list[str]] = {}
        self.page = ""
        self.homes = dict(SHARED) | {Price: ("suite.md", "Price")}  # and others, as they are met
        self.written: set[Shape] = set()
        self.first_with: dict[Any, str] = {}  # the first heading over each set of keys

    def start(self, page: str, title: str, *paragraphs: str) -> None:
        self.page, self.blocks[page] = page, [f"<!-- Written by `{COMMAND}`. -->", f"# {title}"]
        self.add(*paragraphs)

    def add(self, *blocks: str) -> None:
        self.blocks[self.page] += filter(None, blocks)

    def link(self, model: Shape) -> str:
        title = re.sub(r"\B(?=[A-Z])", " ", model.__name__).capitalize()
        page, title = self.homes.setdefault(model, (self.page, title))
        return f"[{title.lower()}]({page * (page != self.page)}#{anchor(title)})"

    def keys(self, title: str, model: Shape, base: Shape = BaseModel, summary: str = "") -> None:
        """A section for the keys that `model` does not take unchanged from `base`."""
        own, groups = own_fields(model, base)
        rows = [
            (
                f"`{field.alias or name}`",
                self.value(field),
                default(field),
                prose(field.description),
            )
            for name, field in own.items()
        ]
        parent = [f"the keys of {self.link(base)}"] if base in self.homes else []
        body = (table(("Key", *COLUMNS), rows), also_takes([*parent, *map(self.link, groups)]))
        first = self.first_with.setdefault((self.page, body), title)
        if first != title and len(rows) > 1:
            body = (f"Takes the same keys as [{first}](#{anchor(first)}).", "")
        self.add(f"## {title}", summary, *body)

    def options(self, title: str, model: Shape, summary: str = "") -> None:
        own, groups = own_fields(model)
        rows = [
            (
                f"`{spelling(name, field)}`",
                "" if field.annotation is bool else self.value(field),
                "" if field.default is False else default(field),
                prose(field.description),
            )
            for name, field in own.items()
        ]
        self.add(f"### {title}", summary, table(("Argument", *COLUMNS), rows))
        self.add(also_takes(list(map(self.link, groups))))

    def value(self, field: FieldInfo) -> str:
        # An optional field keeps its type's bounds inside its union.
        inner = [FieldInfo.from_annotation(t) for t in get_args(field.annotation)]
        is_optional = NoneType in get_args(field.annotation)
        marks = [*field.metadata, *(inner[0].metadata if is_optional else ())]
        bounds = {
            sign: f"{getattr(mark, name):,}"
            for name, sign in BOUNDS.items()
            for mark in marks
            if hasattr(mark, name)
        }
        limits = " and ".join(f"{sign} {number}" for sign, number in bounds.items())
        if set(bounds) == {"≥", "≤"}:
            limits = " to ".join(bounds.values())
        return self.kind(field.annotation) + f", {limits}" * bool(limits)

    def kind(self, annotation: Any) -> str:
        origin, inner = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self.kind(inner[0])
        if origin in {Union, UnionType}:
            return " or ".join(dict.fromkeys(self.kind(t) for t in inner if t is not NoneType))
        if origin is Literal:
            return ", ".join(map(code, inner))
        if origin in {tuple, list}:
            return f"list of {self.kind(inner[0])}"
        if origin is dict:
            keys = f" from {self.kind(inner[0])}" * (get_origin(inner[0]) is Literal)
            return f"map{keys} to {self.kind(inner[1])}"
        if known := (WORDS | LINKS).get(annotation):
            return known
        if issubclass(annotation, Enum):
            return ", ".join(code(choice.value) for choice in annotation)
        return self.link(annotation)

    def finish(self, base: Shape = BaseModel) -> None:
        """Adds a section for each group and nested value whose home is this page."""
        while waiting := [
            (model, title)
            for model, (page, title) in self.homes.items()
            if page == self.page and model not in self.written
        ]:
            for model, title in waiting:
                if self.page == "commands.md":
                    self.options(title, model)
                else:
                    self.keys(title, model, base, "" if model in SHARED else prose(model.__doc__))
                self.written.add(model)

    def types(self, registry: Registry[Any], base: Shape, introduction: str) -> None:
        noun, models = registry.noun, {kind: registry.load(kind) for kind in registry.built_in}
        index = ", ".join(f"[`{kind}`](#{kind})" for kind in models)
        self.start(f"{noun}s.md", f"{noun.capitalize()} types", introduction, index)
        self.homes |= {model: (self.page, kind) for kind, model in models.items()}
        self.written.update(models.values())
        self.keys(f"Keys of every {noun}", base)
        for kind, model in models.items():
            parent = next((p for p in model.__mro__[1:] if p in models.values()), base)
            self.keys(kind, model, parent, prose(model.__doc__))
        self.finish(base)


def own_fields(model: Shape, base: Shape = BaseModel) -> tuple[dict[str, FieldInfo], list[Shape]]:
    """The fields that no shared section describes, and the shared sections that apply."""
    groups = [g for g in SHARED if g in model.__mro__[1:] and not issubclass(base, g)]
    own = {
        name: field
        for name, field in model.model_fields.items()
        if name != "type"
        and Hidden not in field.metadata
        and all(declared_in(model, name) is not declared_in(g, name) for g in (base, *groups))
    }
    order = sorted(own, key=lambda n: not (own[n].is_required() or Positional in own[n].metadata))
    outermost = [g for g in groups if not any(g in other.__mro__[1:] for other in groups)]
    return {name: own[name] for name in order}, outermost


def declared_in(model: type, name: str) -> Any:
    return next((base for base in model.__mro__ if name in inspect.get_annotations(base)), None)


def spelling(name: str, field: FieldInfo) -> str:
    if Positional in field.metadata:
        word = name.upper() + "..." * (get_origin(field.annotation) in {tuple, list})
        return word if field.is_required() else f"[{word}]"
    may_be_bare = any(isinstance(mark, Bare) for mark in field.metadata)
    return f"--{'[no-]' * (field.default is True)}{name.replace('_', '-')}{' [RUN]' * may_be_bare}"


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default
    if isinstance(value, BaseModel):
        value = ", ".join(f"{key}:{item}" for key, item in value.spec().items())
    if isinstance(value, tuple):
        value = ", ".join(value)
    return "" if field.default_factory or value in (None, "", {}, []) else code(value)


def code(value: Any) -> str:
    if isinstance(value, bool | float):
        return f"`{str(value).lower().removesuffix('.0')}`"
    return f"`{value}`"


def prose(text: str | None) -> str:
    return re.sub(r"([*<])", r"\\\1", " ".join((text or "").split()))


def anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def also_takes(links: list[str]) -> str:
    return f"Also takes: {', '.join(links)}." * bool(links)


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    top = ["| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
    return "\n".join(top + lines) * bool(lines)
