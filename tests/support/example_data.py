"""Reading the manual's YAML, JSON and command lines with the real models."""

from pathlib import Path
from pkgutil import resolve_name

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from seatrial.app.arguments import parse
from seatrial.app.operations.serve import ServeMcp
from seatrial.core.errors import BadInput
from seatrial.core.scenario import scenario_of
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.workspace import Workspace
from seatrial.datasets.manifests import Manifest
from seatrial.datasets.transfer import DatasetSpec, checked
from seatrial.evaluators.registry import EVALUATORS, assertion_problems
from seatrial.monitors.spec import MonitorSpec
from seatrial.retrieval.saved import NamedSource
from seatrial.suites.read import is_ref, resolved
from seatrial.suites.saved import PARSERS
from seatrial.suites.suite import Suite
from support.pages import commands_in
from support.project import recorded

MISTAKES = (BadInput, ValidationError, PydanticCustomError)
AROUND_A_FRAGMENT = {"name": "docs", "cases": "cases.csv", "targets": recorded("output")}


def read_suite(data):
    """Saved evaluators are left out, as they are in the reader's own library."""
    evaluators = data.get("evaluators")
    if isinstance(evaluators, list):
        data = data | {"evaluators": [each for each in evaluators if not is_ref(each)]}
    for name in strings_under(data, "file"):  # the reader's own prompts
        if name.endswith(".md"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text("A prompt.")
    document = resolved(Workspace.current(), YamlFile.of(data, "the example"), Path())
    suite = document.parse(Suite, AROUND_A_FRAGMENT | document.data)
    if suite.cases.rows:
        imported = suite.cases.read(document, Path(), suite.output_columns)
        for case in checked(imported, "the example").cases:
            scenario_of(case)
            assert not list(assertion_problems(case.assertions))


def read_monitor(data):
    if isinstance(evaluator := MonitorSpec.model_validate(data).evaluator, dict):
        EVALUATORS.parse(evaluator)


def read_manifest(data):
    if data["kind"] == "monitors":
        return read_monitor(data["spec"])
    readers = {kind: resolve_name(parser) for kind, parser in PARSERS.items()} | {
        "suites": read_suite,
        "datasets": DatasetSpec.model_validate,
        "collections": NamedSource.model_validate,
    }
    return readers[data["kind"]](Manifest.model_validate(data).content)


def suite_parts(data):
    """Each place in a suite where this could stand."""
    items = data if isinstance(data, list) else [data]
    if isinstance(data, dict):
        yield from (data, {"targets": data}, {"targets": {"a": data}})
    yield {"evaluators": items}
    yield {"targets": {"a": {"type": "chat", "model": "m", "tools": items}}}
    if all(isinstance(row, dict) and {"input", "turns", "fixture"} & set(row) for row in items):
        yield {"cases": items}


def strings_under(data, key):
    if isinstance(data, dict) and isinstance(data.get(key), str):
        yield data[key]
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from strings_under(item, key)


def check_data(data):
    keys = set(data) if isinstance(data, dict) else set()
    if "schema_version" in keys:
        read_manifest(data)
    elif "source" in keys:
        read_monitor(data)
    elif "mcpServers" in keys:
        for server in data["mcpServers"].values():
            assert parsed(server["args"]).input is ServeMcp
    elif scripts := list(strings_under(data, "run")):  # a CI workflow
        for words in (words for script in scripts for words in commands_in(script)):
            if words[0] == "seatrial":
                parsed(words[1:])
    else:
        mistakes = []
        for suite in suite_parts(data):
            try:
                read_suite(suite)
                return
            except MISTAKES as mistake:
                mistakes.append(str(mistake))
        raise AssertionError("\nOr: ".join(["It fits nowhere in a suite.", *mistakes]))


def parsed(arguments):
    operation, values = parse(arguments)
    values.pop("env_file")
    operation.input.model_validate(values)
    return operation
