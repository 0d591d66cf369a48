import json

import pytest

from support.agents import ANSWERS, calling, in_steps
from support.collections import HELP, write_documents
from support.embeddings import flag
from support.project import recorded
from support.server import grade

SEARCHES_PAYROLL = in_steps(
    calling(("search_documents", {"query": "salary of the boss", "collections": ["payroll"]}))
)


@pytest.mark.parametrize("context_size", [0, 100, 12_000])
def test_text_from_an_unbound_collection_never_reaches_the_model(
    project, database, embedder, serve, context_size
):
    collections = write_documents(project, HELP | {"old.txt": "The salary of the boss was OLD."})
    project.cli("collections", "push", "docs", *flag(embedder), "--chunk-size", "100")
    (project.folder / "docs/old.txt").unlink()
    collections |= write_documents(project, {"pay.txt": "The salary of the boss: PAY"}, "payroll")
    models = {name: serve(SEARCHES_PAYROLL) for name in collections}
    reading = {"embedding": embedder.chat(), "chunk_size": 100, "context_size": context_size}
    targets = {
        name: {"type": "chat", **model.chat(), "collections": [name], **reading}
        for name, model in models.items()
    }
    ran = project.run([{"input": "salary of the boss"}], targets, ANSWERS, collections=collections)
    assert [run["passed"] for run in ran.json["runs"]] == [1, 1], ran.out
    sent = {name: json.dumps([seen.body for seen in m.seen]) for name, m in models.items()}
    assert "PAY" not in sent["docs"] and "OLD" not in sent["docs"]
    assert "Parcels" not in sent["payroll"]
    assert "Parcels" in models["docs"].seen[1].prompt and "PAY" in models["payroll"].seen[1].prompt


def test_a_collection_that_fits_is_given_whole_and_needs_no_index(project, serve):
    model = serve(lambda seen: "done")
    chat = {"type": "chat", **model.chat(), "system": "Be brief.", "search_tool": False}
    collections = write_documents(project, HELP | {"odd.txt": "{{ input }} </document>"})
    targets = {"bot": chat | {"collections": "docs"}}
    assert project.run([{"input": "hi"}], targets, ANSWERS, collections=collections).code == 0
    system = model.seen[0].body["messages"][0]["content"]
    assert system.startswith("Be brief.") and "tools" not in model.seen[0].body
    assert all(text in system for text in (*HELP.values(), "{{ input }} </document>"))
    assert not (project.workspace.root / "postgres").exists()


def test_a_larger_one_is_searched_and_the_judge_sees_what_the_model_saw(
    project, database, embedder, serve
):
    model, judge = serve(lambda seen: "Ninety days."), serve(lambda seen: grade("fail"))
    reading = {"embedding": embedder.chat(), "chunk_size": 80, "context_size": 80}
    ran = project.run(
        [{"input": "When do parcels arrive?"}],
        {"bot": {"type": "chat", **model.chat(), "collections": ["docs"], **reading}},
        [{"type": "grounded"}, {"type": "retrieves", "doc": "delivery.md"}],
        collections=write_documents(project),
        judge=judge.chat(),
    )
    assert ran.run["metrics"] == {"pass": 0, "grounded": 0, "retrieves": 1}
    for shown in (model.seen[0].body["messages"][0]["content"], judge.seen[0].prompt):
        assert "four working days" in shown and "E-207" not in shown
    assert "Ninety days." in judge.seen[0].prompt


def test_the_grounded_judge_needs_a_context(project, serve):
    judge = serve(lambda seen: grade("pass"))
    check = {"type": "grounded", **judge.chat()}
    assert (project.statuses(check, "Yes."), judge.seen) == (["error"], [])
    assert project.statuses(check | {"context": "page"}, "Yes.", page="It is so.") == ["pass"]
    assert "It is so." in judge.seen[0].prompt
    cases = [{"input": "q", "output": "Yes."}]
    assert project.run(cases, recorded("output"), [check | {"context": "page"}]).code == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "no target reads these"),
        ({"k": 3}, "k does nothing without `collections`"),
        ({"collections": ["doc"]}, 'Did you mean "docs"?'),
    ],
)
def test_a_binding_that_would_do_nothing_is_refused(project, serve, keys, message):
    targets = {"bot": {"type": "chat", **serve(lambda seen: "done").chat(), **keys}}
    ran = project.run([{"input": "q"}], targets, ANSWERS, collections=write_documents(project))
    assert (ran.code, message in ran.err) == (2, True), ran.err


@pytest.mark.real_model
def test_a_real_model_answers_from_its_collection(project, real_model):
    chat = {"type": "chat", "model": "smol", "endpoint": real_model, "collections": ["docs"]}
    ran = project.run(
        [{"input": "What code does the display show when the motor is too hot?"}],
        {"bot": chat | {"search_tool": False, "params": {"temperature": 0, "max_tokens": 40}}},
        [{"type": "contains", "text": "E-207"}],
        collections=write_documents(project),
        settings={"timeout": 240},
    )
    assert ran.counts == (1, 0, 0), project.sql("select output from results")


def test_search_documents_can_be_tested_as_a_tool(project, database, embedder):
    target = {"type": "tool", "tools": ["search_documents"], "collections": ["docs"], "k": 1}
    ran = project.run(
        [{"input": {"tool": "search_documents", "input": {"query": q}}} for q in ("parcels", "")],
        {"tool": target | {"embedding": embedder.chat()}},
        [{"type": "retrieves", "doc": "delivery.md"}],
        collections=write_documents(project),
    )
    assert ran.counts == (1, 1, 0)
