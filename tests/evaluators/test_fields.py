import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.core.trace import Trace
from seatrial.evaluators.registry import EVALUATORS
from support.project import recorded

ITEMS = [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]
INVOICE = {"total": 10.1, "to": {"name": "O'Neil", "city": "Oslo"}, "items": ITEMS}


def grade(answer, expected=INVOICE, **spec):
    check = EVALUATORS.parse({"type": "fields", **spec})
    output = answer if isinstance(answer, str) else json.dumps(answer)
    return check.grade(Case("k", expected=expected), Trace(output=output))


@pytest.mark.parametrize(
    ("change", "spec", "score", "reason"),
    [
        ({"items": ITEMS[::-1], "to": {"name": "O’Neil ", "city": "Oslo"}}, {}, 1, ""),
        ({"items": ITEMS[::-1]}, {"ordered": True}, 0.75, "4 wrong (items[].sku, items[].n)"),
        ({"items": [{"sku": "b", "n": 3}, {"sku": "a", "n": 4}]}, {}, 0.875, "2 wrong (items[].n)"),
        ({"items": ITEMS[1:]}, {}, 0.875, "2 missing (items[].sku, items[].n)"),
        ({"items": ITEMS * 2}, {}, 0.875, "4 invented (items)"),
        ({"to": None}, {}, 0.5, "2 missing (to.name, to.city)"),
        ({"vat": 2}, {}, 0.8, "1 invented (vat)"),
        ({"vat": 2}, {"allow_extra": True}, 1, ""),
        ({"vat": 2, "to": 1}, {"ignore": ["vat", "to"]}, 1, ""),
        ({"total": "10.1"}, {}, 0.75, "1 wrong (total)"),
        ({"total": 10.11}, {"tolerance": 0.01}, 1, ""),
        ({"total": 10.2}, {"tolerance": {"total": "1%"}}, 1, ""),
        ({"total": 10.21}, {"tolerance": "1%"}, 0.75, "1 wrong (total)"),
    ],
)
def test_scores(change, spec, score, reason):
    found = grade(INVOICE | change, **spec)
    assert (found.score, found.reason, found.status == "pass") == (score, reason, score == 1)


def test_true_is_not_one_and_absent_is_not_null():
    assert grade({"a": 1, "b": [1]}, {"a": True, "b": [True], "c": None}).score == 0


def test_a_long_list_matches_in_any_order_of_items_and_keys():
    items = [{"a": n, "b": str(n)} for n in range(500)]
    assert grade([{"b": each["b"], "a": each["a"]} for each in items[::-1]], items).score == 1


values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from("xy"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


def canonical(value):
    if isinstance(value, dict):
        return repr(sorted((key, canonical(item)) for key, item in value.items()))
    return f"list{sorted(map(canonical, value))}" if isinstance(value, list) else repr(value)


@given(values, values)
def test_only_the_same_data_passes(one, other):
    for answer in (one, other, one[::-1] if isinstance(one, list) else [one]):
        passes = grade({"v": answer}, {"v": one}).status == "pass"
        assert passes == (canonical(answer) == canonical(one))


def test_each_field_is_a_metric_even_where_the_answer_is_no_json(project):
    answers = [json.dumps(INVOICE | {"total": 9})] * 20 + ["Sorry."] * 10 + [INVOICE] * 10
    cases = [
        {"row_key": f"k{i}", "expected": json.dumps(INVOICE), "old": INVOICE, "new": new}
        for i, new in enumerate(answers)
    ]
    gate = {"metrics": ["fields.total"]}
    ran = project.run(cases, recorded("old", "new"), [{"type": "fields"}], gate=gate)
    assert (ran.code, ran.comparison["difference"]) == (5, -0.75)
    assert ran.run["metrics"]["fields.to.city"] == ran.run["metrics"]["fields.items[].n"] == 0.75
    ran = project.run(cases, recorded("old"), [{"type": "fields"}], gate={"metrics": "fields.totl"})
    assert 'Did you mean "fields.total"?' in ran.err


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"type": "number", "path": "total"}, "pass"),
        ({"type": "equals", "path": "to.city"}, "fail"),
        ({"type": "contains", "path": "to.city", "text": "berg"}, "pass"),
        ({"type": "contains", "path": "total", "text": "berg"}, "fail"),
        ({"type": "not_contains", "path": "absent", "text": "x"}, "fail"),
        ({"type": "json_schema", "path": "to.city", "schema": {"type": "string"}}, "pass"),
    ],
)
def test_a_text_check_reads_one_path(spec, status):
    answer = '```json\n{"total": 10.10, "to": {"city": "Bergen"}, "n": 3}\n```'
    check, case = EVALUATORS.parse(spec), Case("k", expected=INVOICE)
    assert check.problem_with(case) is None
    assert check.grade(case, Trace(output=answer)).status == status


@pytest.mark.parametrize(
    ("kind", "given", "wanted", "status"),
    [
        ("equals", "1", 1, "fail"),
        ("equals", 1, "1", "fail"),
        ("equals", 1.0, 1, "pass"),
        ("equals", "x", ["x", "y"], "fail"),
        ("equals", ["x", "y"], ["x", "y"], "pass"),
        ("equals", None, None, "pass"),
        ("equals", None, "", "fail"),
        ("number", {"net": 1, "tax": 5}, 5, "fail"),
        ("number", "$5", 5, "pass"),
    ],
)
def test_a_value_at_a_path_keeps_its_type(kind, given, wanted, status):
    check, case = EVALUATORS.parse({"type": kind, "path": "a"}), Case("k", expected={"a": wanted})
    assert check.grade(case, Trace(output=json.dumps({"a": given}))).status == status


def test_a_run_counts_its_faulty_fields_by_kind(project):
    answers = [{"a": 1, "b": 2}, {"a": 0, "x": 1, "y": 1}, {"z": 1}, "5 missing (sorry)"]
    cases = [
        {"row_key": f"k{i}", "expected": answers[0], "out": out} for i, out in enumerate(answers)
    ]
    ran = project.run(cases, recorded("out"), [{"type": "fields", "threshold": 0.1}])
    counts = {"wrong": 1, "missing": 3, "invented": 3, "unread_answers": 1}
    assert ran.run["field_faults"] == {"fields": counts}
    assert "out on fields: wrong 1, missing 3, invented 3, unread answers 1." in ran.json["notes"]
