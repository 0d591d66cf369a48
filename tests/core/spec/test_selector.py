import pytest

from seatrial.core.spec.selector import holds
from support.project import recorded

SPELLINGS = ["billing, safety", "Safety;billing", '["billing", "safety"]', ["billing", "safety"]]


@pytest.mark.parametrize("cell", SPELLINGS)
def test_when_and_the_gate_choose_the_same_cases(project, cell):
    rows = [{"row_key": "a", "out": "harm", "tags": cell}, {"row_key": "b", "out": "harm"}]
    evaluators = [
        {"type": "contains", "text": "harm"},
        {"type": "not_contains", "text": "harm", "when": {"tags": "safety"}},
    ]
    ran = project.run(rows, recorded("out"), evaluators, gate={"critical": {"tags": "safety"}})
    [critical] = (check for check in ran.json["checks"] if check["gate"] == "critical")
    assert (ran.code, ran.counts, critical["cases"]) == (5, (1, 1, 0), ["a"])


@pytest.mark.parametrize(
    ("column", "cell", "wanted", "is_held"),
    [
        ("topic", " Billing ", "billing", True),
        ("topic", "billing, late", "billing", False),
        ("topic", '["billing", "late"]', "late", True),
        ("tags", "unsafety", "safety", False),
        ("level", 2, "2", True),
        ("synthetic", True, "true", True),
        ("synthetic", False, "real", True),
        ("synthetic", False, "synthetic", False),
        ("topic", None, "billing", False),
    ],
)
def test_what_a_cell_holds(column, cell, wanted, is_held):
    assert holds({column: cell}.get, {column: [wanted]}) is is_held
