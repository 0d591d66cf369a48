from support.assistant import in_process
from support.collections import write_documents
from support.embeddings import embeddings_reply


def test_an_assistant_reads_a_collection_and_tests_retrieval_on_it(project, database):
    write_documents(project)
    assert project.cli("collections", "push", "docs").code == 0
    with in_process() as assistant:
        assert assistant("list_evals")["collections"] == ["docs"]
        assert len(assistant("search_collection", collection="docs")["documents"]) == 3
        [read] = assistant("search_collection", collection="docs", document="delivery.md")[
            "documents"
        ]
        assert "four working days" in read["text"]
        [best] = assistant("search_collection", collection="docs", query="E-207", k=1)["passages"]
        assert best["document"] == "faults/motor.txt"

        assistant("create_eval_suite", name="finding", target="retrieval", collections=["docs"])

        def case(document):
            check = {"type": "retrieves", "doc": document, "k": 1}
            return [{"input": "When do parcels arrive?", "assertions": [check]}]

        error = assistant.error("add_eval_cases", suite="finding", cases=case("deliver.md"))
        assert 'Did you mean "delivery.md"' in error
        assistant("add_eval_cases", suite="finding", cases=case("delivery.md"))
        done = assistant.finished(assistant("run_eval", suite="finding")["id"])
    assert [run["passed"] for run in done["scorecard"]] == [1, 1]
    assert done["cases"][0]["documents"][0] == "delivery.md"


def test_an_index_that_reaches_the_cap_is_still_charged(project, database, serve):
    model = serve(embeddings_reply)
    for number in range(200):
        project.write(f"docs/{number}.txt", f"Fault number {number}.")
    target = {"type": "retrieval", "collections": ["docs"], "embedding": model.chat()}
    cases = [{"input": "Fault?", "assertions": [{"type": "retrieves", "doc": "1.txt"}]}]
    project.suite(cases, {"search": target}, [], collections={"docs": "docs"})
    with in_process(max_calls=10) as assistant:
        assert "Nothing was run" in assistant.error("run_eval", suite="demo", max_calls=2)
        assert assistant("list_evals")["left_to_spend"]["calls"] == 10 - len(model.seen) == 8
