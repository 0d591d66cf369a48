import json

import pytest

from support.project import recorded
from support.server import free_port


def save(project, kind, spec, *args, file="m.yaml", code=0):
    project.write(file, f"schema_version: 1\nkind: {kind}\nspec: {spec}\n")
    return project.ok(kind, "push", file, *args, code=code)


SPECS = {
    "evaluators": "{name: x, type: contains, text: 1.10}",
    "tools": "{name: x, type: python, function: 'code.py:f', description: Adds.}",
    "agents": "{name: x, system: Be brief., tools: [calculator]}",
    "suites": "{name: x, cases: c.csv, gate: {margin: 0.10}, "
    "targets: {b: {type: echo}, a: {type: echo}}}",
}


@pytest.mark.parametrize("kind", SPECS)
def test_pull_then_push_changes_nothing_wherever_the_file_goes(project, kind):
    project.write("team/code.py", "def f(a: int): return a")
    project.write("team/c.csv", "input\nq\n")
    assert save(project, kind, SPECS[kind], file="team/m.yaml")["version"] == 1
    for file in ("elsewhere/x.yaml", "x.json"):
        project.ok(kind, "pull", "x", "--output", file)
        assert project.ok(kind, "push", file)["written"] is False
    project.write("printed.yaml", project.cli(kind, "pull", "x@1").out)
    assert project.ok(kind, "push", "printed.yaml")["written"] is False
    assert [saved["version"] for saved in project.ok(kind, "list")] == [1]


def test_a_stale_manifest_is_a_conflict(project):
    save(project, "evaluators", SPECS["evaluators"])
    project.ok("evaluators", "pull", "x", "--output", "old.yaml")
    save(project, "evaluators", "{name: x, type: contains, text: new}")
    project.ok("evaluators", "push", "old.yaml", code=4)
    history = project.ok("evaluators", "history", "x")
    assert [saved["spec"]["text"] for saved in history] == ["new", "1.10"]
    assert project.ok("evaluators", "push", "old.yaml", "--force")["version"] == 3


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        ("evaluators", "{type: equals}", '"name" is missing'),
        ("evaluators", "{name: x, type: contain}", 'line 3: unknown evaluator type "contain"'),
        ("evaluators", "{name: x, type: regex, patern: a}", 'Did you mean "pattern"?'),
        ("evaluators", "{name: x, type: python, function: 'no.py:f'}", "there is no file"),
        ("suites", "{name: x, cases: {dataset: no}, targets: {a: {type: echo}}}", "no dataset"),
        ("suites", "{name: x, cases: [], targets: {a: {type: echo}}, evaluators: y}", "no saved"),
        (
            "suites",
            "{name: x, cases: [], targets: {a: {type: echo}}, "
            "schedule: {cron: 0 1 * * *, notify: 'https://a/b'}}",
            "webhook_env",
        ),
    ],
)
def test_a_bad_manifest_is_not_saved(project, kind, spec, cause):
    assert cause in save(project, kind, spec, code=2)["error"]
    assert project.ok(kind, "list") == []


def test_a_manifest_of_another_kind_is_sent_to_its_command(project):
    save(project, "evaluators", SPECS["evaluators"])
    for command in ("tools", "datasets"):
        assert "seatrial evaluators push" in project.cli(command, "push", "m.yaml").err


def test_a_saved_suite_runs_by_name_with_saved_parts(project, monkeypatch):
    project.write("graders/g.py", "def short(output): return len(output) < 3")
    save(
        project,
        "evaluators",
        "{name: ok, type: python, function: 'g.py:short'}",
        file="graders/m.yaml",
    )
    save(project, "evaluators", "{name: ok, type: contains, text: long}")
    project.ok("datasets", "push", "--text", "id,out\na,hi\nb,hi", "--name", "d")
    for reference in ("ok@1", "ok"):
        suite = project.suite({"dataset": "d@1"}, recorded("out"), [reference])
        project.ok("suites", "push", suite)
    (project.folder / suite).unlink()
    monkeypatch.chdir(project.folder / "graders")
    assert project.ok("run", "demo@1")["runs"][0]["metrics"] == {"pass": 1, "ok": 1}
    assert project.ok("run", "demo", code=5)["runs"][0]["failed"] == 2
    assert 'Did you mean "demo"?' in project.cli("run", "dmeo").err


def test_a_strict_suite_from_start_to_baseline(project):
    project.ok("suites", "create", "s")
    project.ok("suites", "create", "s", code=4)
    assert "no cases" in project.ok("suites", "baseline", "s", code=2)["error"]
    project.write("f.yaml", "- {name: price, fixture: {candidate: 1.10, reference: 1.10}}")
    project.ok("suites", "add-cases", "s", "f.yaml")
    assert project.ok("suites", "add-cases", "s", "f.yaml")["written"] is False
    assert project.ok("suites", "baseline", "s")["verdict"] == "ship"

    one = (
        "suites",
        "add-cases",
        "s",
        "--case",
        "price",
        "--candidate",
        "1.1",
        "--reference",
        "1.10",
    )
    project.ok(*one, code=4)
    assert project.ok(*one, "--update")["changed"] == 1
    assert project.ok("suites", "baseline", "s", code=5)["runs"][0]["failed"] == 1

    replaced = project.ok(
        "suites", "replace-cases", "s", "--text", "Name;Candidate;Reference\nn;a;a"
    )
    assert (replaced["removed"], replaced["cases"]) == (1, 1)
    assert [case["row_key"] for case in project.ok("suites", "cases", "s")] == ["n"]
    assert [case["expected"] for case in project.ok("suites", "cases", "s@2")] == ["1.10"]


def test_a_strict_suite_in_a_file_needs_no_target(project):
    cases = [{"name": "a", "fixture": {"candidate": {"n": 1}, "reference": {"n": 1}}}]
    project.write("s.json", json.dumps({"name": "s", "cases": cases}))
    assert project.cli("run", "s.json").code == 0
    cases += [{"fixture": {"candidate": 1}}, {"name": "c", "fixture": {"canditate": 1}}]
    project.write("s.json", json.dumps({"name": "s", "cases": cases}))
    error = project.cli("run", "s.json").err
    assert "needs a name" in error
    assert 'Did you mean "candidate"?' in error


def test_targets_list_gives_each_ones_problem_and_sends_no_request(project, serve):
    server = serve(lambda request: "unused")
    targets = {
        "up": {"type": "chat", **server.chat()},
        "down": {"type": "chat", "model": "m", "endpoint": f"http://127.0.0.1:{free_port()}/v1"},
        "keyless": {"type": "chat", **server.chat(api_key_env="NO_SUCH_KEY")},
        "lost": {"type": "python", "function": "gone.py:f"},
    }
    listed = project.ok("targets", "list", project.suite([{"input": "q"}], targets))
    assert [(t["name"], t["ready"]) for t in listed] == [(n, n == "up") for n in targets]
    assert "NO_SUCH_KEY" in listed[2]["problem"]
    assert server.seen == []
