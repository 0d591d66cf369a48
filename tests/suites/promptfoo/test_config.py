import json
import shutil
import sys

import pytest
import yaml

from seatrial.core.spec.base import as_list
from seatrial.core.spec.variables import RESERVED
from seatrial.core.spec.yaml import YamlFile
from seatrial.datasets.from_rows import import_file
from seatrial.suites.reads import columns_read
from seatrial.suites.suite import Suite
from support.server import grade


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
    ("not-regex:\\bAPI\\b", "APIs", "调用API了"),
    ("regex:^[\\w$]+\\s\\d\\$$", "a$\u30001$", "é 1$"),
    ("regex:\\d", "3", "٣"),
    ("not-regex:\\s$", "a", "a "),
    ("starts-with:a", "a", " a"),
    ("python:json.dumps({'pass': output == 'a', 'score': 1})", "a", "b"),
    ("python:str(output == 'a')", "a", "b"),
    ("is-json", "[1]", "[1"),
    ("contains-json", 'See {"a": 1}.', "See {a}."),
    ("equals:{{text}}!", None, "a"),
    ("python:len(output) == len(context['vars']['text']) > 1", "ab", "a"),
    ("python(0.5):len(output) / 4", "ab", "a"),
    ("python:file://checks/mine.py", "good", "bad"),
    ("contains-json", None, "See [1]."),
    ("is-json", None, "```json\n{}\n```"),
    ("fn:output.length === context.vars.text.length && output < 'b'", "a", "c"),
    ("not-javascript:output.includes('{{text}}x') || output == 'b'", "a", "b"),
    ("javascript(0.5):output.length / 4", "ab", "a"),
    ("file://checks/mine.js:short", "a", "abc"),
]


def test_checks_pass_and_fail_as_they_do_in_promptfoo(project):
    project.write(
        "checks/mine.py", "def get_assert(o, c): return {'pass': o == 'good', 'score': 1}"
    )
    project.write("checks/mine.js", "module.exports.short = (output) => output.length < 2")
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
    checks = [{"type": "contains", "value": "a"}, {"type": "ruby", "value": "output.ok"}]
    tests = [{"vars": {"text": "a"}, "assert": checks}]
    [left] = convert(project, tests=tests)["not_carried"]
    assert "promptfooconfig.yaml, line 6: ruby runs Ruby" in left
    assert project.cli("run", "seatrial.yaml").code == 6

    convert(project, "--drop-unsupported", tests=tests, code=4)
    [left] = convert(project, "--drop-unsupported", "--force", tests=tests)["not_carried"]
    assert "left out" in left
    assert project.cli("run", "seatrial.yaml").code == 0


