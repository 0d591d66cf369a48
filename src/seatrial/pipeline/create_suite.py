"""A suite and its cases from what a person types into a form, rehearsed before they are saved."""

import tempfile
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from seatrial.core.errors import BadInput, Conflict
from seatrial.core.spec.base import validated
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.text import quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.diff import Pushed
from seatrial.datasets.edit import push_dataset
from seatrial.datasets.transfer import DatasetFile, Incoming, read_dataset
from seatrial.evaluators.registry import assertion_problems
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.request import RunRequest
from seatrial.store.library import Saved, check_name, latest_version, save_spec
from seatrial.suites.read import holding_suite


class Check(StrEnum):
    EQUALS = "equals"
    CONTAINS = "contains"
    NUMBER = "number"
    JUDGE = "judge"
    OWN = "each case's own assertions"


def case_request(name: str, pasted: str, file: str, columns: str) -> DatasetFile:
    if bool(pasted.strip()) == bool(file.strip()):
        raise BadInput("Paste the cases or name a file of them, but not both.")
    source = {"file": file.strip()} if file.strip() else {"text": pasted}
    roles = {"columns": columns} if columns.strip() else {}
    return validated(DatasetFile, {"name": name.strip(), **source, **roles})


def chat_targets(models: Sequence[str], system: str, endpoint: str) -> dict[str, Any]:
    options = {"system": system.strip(), "endpoint": endpoint.strip()}
    given = {key: value for key, value in options.items() if value}
    names = RunRequest(suite="", models=tuple(models)).models
    return {model: {"type": "chat", "model": model, **given} for model in names}


def save_new_suite(
    workspace: Workspace, request: DatasetFile, spec: dict[str, Any]
) -> tuple[Saved, Pushed]:
    """Saves the cases, and a suite of the same name that follows them. Nothing is replaced."""
    check_name(name := request.name or "")
    if latest_version(workspace, "suites", name):
        raise Conflict(f"A suite named {quoted(name)} exists. Choose another name, or add cases.")
    if not spec["targets"]:
        raise BadInput("Name at least one model, or a column of recorded answers.")
    spec = {"name": name, "cases": {"dataset": name}, **spec}
    cases = read_dataset(workspace, request, assertion_problems)
    _rehearse(cases, spec)
    pushed = push_dataset(workspace, cases, "add")
    return save_spec(workspace, "suites", name, spec), pushed


def _rehearse(cases: Incoming, spec: dict[str, Any]) -> None:
    """Checks the suite in a workspace of its own, so that a mistake leaves nothing behind."""
    written = YamlFile.of(spec, f"suite {spec['name']}")
    with tempfile.TemporaryDirectory() as folder, holding_suite(written, Path()) as reference:
        push_dataset(rehearsal := Workspace(Path(folder)), cases, "add")
        try:
            load(rehearsal, RunRequest(suite=reference))
        except BadInput as error:
            raise BadInput.listing(error.problems or [str(error)], "Nothing was saved.") from None
