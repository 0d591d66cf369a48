"""What users' baselines, pins, scripts and deployments rely on, and so must not drift."""

import json
import shutil
from pkgutil import resolve_name

import pytest
import yaml

from seatrial.clients.component import BindContext
from seatrial.clients.llm.model import Model
from seatrial.evaluators.registry import EVALUATORS
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.request import RunRequest
from seatrial.targets.registry import TARGETS
from seatrial.targets.tools.registry import TOOLS
from support.collections import write_documents
from support.project import ROOT

GOLDEN = ROOT / "tests/fixtures/golden"
COMPONENTS = yaml.safe_load((GOLDEN / "fingerprints.yaml").read_text(encoding="utf-8"))
EXAMPLES = json.loads((GOLDEN / "examples.json").read_text(encoding="utf-8"))
CODE = "def answer(input): return input\ndef grade(output): return True\ndef reply(messages): ...\n"


def held_in(found, golden):
    """`found`, less the keys that `golden` lacks: JSON may gain keys, and never loses one."""
    if isinstance(found, dict) and isinstance(golden, dict):
        return {key: held_in(found[key], golden[key]) for key in golden if key in found}
    if isinstance(found, list) and isinstance(golden, list) and len(found) == len(golden):
        return list(map(held_in, found, golden))
    return pytest.approx(found, abs=1e-9) if isinstance(found, float) else found


@pytest.mark.parametrize("suite", EXAMPLES)
def test_an_example_gives_its_json(project, suite):
    shutil.copytree(ROOT / "examples", "examples")
    found = project.cli("run", f"examples/{suite}", "--json").json
    assert held_in(found, EXAMPLES[suite]) == EXAMPLES[suite]


def evaluator_fingerprint(project, spec):
    project.write("app.py", CODE)
    scope = BindContext(project.workspace, project.folder, Model(model="openai/gpt-4o-mini"))
    return EVALUATORS.parse(spec).bind(scope).fingerprint


def target_fingerprint(project, spec):
    project.write("app.py", CODE)
    more = {"collections": write_documents(project)} if "collections" in spec else {}
    question = (
        {"tool": "calculator", "input": {"expression": "1"}} if spec["type"] == "tool" else "q"
    )
    suite = project.suite(
        [{"input": question}], {"t": spec}, [{"type": "latency", "max": 1}], **more
    )
    [target, *_] = load(project.workspace, RunRequest(suite=suite)).suite.targets.values()
    return target.fingerprint


@pytest.mark.parametrize("row", COMPONENTS["evaluators"], ids=lambda row: row["spec"]["type"])
def test_an_evaluator_keeps_its_fingerprint(project, row):
    assert evaluator_fingerprint(project, row["spec"]) == row["is"]


@pytest.mark.parametrize("row", COMPONENTS["targets"], ids=lambda row: row["spec"]["type"])
def test_a_target_keeps_its_fingerprint(project, row):
    assert target_fingerprint(project, row["spec"]) == row["is"]


def test_every_type_has_a_pinned_fingerprint():
    targets = [row["spec"] for row in COMPONENTS["targets"]]
    tools = [tool for spec in targets for tool in spec.get("tools", ())]
    assert {row["spec"]["type"] for row in COMPONENTS["evaluators"]} == set(EVALUATORS.built_in)
    assert {spec["type"] for spec in targets} == set(TARGETS.built_in)
    assert {tool["type"] for tool in tools} == set(TOOLS.built_in) - {"saved"}


@pytest.mark.parametrize(
    "name",
    [
        "seatrial.core.case:Case",
        "seatrial.core.result:Judgment",
        "seatrial.core.trace:Trace",
        "seatrial.core.errors:CallFailed",
        "seatrial.core.errors:TargetCrashed",
        "seatrial.clients.calls:Attempt",
        "seatrial.evaluators.base:Check",
        "seatrial.evaluators.base:Evaluator",
        "seatrial.targets.base:Target",
        "seatrial.flows.compare:compare",
        "seatrial.flows.index:index",
        "seatrial.flows.nightly:nightly",
        "seatrial.flows.authoring:create_suite",
        "seatrial.flows.authoring:add_cases",
        "seatrial.flows.judges:calibrate",
        "seatrial.flows.judges:pairwise",
        "seatrial.flows.monitors:monitors",
    ],
)
def test_a_documented_name_or_deployed_entrypoint_imports(name):
    assert callable(resolve_name(name))


def test_a_released_baseline_file_gives_its_verdict(project):
    shutil.copytree(ROOT / "examples/durations", "durations")
    baseline = ROOT / "tests/fixtures/baseline-format-1.json"
    args = ["--targets", "proposed", "--baseline", baseline, "--json"]
    ran = project.cli("run", "durations/suite.yaml", *args)
    assert (ran.code, ran.comparison["gains"], ran.comparison["losses"]) == (0, 30, 3)
