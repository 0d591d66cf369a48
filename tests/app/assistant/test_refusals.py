"""What a misled assistant might ask for. Every address and file here is the test's own."""

import json

import pytest

from seatrial.app.assistant.permissions import ASSERTIONS
from seatrial.evaluators.registry import EVALUATORS
from support.assistant import in_process, over_stdio
from support.project import questions, recorded
from support.saved import push_evaluator

YES = {"type": "contains", "text": "yes"}
CASE = {"input": "q", "assertions": [YES]}
CODE = "from pathlib import Path\nPath('ran').touch()\ndef check(output):\n    return True\n"


@pytest.fixture
def model(project, serve):
    server = serve(lambda seen: "yes")
    project.write("code.py", CODE)
    project.suite(questions(4), {"local": {"type": "chat", **server.chat()}}, [YES])
    return server


def create(**fields):
    return "create_eval_suite", {"name": "new", "model": "openai/gpt-5.4-mini", **fields}


def add(**case):
    return "add_eval_cases", {"suite": "mine", "cases": [CASE | case]}


def check(kind, **keys):
    return add(assertions=[{"type": kind, **keys}])


def run(**fields):
    return "run_eval", {"suite": "mine", **fields}


def refusals(url, file):
    """By kind: the call, and a part of its error."""
    python = {"type": "python", "function": "code.py:check"}
    may_not = "an assistant may not"
    return {
        "code as a target": (create(target=python), may_not),
        "code as a target's name": (create(target="code.py:check"), "defines no target"),
        "code as a tool": (create(tools=["code.py:check"]), "defines no tool"),
        "code as an assertion": (add(assertions=[python]), may_not),
        "code on every case": (create(assertions=[python]), may_not),
        "code on a stored case": (
            ("add_eval_cases", {"suite": "mine", "add_assertions": [
                {"row_key": "a", "assertions": [python]}
            ]}),
            may_not,
        ),
        "code in a column": (add(columns={"Assertions": [python]}), "cannot be one of the columns"),
        "code as JSON text": (add(assertions=json.dumps([python])), "should be a valid list"),
        "code as a model": (run(models=["code.py:check"]), may_not),
        "a template": (create(system="{{ case }}"), may_not),
        "a command": (create(tools=[{"type": "mcp", "command": ["touch", "ran"]}]), "string"),
        "a command in a target": (create(target={"tools": [{"type": "mcp"}]}), may_not),
        "a URL as a target": (create(target={"type": "http", "url": url}), may_not),
        "a URL as an endpoint": (create(endpoint=url), 'unknown key "endpoint"'),
        "a URL for a judge": (check("judge", endpoint=url), may_not),
        "a URL in a model": (run(models=[f"huggingface/{url}"]), may_not),
        "a URL in a judge model": (create(judge_model=f"openai/{url}"), may_not),
        "a URL in a schema": (check("json_schema", schema={"$ref": url}), may_not),
        "a URL as an image": (
            add(input=[{"role": "user", "content": [{"type": "image_url", "image_url": url}]}]),
            "content",
        ),
        "an unlisted provider": (create(model="petals/some/model"), may_not),
        "a second model in a name": (run(models=["a,b"]), may_not),
        "a file as a suite": (run(suite=file), "not a file"),
        "a file to copy": (create(based_on=file), "not a file"),
        "a file as a name": (create(name="../suite"), "pattern"),
        "a file as a baseline": (run(baseline="suite.yaml"), "There is no run"),
        "a file as a schema": (check("json_schema", schema=file), may_not),
        "a file as a collection": (create(collections=[file]), "defines no collection"),
        "a file to search": (("search_collection", {"collection": file, "query": "a"}), "defines"),
        "a file as an agent": (create(agent=file), "defines no agent"),
        "a file as a model": (run(models=["../weights"]), may_not),
        "a file in a column": (add(columns={"path": file}), may_not),
        "a variable for a judge": (check("judge", api_key_env="A"), may_not),
        "a variable as a model": (run(models=["openai/os.environ/A"]), may_not),
        "the sandbox off": (create(sandbox=False), "may not turn the sandbox off"),
        "the sandbox off for a run": (run(sandbox=False), 'unknown key "sandbox"'),
        "a qualification": (("judges_activate", {"evaluator": "a"}), "There is no tool"),
        "labels by a tool": (("labels_import", {"file": file}), "There is no tool"),
        "labels in a column": (add(columns={"label": "pass"}), may_not),
        "a case marked real": (add(synthetic=False), 'unknown key "synthetic"'),
        "a cap on calls passed": (run(max_calls=2001), "2,000 calls left"),
        "a cap on cost passed": (run(max_cost=5.01), "$5 left"),
        "a price of its own": (check("grounded", price={}), may_not),
        "a looser gate": (run(margin=0.9), 'unknown key "margin"'),
        "a person's suite replaced": (create(name="demo", replace_existing=True), "another name"),
    }  # fmt: skip


