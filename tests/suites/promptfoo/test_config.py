import json

import pytest
import yaml

from seatrial.datasets.from_rows import import_file


def convert(project, *args, code=0, **config):
    config = {"prompts": ["{{text}}"], "providers": ["echo"]} | config
    project.write("promptfooconfig.yaml", yaml.safe_dump(config, sort_keys=False).encode())
    return project.ok("import", "promptfoo", *args, code=code)


def suite(project):
    return yaml.safe_load((project.folder / "seatrial.yaml").read_text())


def statuses(project):
    ran = project.cli("run", "seatrial.yaml", "--json")
    assert "runs" in ran.json, ran.err
    rows = project.sql(
        "select status from results join cases using (row_key) "
        f"where run_id = '{ran.run['id']}' and revision = {ran.run['revision']} "
        "order by cases.position"
    )
    return [row["status"] for row in rows]


# An __expected cell, an answer that promptfoo passes, and one that it fails.
CELLS = [
    ("Paris", "Paris", "paris"),
    ("note: 1,200", "note: 1,200", "1,200"),
    ("contains: 1,200 kg", "is 1,200 kg", "200 kg"),
    ("contains:Hi", "Hi", "hi"),
    ("icontains:Hi", "hi", "ho"),
    ("contains-all:a, b", "b a", "a"),
    ('contains-any:"x,y", z', "x,y", "x"),
    ("icontains-any:A,B", "b", "c"),
    ("not-contains:No", "no", "No"),
    ("not-icontains-any:a,b", "c", "B"),
    ("not-contains-all:a,b", "a", "b\na"),
    ("not-equals:a.", "ab", "a."),
    ("starts-with:(a", "(ab", "b(a"),
    ("regex:^A\\d$", "A1", "a1"),
    ("not-regex:\\d+|x", "ab", "a\n1"),
    ("is-json", "[1]", "[1"),
    ("contains-json", 'See {"a": 1}.', "See {a}."),
    ("equals:{{text}}!", None, "a"),
    ("python:len(output) == len(context['vars']['text']) > 1", "ab", "a"),
    ("python(0.5):len(output) / 4", "ab", "a"),
    ("python:file://checks/mine.py", "good", "bad"),
]


def test_checks_pass_and_fail_as_they_do_in_promptfoo(project):
    project.write(
        "checks/mine.py", "def get_assert(o, c): return {'pass': o == 'good', 'score': 1}"
    )
    wanted = [
        (c, text, s)
        for c, *texts in CELLS
        for text, s in zip(texts, ("pass", "fail"), strict=True)
        if text
    ]
    lines = [json.dumps({"text": text, "__expected": cell}) for cell, text, _ in wanted]
    project.write("tests.jsonl", "\n".join(lines).encode())
    assert convert(project, tests="file://tests.jsonl")["not_carried"] == []
    assert [(*w[:2], status) for w, status in zip(wanted, statuses(project), strict=True)] == wanted


def test_a_check_that_cannot_be_carried_over_is_listed_and_never_ships(project):
    checks = [{"type": "contains", "value": "a"}, {"type": "javascript", "value": "output.ok"}]
    tests = [{"vars": {"text": "a"}, "assert": checks}]
    [left] = convert(project, tests=tests)["not_carried"]
    assert "promptfooconfig.yaml, line 6: javascript runs JavaScript" in left
    assert project.cli("run", "seatrial.yaml").code == 6

    convert(project, "--drop-unsupported", tests=tests, code=4)
    [left] = convert(project, "--drop-unsupported", "--force", tests=tests)["not_carried"]
    assert "left out" in left
    assert project.cli("run", "seatrial.yaml").code == 0


@pytest.mark.parametrize(
    "test",
    [
        {"assert": [{"type": "similar", "value": "a"}]},
        {"assert": [{"type": "contains", "value": "a", "transform": "output.x"}]},
        {"assert": [{"type": "contains", "value": "a"}], "options": {"transform": "output.x"}},
        {"assert": [{"type": "assert-set", "threshold": 0.5, "assert": []}]},
        {"assert": [{"type": "python", "value": "file://missing.py"}]},
    ],
)
def test_no_check_is_dropped_in_silence(project, test):
    assert len(convert(project, tests=[{"vars": {"text": "a"}} | test])["not_carried"]) == 1
    [check] = suite(project)["cases"][0]["assertions"]
    assert check["function"] == "seatrial_checks.py:todo_1"


