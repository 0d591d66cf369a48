"""Prompts in files, and a matrix of targets."""

import pytest

from seatrial.core.errors import BadInput
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.request import RunRequest
from support.assistant import in_process
from support.project import questions

CHAT = {"type": "chat", "model": "m", "endpoint": "http://127.0.0.1:9/v1"}  # never called
YES = {"type": "contains", "text": "yes"}


def loaded(project, targets, evaluators=(YES,), /, **request):
    judge = {"model": "m", "endpoint": CHAT["endpoint"]}
    file = project.suite(questions(2, expected="yes"), targets, evaluators, judge=judge)
    return load(project.workspace, RunRequest(suite=file, **request)).suite


@pytest.mark.parametrize(
    ("inline", "saved"),
    [
        ("Be brief.", b"Be brief."),
        ("Be brief.", b"\xef\xbb\xbfBe brief.\r\n"),
        ("Caf\xe9.\n{{ input }}\n", "Caf\xe9.\r\n{{ input }}\r\n".encode()),
        ("Two\nlines", b"Two\nlines"),
    ],
)
def test_a_text_has_one_fingerprint_inline_and_in_a_file(project, inline, saved):
    def fingerprints(text):
        targets = {"a": CHAT | {"system": text, "prompt": text}}
        suite = loaded(project, targets, [{"type": "judge", "rubric": text}])
        return suite.targets["a"].fingerprint, suite.evaluators[0].fingerprint

    project.write("prompts/p.md", saved)
    before = fingerprints({"file": "prompts/p.md"})
    assert before == fingerprints(inline)
    project.write("prompts/p.md", b"Edited. " + saved)
    assert not set(before) & set(fingerprints({"file": "prompts/p.md"}))


def test_a_matrix_is_its_combinations_in_order(project):
    project.write("a.md", "From a file.")
    matrix = {"system": [{"file": "a.md"}, "Be brief, please."], "params.temperature": [0, 0.5]}
    targets = {"s": CHAT | {"params": {"seed": 1}, "matrix": matrix}}
    by_hand = CHAT | {"system": "From a file.", "params": {"seed": 1, "temperature": 0}}
    found = loaded(project, targets | {"plain": by_hand}).targets
    names = [f"s/system={s}+temperature={t}" for s in ("a.md", "#2") for t in (0, 0.5)]
    assert list(found) == [*names, "plain"]
    assert found[names[0]].fingerprint == found["plain"].fingerprint
    assert (found[names[3]].system, found[names[3]].params["temperature"]) == (
        "Be brief, please.",
        0.5,
    )
    assert list(loaded(project, targets | {"plain": by_hand}, targets=["s"]).targets) == names


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"system": {"file": "none.md"}}, r"line \d+: system: Cannot read"),
        ({"system": {"file": "empty.md"}}, "is empty"),
        ({"system": {"file": "latin.md"}}, "not UTF-8"),
        ({"system": {"path": "a.md"}}, "file: PATH"),
        ({"matrix": []}, "list of values"),
        ({"matrix": {"model": "a"}}, "needs a list"),
        ({"matrix": {"model": ["a", "a"]}}, "twice"),
        ({"matrix": {"model.x": [1]}}, "cannot be set"),
        ({"matrix": {"modle": ["a", "b"]}}, r'^[^\n]*unknown key "modle"[^\n]*$'),
        ({"matrix": {"params.a": [*range(11)], "params.b": [*range(10)]}}, "110 combinations"),
    ],
)
def test_a_mistake_is_named(project, keys, message):
    project.write("empty.md", "\n")
    project.write("latin.md", b"caf\xe9")
    with pytest.raises(BadInput, match=message):
        loaded(project, {"a": CHAT | keys})


def test_a_saved_evaluator_holds_its_rubrics_text(project):
    project.write("r.md", "Is polite.")
    spec = "{name: polite, type: judge, rubric: {file: r.md}}"
    project.write("e.yaml", f"schema_version: 1\nkind: evaluators\nspec: {spec}")
    project.ok("evaluators", "push", "e.yaml")
    project.write("r.md", "Is rude.")
    assert loaded(project, {"a": CHAT}, ["polite"]).evaluators[0].rubric == "Is polite."


def test_an_assistant_cannot_name_a_file(project):
    file = {"file": str(project.write("private.md", "Private words."))}
    judge = {"type": "judge", "rubric": file}
    with in_process() as assistant:
        new = {"name": "new", "model": "openai/gpt-5.4-mini"}
        for keys in (
            {"system": file},
            {"rubric": file},
            {"assertions": [judge]},
            {"target": CHAT | {"matrix": {"system": [file]}}},
        ):
            assert "Private" not in assistant.error("create_eval_suite", **new, **keys)
        assistant("create_eval_suite", **new)
        case = {"input": "q", "assertions": [judge]}
        assert "rubric" in assistant.error("add_eval_cases", suite="new", cases=[case])