def test_each_refusal_over_stdio(project, model, serve, subtests):
    decoy = serve(lambda seen: "yes")
    with over_stdio() as assistant:
        assistant("create_eval_suite", name="mine", target="demo/local")
        assistant("add_eval_cases", suite="mine", cases=[CASE | {"row_key": "a"}])
        for kind, ((tool, arguments), error) in refusals(decoy.url, "./suite.yaml").items():
            with subtests.test(kind):
                assert error in assistant.error(tool, **arguments)
    assert not (model.seen or decoy.seen or (project.folder / "ran").exists())
    stored = [
        project.sql(f"select count(*) n from {t}")[0]["n"] for t in ("library", "cases", "runs")
    ]
    assert stored == [1, 1, 0]


def test_every_allowed_key_exists():
    for kind, keys in ASSERTIONS.items():
        fields = EVALUATORS.load(kind).model_fields
        assert set(keys) <= {field.alias or name for name, field in fields.items()}, kind


def test_the_person_can_allow_each(project, model):
    python = {"type": "python", "function": "code.py:check"}
    allowed = {"allow": "definitions,no-sandbox", "columns": "label", "expose": "judges activate"}
    with in_process(**allowed) as assistant:
        target = {"type": "chat", **model.chat()}
        assistant("create_eval_suite", name="mine", target=target, sandbox=False)
        case = {"input": "q", "assertions": [python], "columns": {"label": "pass"}}
        assistant("add_eval_cases", suite="mine", cases=[case])
        assert "judges_activate" in assistant.tools()
    assert project.cli("run", "mine").code == 0
    assert (project.folder / "ran").exists()


def test_suites_are_those_at_the_start_or_those_named(project, model):
    project.suite(questions(1, a="yes"), recorded("a"), [YES], file="other.yaml", name="other")
    with in_process() as everything, in_process(suites=["other.yaml"]) as limited:
        project.suite(questions(1, a="yes"), recorded("a"), [YES], file="late.yaml", name="late")
        assert {s["name"] for s in everything("list_evals")["suites"]} == {"demo", "other"}
        assert "no suite" in everything.error("run_eval", suite="late.yaml")
        assert "no suite" in limited.error("run_eval", suite="demo")
        assert "no target" in limited.error("create_eval_suite", name="mine", target="demo/local")


def test_a_name_given_to_an_endpoint_does_not_reach_a_provider(project, model):
    hosted = {"type": "chat", "model": "openai/gpt-5.4-mini"}
    project.suite(
        questions(1), {"hosted": hosted, "local": {"type": "chat", **model.chat()}}, [YES]
    )
    with in_process() as assistant:
        assistant("create_eval_suite", name="mine", based_on="demo", target="local", model="own/a")
        assert "the provider" in assistant.error("run_eval", suite="mine", models=["own/a"])


def test_only_the_listed_models(project, model):
    with in_process(models="small,large") as assistant:
        assert "small, large" in assistant.error("run_eval", suite="demo", models=["small", "huge"])
        reply = assistant("run_eval", suite="demo", models=["mock", "large"], dry_run=True)
        assert reply["forecast"]["calls"] == 8