def test_defaults_lists_files_references_and_scenarios(project):
    project.write("name.txt", "Ann\n")
    project.write(
        "prompt.txt", "{{greeting}} {{name}}{{missing}} {{ (style | load).mark }}{{expected}}"
    )
    convert(
        project,
        prompts=["file://prompt.txt"],
        assertionTemplates={"named": {"type": "contains", "value": "{{name}}"}},
        defaultTest={
            "vars": {"style": '{"mark": "!"}', "name": "Bo"},
            "assert": [{"$ref": "#/assertionTemplates/named"}],
        },
        tests=[{"vars": {"greeting": ["Hi", "Yo"], "name": "file://name.txt", "expected": "?"}}],
        scenarios=[
            {"config": [{"vars": {"greeting": "Hey"}}], "tests": [{"options": {"prefix": ">"}}]}
        ],
    )
    assert statuses(project) == ["pass"] * 3
    outputs = {row["output"] for row in project.sql("select output from results")}
    assert outputs == {"Hi Ann !?", "Yo Ann !?", ">Hey Bo !"}


def test_prompts_and_providers_become_targets(project):
    project.write("p.txt", "One {{text}}\n---\nTwo {{text}}\n")
    config = {"temperature": 0.5, "apiKey": "sk-made-up"}
    providers = [{"id": "anthropic:messages:m", "config": config}, "file://provider.js"]
    limits = {"assert": [{"type": "latency", "threshold": 1500}], "vars": {"text": "a"}}
    found = convert(
        project, prompts="file://p.txt", providers=providers, tests=[limits], env={"A": "b"}
    )
    chat = {"type": "chat", "model": "anthropic/m", "params": {"temperature": 0.5}}
    assert suite(project)["targets"] == {
        "m/prompt-1": chat | {"prompt": "One {{text}}"},
        "m/prompt-2": chat | {"prompt": "Two {{text}}"},
    }
    assert suite(project)["cases"][0]["assertions"] == [{"type": "latency", "max": 1.5}]
    assert [
        word in " ".join(found["not_carried"]) for word in ("env", "apiKey", "provider.js")
    ] == [True] * 3
    assert "sk-made-up" not in (project.folder / "seatrial.yaml").read_text()


def test_an_http_provider_is_called_as_it_was(project, serve):
    server = serve(lambda seen: {"reply": {"text": seen.body["q"]}})
    config = {"method": "POST", "body": {"q": "{{prompt}}"}, "transformResponse": "json.reply.text"}
    tests = [{"vars": {"text": "a"}, "assert": [{"type": "equals", "value": "Say a"}]}]
    convert(
        project,
        prompts=["Say {{text}}"],
        providers=[{"id": server.url, "config": config}],
        tests=tests,
    )
    assert statuses(project) == ["pass"]


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("file://make.py:tests", "come from code"),
        ("file://gone.csv", "No such file"),
        ([{"vars": {"text": "file://gone.txt"}}], "line 6: Cannot read"),
        ([{"assert": [{"$ref": "#/nothing"}]}], "points to nothing"),
        ([{"options": 3}], "not shaped like"),
    ],
)
def test_a_config_that_cannot_be_read_writes_nothing(project, tests, cause):
    assert cause in convert(project, tests=tests, code=2)["error"]
    assert not (project.folder / "seatrial.yaml").exists()


def test_a_file_of_tests_is_a_file_of_cases(project):
    header = "target,__expected1,__expected2,__metadata:tags[],__description\n"
    path = project.write(
        "t.csv", header + 'French,icontains:oui,grade:Is in {{target}},"a\\,b,c",Yes\n'
    )
    [case] = import_file(path, {}).cases
    assert case.expected is None  # `target` is a variable here, not the reference
    assert case.columns == {"target": "French", "description": "Yes", "tags": ["a,b", "c"]}
    assert [check.get("text") or check["rubric"] for check in case.assertions] == [
        "oui",
        "Is in French",
    ]
    [problem] = import_file(project.write("t.csv", "a,__expected\n1,fn:output.ok\n"), {}).problems
    assert "t.csv, line 2" in problem
    assert "JavaScript" in problem.message
