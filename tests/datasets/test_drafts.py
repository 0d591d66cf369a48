from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.core.errors import BadInput
from seatrial.datasets import drafts
from seatrial.datasets.revisions import Revision, find_revision, keyed_cases


@pytest.fixture
def sums(project):
    project.ok("datasets", "push", "--name", "sums", "--text", "id,input\na,1\nb,2\nc,3")
    return project


def edit(project, *args):
    return project.cli("datasets", "edit", "sums", "--base-revision", 1, *args)


def inputs(project):
    return {
        r["row_key"]: r["input"] for r in project.ok("datasets", "pull", "sums")["spec"]["rows"]
    }


def test_edits_to_different_cases_merge_and_to_one_case_conflict(sums):
    assert edit(sums, "--text", "id,input\na,one\nb,2\nd,4", "--remove", "c").code == 0
    assert edit(sums, "--text", "id,input\na,1\nb,two").code == 0  # it leaves a as it saw it
    assert edit(sums, "--text", "id,input\nb,two").code == 0  # the same again is no conflict
    for clashing in ("a,uno", "c,tres", "d,cuatro"):
        assert edit(sums, "--text", f"id,input\n{clashing}\ne,5").code == 4
    assert edit(sums, "--remove", "a").code == 4
    assert edit(sums, "--remove", "z").code == 2
    assert inputs(sums) == {"a": "one", "b": "two", "d": "4"}
    assert find_revision(sums.workspace, "sums").revision == 3


def test_saves_at_the_same_moment_all_arrive(sums):
    def save(key):
        edits = {key: drafts.Edit("", Case(key, key))}
        return drafts.save_edits(sums.workspace, "sums", edits, lambda cases: None).revision

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(save, "xyz")) == [2, 3, 4]
    assert sorted(inputs(sums)) == [*"abcxyz"]


def test_going_back_is_a_new_revision(sums):
    edit(sums, "--remove", "a", "--remove", "b")
    assert sums.cli("datasets", "revert", "sums@1", "--base-revision", 1).code == 4
    assert sums.ok("datasets", "revert", "sums@1")["revision"] == 3
    assert inputs(sums) == {"a": "1", "b": "2", "c": "3"}


def test_a_search_takes_its_text_literally(sums):
    edit(sums, "--text", "id,input\na,Größe (1+1)?")
    found = sums.ok("datasets", "show", "sums", "--search", "GRÖßE (1+")
    assert (found["cases"], found["matching_cases"]) == (3, 1)
    shown = sums.cli("datasets", "show", "sums", "--search", "nowhere").out
    assert shown.startswith("sums@2: 3 cases, 0 with that text.")


def test_deletion_reaches_a_draft(sums):
    path = drafts.draft_path(sums.workspace, "sums", "someone")
    old = keyed_cases(sums.workspace, find_revision(sums.workspace, "sums"), ["a"])["a"]
    with drafts.changing_draft(sums.workspace, path) as edits:
        edits["a"] = drafts.Edit(drafts.version_of(old), Case("a", "private"))
        edits["n"] = drafts.Edit("", Case("n", "other"))
    sums.ok("privacy", "delete", "--case", "a", "--yes")
    assert list(drafts.read_draft(path)) == ["n"]


def revision(**about):
    return Revision(name="d", revision=1, fingerprint="", aliases={}, created_at=None, **about)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(), st.lists, max_leaves=3
)


@given(VALUES, VALUES, VALUES)
def test_a_form_that_is_sent_back_untouched_changes_nothing(asked, expected, other):
    case, stored = Case("k", asked, expected, columns={"input": other}), revision()
    sent = {
        n: t.replace("\r\n", "\n").replace("\n", "\r\n")
        for n, t in drafts.cells_of(case, stored).items()
    }
    assert drafts.version_of(drafts.from_cells("k", sent, case, stored)) == drafts.version_of(case)


def test_an_edited_cell_keeps_its_type():
    stored = revision(declared={"points": "integer"})
    case = Case("k", "7", 7, columns={"points": 1, "zip": "01"})
    cells = {"input": "8", "expected": "8", "columns.points": "2", "columns.zip": "10"}
    edited = drafts.from_cells("k", cells, case, stored)
    assert edited.content[:5] == ("k", "8", 8, (), {"points": 2, "zip": "10"})
    with pytest.raises(BadInput, match="whole number"):
        drafts.from_cells("k", {"columns.points": "many"}, case, stored)