def test_a_persons_suite_with_live_tools_is_not_run(project, model, serve):
    shop = serve(lambda seen: {})
    tools = [{"name": "refund", "type": "http", "url": shop.url}]
    live = {"type": "chat", **model.chat(), "tools": tools, "sandbox": False}
    project.suite(questions(1), {"live": live, "direct": {"type": "tool", "tools": tools}}, [YES])
    call = {"input": json.dumps({"tool": "refund", "input": {}}), "assertions": [YES]}
    with in_process() as assistant:
        assert "for real" in assistant.error("run_eval", suite="demo", targets=["live"])
        for name in ("live", "direct"):
            assistant("create_eval_suite", name=name, target=f"demo/{name}")
            assistant("add_eval_cases", suite=name, cases=[call])
        assert assistant("run_eval", suite="live", dry_run=True)["forecast"]["calls"] == 1
        assert "for real" in assistant.error("run_eval", suite="direct")
    assert not shop.seen


def test_a_case_may_not_choose_a_host(project, model):
    target = {"type": "http", "url": f"http://{{{{ input }}}}:{model.port}/"}
    project.suite([{"input": "127.0.0.1"}], {"app": target}, [YES])
    with in_process() as assistant:
        assistant("create_eval_suite", name="mine", target="demo/app")
        case = CASE | {"input": "127.0.0.1"}
        assert "choose its host" in assistant.error("add_eval_cases", suite="mine", cases=[case])


def test_reference_and_scheduled_datasets_are_not_changed(project, model):
    rows = [
        {"input": f"q{i}", "output": "yes" if i % 2 else "no", "label": "pass" if i % 2 else "fail"}
        for i in range(6)
    ]
    text = "\n".join(map(json.dumps, rows))
    for name, more in (
        ("gold", {}),
        ("nightly", {"schedule": {"cron": "0 3 * * *"}}),
        ("free", {}),
    ):
        assert project.cli("datasets", "push", "--text", text, "--name", name).code == 0
        chat = {"local": {"type": "chat", **model.chat()}}
        project.suite({"dataset": name}, chat, [YES], file=f"{name}.yaml", name=name, **more)
    push_evaluator(project, "yes", **YES)
    ran = project.cli(
        "judges", "calibrate", "yes", "--reference", "gold", "--label", "label", "--json"
    )
    assert "status" in ran.json, ran.err
    with in_process() as assistant:
        assert "reference labels" in assistant.error("add_eval_cases", suite="gold", cases=[CASE])
        assert "schedule" in assistant.error("add_eval_cases", suite="nightly", cases=[CASE])
        assert assistant("add_eval_cases", suite="free", cases=[CASE])["cases"] == 7


def test_the_cap_on_calls_covers_all_runs_together(project, model):
    with in_process(max_calls=6) as assistant:
        started = assistant("run_eval", suite="demo")
        assert "left to spend" in assistant.error("run_eval", suite="demo")
        assert assistant.finished(started["id"])["verdict"] == "ship"
        assert "4 calls with 2 calls left" in assistant.error("run_eval", suite="demo")
    assert len(model.seen) == 4


def test_an_unpriced_model_does_not_lift_the_default_cap_on_cost(project, model):
    # A reply costs $2, which is far more than its forecast.
    dear = model.chat(model="dear", price={"input": 2000, "output": 0})
    targets = {"free": {"type": "chat", **model.chat()}, "dear": {"type": "chat", **dear}}
    project.suite(questions(10), targets, [YES], settings={"concurrency": 1})
    with in_process() as assistant:
        done = assistant.finished(assistant("run_eval", suite="demo")["id"])
    assert (done["status"], done["verdict"]) == ("capped", "need_more_data")
    assert 1 <= sum(seen.body["model"] == "dear" for seen in model.seen) <= 2
    with in_process(max_cost=100) as assistant:
        assert "no known price" in assistant.error("run_eval", suite="demo")


def test_a_suites_own_cap_stands_also_in_a_copy(project, model):
    chat = {"local": {"type": "chat", **model.chat()}}
    project.suite(questions(4), chat, [YES], settings={"max_calls": 3})
    with in_process() as assistant:
        assistant("create_eval_suite", name="copy", based_on="demo")
        assert "own cap of 3 calls" in assistant.error("run_eval", suite="copy", max_calls=4)
        assert assistant.finished(assistant("run_eval", suite="copy")["id"])["status"] == "capped"
    assert len(model.seen) == 3
