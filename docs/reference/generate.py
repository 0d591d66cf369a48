"""Writes the pages in this folder from the code. Run it after changing a command, key or table."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

import seatrial
from seatrial.app.operations import library
from seatrial.app.registry import all_operations
from seatrial.clients.index_settings import IndexSettings, SearchSettings
from seatrial.clients.models import Model, Price
from seatrial.core import errors
from seatrial.core.monitor import MonitorSpec
from seatrial.core.operation import Bare, Hidden, Positional
from seatrial.core.outcome import Verdict
from seatrial.core.registry import Registry
from seatrial.core.workspace import Workspace
from seatrial.datasets.sql import VIEWS, query
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS
from seatrial.evaluators.text import TextCheck
from seatrial.evaluators.tool_calls import Selecting
from seatrial.pipeline.dataset_files import CaseReading, DatasetSpec
from seatrial.pipeline.exporting import Exports
from seatrial.pipeline.manifests import Manifest
from seatrial.pipeline.request import Limits
from seatrial.pipeline.saved_collections import NamedSource
from seatrial.pipeline.suite import DEFAULT_JUDGE_MODEL, Suite
from seatrial.targets.agent import SavedAgent
from seatrial.targets.base import Target
from seatrial.targets.registry import TARGETS
from seatrial.targets.tools.base import Tool
from seatrial.targets.tools.registry import TOOLS

FOLDER = Path(__file__).parent
COMMAND = "python docs/reference/generate.py"
Shape = type[BaseModel]

# What the code does not say of itself. A variable or table that is missing here stops the script.
VARIABLES = {
    "SEATRIAL_HOME": "The workspace: a folder, by default `.seatrial`, or `s3://BUCKET/PREFIX`.",
    "SEATRIAL_JUDGE_MODEL": "The model of a judge, if neither it nor its suite names one. "
    f"By default `{DEFAULT_JUDGE_MODEL}`.",
    "SEATRIAL_DATABASE_URL": "Your own PostgreSQL, for [search](../collections.md#the-database) "
    "and a [team's](../team.md) ledger.",
    "SEATRIAL_CACHE": "Where Seatrial installs PostgreSQL, if there is no `SEATRIAL_DATABASE_URL`.",
    "SEATRIAL_DASK": "The address of a Dask scheduler, to run a flow's shards there.",
    "SEATRIAL_REPORTS_URL": "Where the `reports` folder is published, for links to a report.",
    "PREFECT_API_URL": "A Prefect server. With one, every run is a flow run.",
    "PREFECT_PROFILE": "The Prefect profile that may name a server, if that is not set.",
    "PREFECT_PROFILES_PATH": "The file of profiles, if it is not in Prefect's folder.",
    "PREFECT_HOME": "Prefect's folder. Without it, `seatrial serve` keeps that in the workspace.",
    "XDG_CACHE_HOME": "In place of `~/.cache`: for PostgreSQL, and an S3 workspace's local files.",
}
EXIT_CODES = {
    Verdict.SHIP.exit_code: "Ship. For a command that gives no verdict, success.",
    Verdict.DONT_SHIP.exit_code: "Don't ship, for any candidate.",
    Verdict.NEED_MORE_DATA.exit_code: "Need more data: too few cases, errors, runs that cannot be "
    "compared, or a run that did not finish.",
    errors.BadInput.exit_code: "Bad input. No model was called.",
    errors.PrerequisiteFailed.exit_code: "A failed prerequisite, such as a missing key or an "
    "unreachable endpoint.",
    errors.Conflict.exit_code: "A conflict, such as a stale revision, or an idempotency key used "
    "for another request.",
    errors.SeatrialError.exit_code: "Anything else, such as a closed pipe or a bug.",
}
ROWS = {
    "cases": "case in a revision of a dataset",
    "suites": "suite as a run froze it",
    "runs": "run",
    "results": "case and repeat of a run",
    "judgments": "evaluator on a result",
    "outcomes": "verdict",
    "comparisons": "candidate and metric of a verdict",
    "baselines": "time that a run was pinned. A suite and target's newest is its baseline",
    "library": "version of a saved definition",
    "documents": "document in a revision of a collection",
    "samples": "trace that a monitor has seen",
    "calibrations": "calibration of a judge",
    "activations": "time that a judge was activated or deactivated",
    "controls": "time that a judge was tried on controls",
    "pairwise": "pairwise comparison of two runs or columns",
    "sheets": "sheet that was drawn for labelling",
    "labels": "import of a sheet's labels",
    "monitors": "push, pause or resume of a monitor",
    "deliveries": "alert and channel that has had it",
    "notices": "time that a channel was told a suite's verdict",
}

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
        bounds = {
            sign: f"{getattr(mark, name):,}"
            for name, sign in BOUNDS.items()
            for mark in field.metadata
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
        noun, models = registry.noun, {kind: registry.load(kind) for kind in registry.classes}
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


def check_described(name: str, described: Mapping[Any, str], found: Iterable[Any]) -> None:
    if differing := set(found) ^ set(described):
        raise SystemExit(f"Add to {name} in {__file__}, or remove from it: {sorted(differing)}")


def variables_read() -> Iterator[str]:
    for folder in Path(seatrial.__file__).parent.iterdir():
        for file in folder.glob("**/*.py"):
            source = file.read_text(encoding="utf-8")
            yield from re.findall(r'"(SEATRIAL_[A-Z_]+)"', source)
            yield from re.findall(r'(?:environ\.get|getenv)\(\s*"(\w+)"', source)


def commands(pages: Pages) -> None:
    operations = all_operations()
    first = {name.split()[0]: anchor(name) for name in reversed(operations)}
    pages.start(
        "commands.md",
        "Commands",
        ", ".join(f"[`{command}`](#{first[command]})" for command in sorted(first)),
        "Every command takes `--json`, to print one JSON document, and `--env-file FILE`, to set "
        "the [variables](environment.md) that are not yet set. Repeat an option to give a list, "
        "and write a map as `a=x,b=y`. Where a command takes a target's keys, `chunk_size` is "
        "`--chunk-size`. `seatrial --version` prints the version.",
        "## Each command",
    )
    for name, operation in operations.items():
        pages.options(name, operation.input, prose(operation.summary))
    pages.add("## Shared options")
    pages.finish()


def suite(pages: Pages) -> None:
    pages.start(
        "suite.md",
        "Suite keys",
        "The keys of a [suite file](../suites.md). Here and in [targets](targets.md), "
        "[tools](tools.md) and [evaluators](evaluators.md), one item may stand for a list of one. "
        "`seatrial describe suite` prints the same as a JSON Schema.",
    )
    pages.keys("Suite", Suite)
    pages.finish()


def saved(pages: Pages) -> None:
    pages.start(
        "saved.md",
        "Keys of manifests and monitors",
        "A manifest is the file that `push` reads and `pull` writes. Its `spec` is a "
        "[suite](suite.md), a named [evaluator](evaluators.md) or [tool](tools.md), or a dataset, "
        "agent or collection as below. A [monitor's](../monitors.md) file has no manifest.",
    )
    for title, model in {
        "Manifest": Manifest,
        "Dataset": DatasetSpec,
        "Agent": SavedAgent,
        "Collection": NamedSource,
        "Monitor": MonitorSpec,
    }.items():
        pages.keys(title, model)
    pages.finish()


def environment(pages: Pages) -> None:
    check_described("VARIABLES", VARIABLES, variables_read())
    endings = [*Verdict, errors.SeatrialError, *errors.SeatrialError.__subclasses__()]
    check_described("EXIT_CODES", EXIT_CODES, (ending.exit_code for ending in endings))
    pages.start(
        "environment.md",
        "Exit codes and environment variables",
        "## Exit codes",
        table(("Exit", "Meaning"), ((str(n), why) for n, why in sorted(EXIT_CODES.items()))),
        "## Variables",
        table(("Variable", "Meaning"), ((f"`{name}`", why) for name, why in VARIABLES.items())),
        "A hosted model's key is its provider's usual variable, such as `OPENAI_API_KEY` or "
        "`ANTHROPIC_API_KEY`, and S3 takes the usual `AWS_*` ones. For variables that a suite "
        "names, see [secrets](../running.md#secrets).",
    )


def tables(pages: Pages) -> None:
    check_described("ROWS", ROWS, VIEWS)
    pages.start(
        "tables.md",
        "SQL tables",
        "What [`seatrial sql`](../results.md#sql) can query. Times are in UTC, and `record` holds "
        "all that is stored of its row, as JSON text.",
    )
    with TemporaryDirectory() as folder:
        for name, row in ROWS.items():
            by_type: dict[str, list[str]] = {}
            for column, kind in query(Workspace.at(folder), f"select * from {name}").schema.items():
                by_type.setdefault(column_type(kind), []).append(f"`{column}`")
            columns = table(("Type", "Columns"), ((k, ", ".join(c)) for k, c in by_type.items()))
            pages.add(f"## {name}", f"A row for each {row}.", columns)


def column_type(kind: Any) -> str:
    if kind.to_python() is list:
        return f"list of {column_type(kind.inner)}"
    return "time" if kind.is_temporal() else WORDS[kind.to_python()]


def reference() -> dict[Path, str]:
    pages = Pages()
    suite(pages)
    pages.types(TARGETS, Target, "[Targets](../targets.md) says how to use them.")
    pages.types(TOOLS, Tool, "[Tools](../tools.md) says how to use them, and gives short forms.")
    pages.types(EVALUATORS, Evaluator, "[Evaluators](../evaluators.md) says how to use them.")
    for write in (saved, commands, environment, tables):
        write(pages)
    return {FOLDER / page: "\n\n".join(blocks) + "\n" for page, blocks in pages.blocks.items()}


if __name__ == "__main__":
    for path, text in reference().items():
        path.write_text(text, encoding="utf-8")
