"""A project's first steps: the starter suite, the schemas, and a suite's targets."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct
from pydantic import Field
from rich.console import Console

from seatrial.app.registry import COMMANDS, all_operations, operations_of
from seatrial.core.errors import BadInput, Conflict
from seatrial.core.spec.base import Spec, Texts
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.text import did_you_mean, quoted
from seatrial.core.workspace import Workspace
from seatrial.reports.terminal.console import line, table
from seatrial.suites.json_schema import input_schema, suite_schema

SUITE, FILES = "starter.yaml", ("starter.yaml", "starter_cases.csv", "starter_bot.py")


class Init(Spec):
    """Write a starter suite that needs no key. No file is overwritten."""

    folder: Annotated[Path, Positional] = Field(Path(), description="By default, here.")


class Written(Struct, frozen=True):
    suite: str
    files: list[str]


def init(workspace: Workspace, request: Init) -> Written:
    starter = files("seatrial.app.starter")
    wanted = {request.folder / name: (starter / name).read_bytes() for name in FILES}
    try:
        for path, content in wanted.items():
            if path.exists() and path.read_bytes() != content:
                raise Conflict(f"{path} exists. Nothing was written. Try: seatrial init FOLDER")
        request.folder.mkdir(parents=True, exist_ok=True)
        for path, content in wanted.items():
            path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"Cannot write {error.filename}: {error.strerror}.") from None
    return Written(str(request.folder / SUITE), list(map(str, wanted)))


def show_written(console: Console, written: Written) -> None:
    line(console, f"Wrote {', '.join(written.files)}.")
    line(console, f"Next: seatrial run {shlex.quote(written.suite)}")


class Describe(Spec):
    """Print the JSON Schema of an operation's input, or of a suite file."""

    operation: Annotated[Texts, Positional] = Field(
        (), description='Such as "datasets push", or "suite". With none, lists the operations.'
    )


class ListTargets(Spec):
    """List a suite's targets, and whether each is ready to run. No request is sent."""

    suite: Annotated[str, Positional] = Field(description="A suite file, or a saved suite.")


class TargetStatus(Struct, frozen=True):
    name: str
    type: str
    baseline: bool
    model: str | None
    ready: bool
    problem: str | None = None


def describe(workspace: Workspace, request: Describe) -> dict[str, Any] | list[dict[str, str]]:
    name = " ".join(" ".join(request.operation).replace(".", " ").split())
    if name == "suite":
        return suite_schema()
    command = name.replace("_", " ").partition(" ")[0]
    known = operations_of(command) if command in COMMANDS else list(all_operations().values())
    for operation in known:
        if _spelling(operation.name) == _spelling(name):
            return input_schema(operation.input) | {"title": operation.name}
    if not name or name in COMMANDS:
        return [{"name": operation.name, "summary": operation.summary} for operation in known]
    hint = did_you_mean(name, ["suite", *(operation.name for operation in known)])
    raise BadInput(f"There is no operation {quoted(name)}.{hint}")


def _spelling(name: str) -> str:
    return name.replace("_", " ").replace("-", " ")


def list_targets(workspace: Workspace, request: ListTargets) -> list[TargetStatus]:
    from seatrial.suites.validate import target_problems  # `describe` needs no pipeline

    found = target_problems(workspace, request.suite)
    return [
        TargetStatus(name, target.type, not place, target.model_name, not why, why)
        for place, (name, target, why) in enumerate(found)
    ]


def show_description(console: Console, described: dict[str, Any] | list[dict[str, str]]) -> None:
    if isinstance(described, dict):
        console.file.write(json.dumps(described, indent=2) + "\n")
    else:
        table(console, ("operation", ""), (list(entry.values()) for entry in described))


def show_targets(console: Console, targets: list[TargetStatus]) -> None:
    rows = (
        (t.name + " (baseline)" * t.baseline, t.type, t.model, "yes" if t.ready else "no")
        for t in targets
    )
    table(console, ("target", "type", "model", "ready"), rows)
    for target in targets:
        if target.problem:
            line(console, f"{target.name}: {target.problem}", "yellow")


OPERATIONS = [
    Operation("init", Init, init, show_written),
    Operation("describe", Describe, describe, show_description),
    Operation("targets list", ListTargets, list_targets, show_targets),
]