@pytest.mark.parametrize(
    "test",
    [
        {"assert": [{"type": "not-similar", "value": "a"}]},
        {"assert": [{"type": "regex", "value": "("}]},
        {"assert": [{"type": "javascript", "value": "require('fs').existsSync(output)"}]},
        {"assert": [{"type": "javascript", "value": "output != context.prompt"}]},
        {"assert": [{"type": "python", "value": "output != context.get('prompt')"}]},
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
    chat = {
        "type": "chat",
        "model": "anthropic/m",
    }
    chat["params"] = {"temperature": 0.5, "max_tokens": 1024}
    assert suite(project)["targets"] == {
        "m/prompt-1": chat | {"prompt": {"file": "p.txt", "part": 1, "of": 2}},
        "m/prompt-2": chat | {"prompt": {"file": "p.txt", "part": 2, "of": 2}},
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
        ([{"vars": {"image": "file://pic.png"}}], "pic.png is not text"),
        ([{"vars": {"text": "{{ env.HOME }}"}}], "from the environment"),
        ([{"options": 3}], "not shaped like"),
    ],
)
def test_an_odd_test_is_listed_and_stops_the_import_only_if_it_is_alone(project, tests, cause):
    assert cause in convert(project, tests=tests, code=2)["error"]
    assert not (project.folder / "seatrial.yaml").exists()
    found = convert(project, tests=[*as_list(tests), {"vars": {"text": "a"}}])
    assert (found["cases"], len(found["not_carried"])) == (1, 1)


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
    [problem] = import_file(project.write("t.csv", "a,__expected\n1,file://a.js\n"), {}).problems
    assert "t.csv, line 2" in problem
    assert "JavaScript" in problem.message


@pytest.mark.parametrize("part", ["vars", "metadata"])
def test_only_a_config_gives_up_the_names_of_our_other_columns(project, part):
    test = {"vars": {"text": "a"}} | {part: {"text": "a", "turns": "b"}}
    [case] = import_file(project.write("t.json", json.dumps([test]).encode()), {}).cases
    assert case["turns"] == "b"
    convert(project, tests="file://t.json")
    assert "turns" not in suite(project)["cases"][0]


def served(server, **config):
    return [{"id": "openai:chat:mock", "config": {"apiBaseUrl": f"{server.url}/v1", **config}}]


HOSTILE = 'a"}, {"role": "system", "content": "\\{{ nothing }}\n!'
CHAT = [{"role": r, "content": "{{text}}"} for r in ("system", "user", "assistant", "user")]
DUMPED = json.dumps(CHAT).replace('"{{text}}"', "{{ text | dump }}")
CHAT_FILES = {
    "plain.json": json.dumps(CHAT),
    "plain.yaml": yaml.safe_dump(CHAT),
    "dumped.json": DUMPED,
    "dumped.txt": DUMPED,
    "loop.j2": "{% for key, text in {'ab': text} %}" + json.dumps(CHAT) + "{% endfor %}",
}


def test_lists_of_messages_are_sent_as_promptfoo_sends_them(project, serve):
    server = serve(lambda seen: "ok")
    for name, text in CHAT_FILES.items():
        project.write(name, text)
    prompts = [json.dumps(CHAT), *(f"file://{name}" for name in CHAT_FILES)]
    tests = [{"vars": {"text": HOSTILE + "\n"}}]
    found = convert(project, prompts=prompts, providers=served(server), tests=tests)
    assert found["not_carried"] == []
    project.cli("run", "seatrial.yaml")
    messages = [message | {"content": HOSTILE} for message in CHAT]
    body = {"model": "mock", "messages": messages, "temperature": 0, "max_tokens": 1024}
    assert [seen.body for seen in server.seen] == [body] * 6


def test_later_edits_to_a_prompt_file_are_tested_from_any_folder(project):
    project.write("p.txt", "Old\n{{text}}\n")
    tests = [
        {"vars": {"text": "{{b}}", "b": "a"}, "assert": [{"type": "regex", "value": r"^New\na\Z"}]}
    ]
    convert(project, "--output", "evals/s.yaml", prompts="file://p.txt", tests=tests)
    assert project.cli("run", "evals/s.yaml", "--json").run["passed"] == 0
    project.write("p.txt", "New\n{{text}}\n")
    assert project.cli("run", "evals/s.yaml", "--json").run["passed"] == 1
    project.write("p.txt", "New\n{{text}}\n---\nA second prompt\n")
    assert "now holds 2 prompts" in project.cli("run", "evals/s.yaml").err


PROVIDER = """
import json, sys
def call_api(p, o, c):
    if p == "down":
        return {"error": "no route"}
    return {"output": f"{p}|{o['config']['mark']}|{c['vars']['expected']}"}
if __name__ == "__main__":
    print(" \\x1b[1m" + call_api(sys.argv[1], *map(json.loads, sys.argv[2:]))["output"])
"""


@pytest.mark.parametrize(
    ("name", "down"), [("file://my-bot.py", "error"), (f"exec:{sys.executable} my-bot.py", "fail")]
)
def test_a_provider_in_code_is_not_run_by_the_import_and_is_called_as_it_was(
    project, monkeypatch, name, down
):
    project.write("my-bot.py", PROVIDER + "open('ran', 'w')")
    check = {"type": "equals", "value": "$(a) 'b|marked|c"}
    tests = [{"vars": {"text": t, "expected": "c"}, "assert": [check]} for t in ("$(a) 'b", "down")]
    providers = [{"id": name, "config": {"mark": "mark{{ env.END }}"}}]
    assert convert(project, providers=providers, tests=tests)["not_carried"] == []
    assert not (project.folder / "ran").exists()
    assert "END is not set" in project.cli("run", "seatrial.yaml").err
    monkeypatch.setenv("END", "ed")
    assert statuses(project) == ["pass", down]


NODE_PROVIDER = """class {
    constructor(options) { this.mark = options.config.mark }
    async callApi(prompt, context) {
        console.log("thinking");
        setInterval(() => {}, 1000);
        if (prompt == "throws") throw Error("broken");
        if (prompt == "down") return {error: "no route", output: {}};
        return {output: {said: this.mark + context.vars.text.length}, cost: 0.5};
    }
}"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize(
    ("name", "start"), [("p.js", "module.exports ="), ("p.mjs", "export default")]
)
def test_a_provider_in_javascript_is_called_by_node(project, name, start):
    project.write(name, f"{start} {NODE_PROVIDER}")
    check = {"type": "javascript", "value": "output.said != '!1'"}
    texts = ("a" * 200_000, "b", "down", "throws")
    tests = [{"vars": {"text": text}, "assert": [check]} for text in texts]
    providers = [{"id": f"file://{name}", "config": {"mark": "!"}}]
    found = convert(project, providers=providers, tests=tests)
    assert (found["not_carried"], found["targets"]) == ([], [name])
    assert statuses(project) == ["pass", "fail", "error", "fail"]
    assert project.sql("select sum(cost_usd) as usd from results") == [{"usd": 1}]


def test_context_that_code_is_not_given_never_reads_as_empty(project):
    project.write(
        "p.py", "def call_api(p, o, context): context.get('prompt'); return {'output': p}"
    )
    checks = [
        {"type": "javascript", "value": "const {prompt} = context; !prompt"},
        {"type": "javascript", "value": "const {test} = context; !test.metadata"},
        {"type": "python", "value": "c = context\nreturn not c.get('prompt')"},
    ]
    tests = [{"vars": {"text": "a"}, "assert": [check]} for check in checks]
    [left] = convert(project, providers=["file://p.py"], tests=tests)["not_carried"]
    assert "p.py reads" in left
    assert statuses(project) == ["error"] * 3


@pytest.mark.parametrize(("kind", "lost"), [("contains", 0), ("llm-rubric", 1)])
def test_a_rubric_prompt_is_lost_only_where_a_model_grades(project, kind, lost):
    test = {"vars": {"text": "a"}, "assert": [{"type": kind, "value": "a"}]}
    found = convert(project, tests=[test], defaultTest={"options": {"rubricPrompt": "Be strict."}})
    assert len(found["not_carried"]) == lost


def test_similar_and_a_rubric_use_the_graders_that_the_config_names(project, embedder, serve):
    judge = serve(lambda seen: grade("pass"))
    embedding = served(embedder)[0] | {"id": "openai:embedding:mock"}
    options = {"provider": {"text": served(judge)[0], "embedding": embedding}}
    checks = [
        {"type": "similar", "value": ["x y", "red apple"]},
        {"type": "llm-rubric", "value": "kind"},
    ]
    tests = [{"vars": {"text": text}} for text in ("red apple", "blue sky")]
    found = convert(project, tests=tests, defaultTest={"options": options, "assert": checks})
    assert (found["not_carried"], statuses(project)) == ([], ["pass", "fail"])
    assert judge.seen


def test_an_answer_held_to_a_schema_is_an_object_for_javascript(project, serve):
    server = serve(lambda seen: '{"n": 2}')
    shape = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    project.write("shape.json", json.dumps(shape))
    tests = [{"vars": {"text": "a"}, "assert": [{"type": "javascript", "value": "output.n === 2"}]}]
    convert(project, providers=served(server, response_format="file://shape.json"), tests=tests)
    assert (statuses(project), server.seen[0].body["response_format"]) == (["pass"], shape)


@pytest.mark.parametrize("key", ["{{ env.MINE }}", "${MINE}", "{{MINE}}"])
def test_a_providers_address_key_and_defaults_stay_its_own(project, monkeypatch, key):
    monkeypatch.setenv("MODEL", "gpt-5-mini")
    access = {"apiBaseUrl": "http://127.0.0.1:1", "apiKey": key}
    providers = [{"id": "anthropic:claude-opus-5", "config": access}, "openai:{{ env.MODEL }}"]
    assert (
        convert(project, providers=providers, tests=[{"vars": {"text": "a"}}])["not_carried"] == []
    )
    chat = {"type": "chat", "prompt": "{{text}}"}
    assert list(suite(project)["targets"].values()) == [
        chat
        | {
            "model": "anthropic/claude-opus-5",
            "api_base": "http://127.0.0.1:1",
            "api_key_env": "MINE",
        },
        chat | {"model": "openai/gpt-5-mini"},
    ]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"providers": ["anthropic:claude-agent-sdk"]}, "not a chat model"),
        ({"providers": ["openai:codex-sdk"]}, "not a chat model"),
        ({"providers": ["openai:{{ env.UNSET_MODEL }}"]}, "UNSET_MODEL"),
        ({"providers": [{"id": "echo", "prompts": ["other"]}]}, "none of its prompts"),
        ({"providers": ["exec:bot --api-key s3cr3t"]}, "holds a secret"),
        ({"providers": ["http://127.0.0.1:1/?api_key=s3cr3t"]}, "holds a secret"),
        ({"prompts": ["{{ text.toUpperCase() }}"]}, "cannot be filled in"),
        ({"prompts": ["{{ other | default('x') }}"]}, "whether a variable is set"),
        ({"prompts": ["file://gone.txt", "file://make.py:prompt"]}, "comes from code"),
    ],
)
def test_with_no_target_nothing_is_written(project, config, cause):
    error = convert(project, code=2, tests=[{"vars": {"text": "a"}}], **config)["error"]
    assert cause in error
    assert "s3cr3t" not in error
    assert not (project.folder / "seatrial.yaml").exists()


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ({"vars": {"text": {"a": 1}}}, "written as JSON"),
        ({"threshold": 0.5}, "threshold"),
        ({"providers": ["other"]}, "`providers`"),
        ({"options": {"transformVars": "vars"}}, "transformVars"),
        ({"assert": [{"type": "llm-rubric", "value": "a", "rubricPrompt": "b"}]}, "rubricPrompt"),
    ],
)
def test_what_would_run_differently_is_listed(project, test, cause):
    [left] = convert(project, tests=[{"vars": {"text": "a"}} | test])["not_carried"]
    assert cause in left


@pytest.mark.parametrize("prompt", ["{{ text | truncate(3) }}", "{% if rest %}a{% endif %}"])
def test_a_template_that_nunjucks_reads_differently_is_listed(project, prompt):
    tests = [{"vars": {"text": "a", "rest": []}}]
    [left] = convert(project, prompts=[prompt], tests=tests)["not_carried"]
    assert "Nunjucks" in left


@pytest.mark.parametrize(
    ("prompt", "text"), [("system: a\n{{text}}", "b"), ("{{text}}", "user: b")]
)
def test_lines_that_promptfoo_makes_messages_of_for_anthropic_are_listed(project, prompt, text):
    tests = [{"vars": {"text": text}}]
    found = convert(project, prompts=[prompt], providers=["anthropic:m", "openai:m"], tests=tests)
    [left] = found["not_carried"]
    assert "anthropic:m gets lines" in left


def test_a_secret_in_a_providers_settings_is_neither_copied_nor_stored(project):
    project.write("my-bot.py", PROVIDER)
    config = {"mark": "!", "auth": {"api_key": "s3cr3t"}}
    providers = [{"id": "file://my-bot.py", "config": config}]
    [left] = convert(project, providers=providers, tests=[{"vars": {"text": "a"}}])["not_carried"]
    assert "auth" in left
    assert "s3cr3t" not in (project.folder / "seatrial.yaml").read_text()
    target = {"type": "python", "function": "my-bot.py:call_api", "promptfoo": {"config": config}}
    assert "would be stored as written" in project.run([{"input": "a"}], {"t": target}).err


def test_a_prompt_file_may_read_a_variable_named_expected_before_or_after_the_import(project):
    tests = [{"vars": {"expected": "E"}, "assert": [{"type": "equals", "value": "New E"}]}]
    for first in ("Old", "Old {{expected}}"):
        project.write("p.txt", first)
        convert(project, "--force", prompts="file://p.txt", tests=tests)
        project.write("p.txt", "New {{expected}}")
        assert statuses(project) == ["pass"]


def test_a_prompt_of_one_line_keeps_its_line_break(project):
    project.write("line.md", b"{{text}}\n")
    tests = [{"vars": {"text": "a"}, "assert": [{"type": "not-regex", "value": "a$"}]}]
    convert(project, prompts="file://line.md", tests=tests)
    assert statuses(project) == ["pass"]


TEST = "- vars: {text: a}\n"


@pytest.mark.parametrize(
    ("config", "changed", "said"),
    [
        ({"prompts": "file://p/*.txt"}, "p/b.txt", "p/b.txt has come to match ../p/*.txt"),
        ({"prompts": "p/*"}, "p/b.md", "p/b.md has come to match ../p/*"),
        ({"tests": "file://t/**/*.yaml"}, "t/more/b.yaml", "t/more/b.yaml has come to match"),
        ({"tests": [{"vars": {"text": "file://p/*"}}]}, "p/b.txt", "p/b.txt has come to match"),
        ({"tests": "file://t/*.yaml"}, "t/a.yaml", "t/a.yaml has changed"),
        ({"tests": [{"vars": {"text": "file://p/a.txt"}}]}, "p/a.txt", "p/a.txt has changed"),
        ({"providers": "file://providers.yaml"}, "providers.yaml", "providers.yaml has changed"),
        (
            {"prompts": "file://p/a.txt", "defaultTest": {"options": {"prefix": ">"}}},
            "p/a.txt",
            "p/a.txt has changed",
        ),
        ({}, "promptfooconfig.yaml", "promptfooconfig.yaml has changed"),
    ],
)
def test_a_new_match_or_an_edit_to_what_was_copied_stops_the_run(project, config, changed, said):
    for name, text in {"p/a.txt": "{{b}}.", "t/a.yaml": TEST, "providers.yaml": "[echo]"}.items():
        project.write(name, text)
    config = {"tests": [{"vars": {"text": "a"}}]} | config
    convert(project, "--output", "evals/s.yaml", **config)
    assert project.cli("run", "evals/s.yaml").code == 0
    project.write(changed, "[echo] # new" if "providers" in changed else TEST * 2)
    ran = project.cli("run", "evals/s.yaml")
    assert (ran.code, said in ran.err) == (2, True), ran.err
    convert(project, "--output", "evals/s.yaml", "--force", **config)
    assert "runs" in project.cli("run", "evals/s.yaml", "--json").json


def test_an_imported_suite_outlives_its_files_and_their_line_ends(project):
    tests = project.write("t/a.yaml", TEST.encode())
    convert(project, tests="file://t/*.yaml")
    tests.write_bytes(TEST.replace("\n", "\r\n").encode())
    assert statuses(project) == ["pass"]
    tests.unlink()
    (project.folder / "promptfooconfig.yaml").unlink()
    assert statuses(project) == ["pass"]


def test_variables_named_like_our_columns_keep_their_meaning_through_later_edits(project):
    names = sorted({*RESERVED, "target", "prompt_prefix", "Synthetic"})
    code = "Object.entries(context.vars).every(([name, value]) => name == value)"
    check = {"type": "javascript", "value": code}
    project.write("p.txt", "Old")
    tests = [{"vars": {name: name for name in names}, "assert": [check]}, {"vars": {"b": "b"}}]
    assert convert(project, prompts="file://p.txt", tests=tests)["not_carried"] == []

    project.write("p.txt", "".join(f"{{{{ {name} }}}}" for name in names) + ".")
    edited = suite(project)
    for case in edited["cases"]:
        case |= {"synthetic": True, "expected": "expected" if "target" in case else "Reference"}
    edited["cases"][1] |= {"target": "", "prompt_prefix": ""}
    project.write("seatrial.yaml", yaml.safe_dump(edited).encode())
    assert statuses(project) == ["pass", "pass"]
    rows = project.sql("select output from results")
    assert {row["output"] for row in rows} == {"".join(names) + ".", "."}


def test_cases_that_differ_in_a_renamed_variable_are_not_one_question(project):
    convert(project, prompts=["{{state}}"], tests=[{"vars": {"state": ["Ohio", "Utah"]}}])
    written = Suite.model_validate(suite(project))
    cases = written.cases.read(YamlFile.of({}, "suite"), project.folder, ()).cases
    assert columns_read(written.targets.values(), cases) == ("var_state",)


def test_metadata_that_a_prompt_would_take_for_a_variable_is_listed(project):
    tests = [{"vars": {"b": "a"}, "metadata": {"text": "the answer"}}]
    [left] = convert(project, tests=tests)["not_carried"]
    assert "text in" in left


@pytest.mark.parametrize("kind", ["llm-rubric", "g-eval", "model-graded-closedqa", "factuality"])
def test_a_negated_rubric_asks_the_same_and_turns_the_verdict_round(project, serve, kind):
    def judged(seen):
        asked = json.dumps(seen.body)
        return "no verdict" if "odd" in asked else grade("fail" if "rude" in asked else "pass")

    judge = serve(judged)
    tests = [
        {"vars": {"text": ["nice", "rude", "odd"]}, "assert": [{"type": each, "value": "Is kind"}]}
        for each in (kind, f"not-{kind}")
    ]
    convert(project, tests=tests, defaultTest={"options": {"provider": served(judge)[0]}})
    assert statuses(project) == ["pass", "fail", "error", "fail", "pass", "error"]
    assert sum("nice" in json.dumps(seen.body) for seen in judge.seen) == 1


@pytest.mark.parametrize("kind", ["g-eval", "model-graded-closedqa", "not-factuality"])
def test_a_judge_is_shown_the_variables_of_the_prompt_that_promptfoo_shows(project, serve, kind):
    judge, model = serve(lambda seen: grade("pass")), serve(lambda seen: "Columbus")
    variables = {"ask": "capital", "state": "Ohio", "unread": "private"}
    tests = [{"vars": variables, "assert": [{"type": kind, "value": "Is right"}]}]
    convert(
        project,
        prompts=["{{ask}} of {{state}}{{lacking}}?"],
        providers=served(model),
        tests=tests,
        defaultTest={"options": {"provider": served(judge)[0]}},
    )
    statuses(project)
    assert ">\nask: capital\nstate: Ohio\n</input" in judge.seen[0].body["messages"][-1]["content"]


def test_code_is_given_a_tests_variables_and_nothing_else(project):
    code = "def call_api(prompt, options, context): return {'output': ' '.join(context['vars'])}"
    project.write("provider.py", code)
    checks = [
        {"type": "equals", "value": "var_1 state"},
        {"type": "javascript", "value": "Object.keys(context.vars).join(' ') == output"},
        {"type": "python", "value": "' '.join(context['vars']) == output"},
    ]
    test = {"vars": {"var_1": "a", "state": "b"}, "description": "c", "options": {"prefix": ">"}}
    test |= {"metadata": {"Top ic": "d", "tags": ["e"]}}
    tests = [test | {"assert": checks}, test | {"assert": checks[:1]}]
    convert(project, prompts=["{{lacking}}."], providers=["file://provider.py"], tests=tests)
    assert statuses(project) == ["pass", "pass"]


def test_a_judge_in_a_file_of_tests_is_shown_the_question(project, serve):
    judge = serve(lambda seen: grade("pass"))
    project.write("t.csv", "country,note,answer,__expected\nPeru,,Lima,factuality:It is Lima\n")
    targets = {"stored": {"type": "recorded", "output": "answer"}}
    suite = project.suite([], targets, [], judge=judge.chat())
    written = yaml.safe_load((project.folder / suite).read_text()) | {"cases": "t.csv"}
    project.write(suite, yaml.safe_dump(written))
    project.cli("run", suite)
    assert "country: Peru" in json.dumps(judge.seen[0].body)
