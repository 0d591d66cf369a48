import re

import pytest
from jsonschema import Draft202012Validator

from seatrial.app.registry import all_operations
from seatrial.core.spec.base import as_plain
from seatrial.core.spec.yaml import YamlFile
from seatrial.suites.json_schema import input_schema, suite_schema
from support.project import ROOT, recorded


def test_every_operation_has_a_schema(project):
    for operation in all_operations().values():
        Draft202012Validator.check_schema(input_schema(operation.input))
    assert project.ok("describe", "datasets", "add")["required"] == ["name"]
    assert "detached" not in project.ok("describe", "resume")["properties"]
    assert {entry["name"] for entry in project.ok("describe")} == set(all_operations())
    assert '"datasets push"' in project.ok("describe", "datasets psuh", code=2)["error"]


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := suite_schema())
    return Draft202012Validator(schema)


def test_the_suite_schema_accepts_the_examples_and_the_docs(validator):
    texts = [
        path.read_text()
        for path in (*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("src/seatrial/app/*/*.yaml"))
    ]
    for page in ROOT.glob("docs/*.md"):
        texts += re.findall(r"```yaml\n(name: .*?)```", page.read_text(), re.DOTALL)
    documents = [as_plain(YamlFile(text, "x").data) for text in texts]
    suites = [data for data in documents if {"cases", "targets"} <= data.keys()]
    assert len(suites) > 2
    assert [error.message for suite in suites for error in validator.iter_errors(suite)] == []


@pytest.mark.parametrize(
    "mistake",
    [
        {"evaluators": [{"type": "contain"}]},
        {"evaluators": [{"type": "regex", "patern": "a"}]},
        {"targets": {"a": {"type": "chat"}}},
        {"gate": {"margin": 5}},
    ],
)
def test_the_suite_schema_faults_mistakes(validator, mistake):
    suite = {"name": "s", "cases": "c.csv", "targets": recorded("out"), "evaluators": ["saved@1"]}
    assert validator.is_valid(suite)
    assert not validator.is_valid(suite | mistake)
