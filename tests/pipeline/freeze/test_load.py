import pytest

from support.project import questions, recorded

SUITE = """\
name: demo
cases:
  - {input: q, expected: 1.10, out: "1.10"}
targets:
  stored: {type: recorded, output: out}
evaluators:
  - {type: equals}
gate: {margin: 0.10}
"""


def test_inline_cases_stay_as_typed(project):
    assert project.cli("run", project.write("s.yaml", SUITE)).code == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gate:", "gaet:", 'line 8: unknown key "gaet". Did you mean "gate"?'),
        ("margin:", "margn:", 'line 8: unknown key "margn". Did you mean "margin"?'),
        ("0.10}", "5}", "line 8: margin: should be less than 1"),
        ("margin: 0.10", "metrics: [equal]", 'line 8: no evaluator is named "equal". Did you'),
        ("margin: 0.10", "slices: [topic]", 'line 8: the cases have no column "topic"'),
        ("type: equals", "type: equal", 'line 7: unknown evaluator type "equal". Did you mean'),
        ("type: equals", "type: contains, text: ''", "line 7: text: an empty text"),
        ("type: equals", "type: regex, pattern: '((a{999}){999}){50}'", "repeats multiply"),
        ("type: equals", "type: regex", 'line 7: the key "pattern" is missing'),
        ("type: equals", "type: equals, when: topic", 'line 7: the cases have no column "topic"'),
        ("type: equals", "type: equals, name: pass", 'line 7: the name "pass" is taken'),
        ("output: out", "output: outt", 'line 5: the cases have no column "outt". Did you'),
        ("type: recorded, ", "", 'line 5: every target needs a "type"'),
        ("  - {type: equals}\n", "", "line 3: nothing checks this case"),
        ("expected: 1.10, ", "", "line 7: equals would skip 1 case"),
        ('\n  - {input: q, expected: 1.10, out: "1.10"}', " []", "line 2: there are no cases"),
        ('\n  - {input: q, expected: 1.10, out: "1.10"}', " {dataset: x}", 'no dataset "x"'),
        (SUITE, "- a list", "a suite has the keys"),
        (SUITE, "", "a suite has the keys"),
    ],
)
def test_mistakes_name_the_line_and_the_fix(project, old, new, message):
    assert old in SUITE
    ran = project.cli("run", project.write("s.yaml", SUITE.replace(old, new)), "--json")
    assert (ran.code, message in ran.err) == (2, True), ran.err
    assert ran.json["exit_code"] == 2


def test_every_bad_assertion_is_named_before_any_call(project, serve):
    server = serve(lambda seen: "x")
    cases = questions(5, assertions=[{"type": "contains", "text": "x"}])
    cases[1]["assertions"] = [{"type": "contain", "text": "x"}]
    cases[3]["assertions"] = [{"type": "regex", "pattern": "(a"}]
    cases[4] |= {"assertions": [{"type": "number"}], "expected": "a few"}
    ran = project.run(cases, {"m": {"type": "chat", **server.chat()}})
    assert (ran.code, server.seen) == (2, [])
    assert [line.split(":")[0][-6:] for line in ran.err.splitlines()[:-1]] == [
        "line 2",
        "line 4",
        "line 5",
    ]


def test_when_limits_an_evaluator_and_the_result_says_so(project):
    cases = questions(6, out="7", topic="chat")
    cases[0] |= {"topic": "Maths", "expected": 8}
    evaluators = [{"type": "number", "when": {"topic": "maths"}}, {"type": "regex", "pattern": "7"}]
    ran = project.run(cases, recorded("out"), evaluators)
    assert (ran.counts, ran.json["notes"]) == ((5, 1, 0), ["number judged 1 of 6 cases."])


def test_paths_are_relative_to_the_suite(project):
    project.write("evals/c.csv", "input,expected,out\nq,a,a\n")
    suite = project.suite(
        {"file": "c.csv"}, recorded("out"), [{"type": "equals"}], file="evals/s.yaml"
    )
    assert project.cli("run", suite).code == 0
