import pytest

from seatrial.core.errors import BadInput, Conflict
from seatrial.pipeline.create_suite import case_request, save_new_suite
from seatrial.suites.edit import add_to
from support.project import questions, recorded

SPEC = {"targets": recorded("out"), "evaluators": [{"type": "equals"}]}


def pasted(name, *rows):
    return case_request(name, "\n".join(["id\tinput\texpected\tout", *rows]), "", "")


def test_a_created_suite_runs_the_cases_that_are_added_later(project):
    workspace = project.workspace
    save_new_suite(workspace, pasted("sums", "a\t1+1\t2\t2"), SPEC)
    project.write("more.csv", "id,question,gold,out\nb,2+2,4,5\n")
    add_to(workspace, case_request("sums", "", "more.csv", "expected=gold"), update=False)
    assert project.cli("run", "sums", "--json").counts == (1, 1, 0)

    with pytest.raises(Conflict):
        add_to(workspace, pasted("sums", "b\t2+2\t4\t4"), update=False)
    assert add_to(workspace, pasted("sums", "b\t2+2\t4\t4"), update=True).changed == 1
    with pytest.raises(Conflict):
        save_new_suite(workspace, pasted("sums", "c\t1\t1\t1"), SPEC)


@pytest.mark.parametrize(
    "change", [{"targets": {}}, {"targets": recorded("nope")}, {"schedule": "tonight"}]
)
def test_a_mistake_in_the_form_saves_nothing(project, change):
    with pytest.raises(BadInput) as refusal:
        save_new_suite(project.workspace, pasted("sums", "a\t1+1\t2\t2"), SPEC | change)
    assert "suite.json" not in str(refusal.value)
    assert project.sql("select row_key from cases") == []


def test_cases_go_where_the_suite_will_find_them_or_nowhere(project):
    rows = questions(1, expected="x", out="x")
    project.cli("suites", "push", project.suite({"rows": rows}, **SPEC))
    assert add_to(project.workspace, pasted("demo", "b\tq\ty\ty"), update=False).cases == 2
    assert project.cli("run", "demo", "--json").counts == (2, 0, 0)
    with pytest.raises(BadInput):
        add_to(project.workspace, pasted(project.suite(rows, **SPEC), "b\tq\ty\ty"), update=False)
