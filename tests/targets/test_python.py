import pytest

from support.agents import results
from support.project import questions, recorded

ANY = [{"type": "regex", "pattern": "."}]


def target(reference="bot.py:answer"):
    return {"bot": {"type": "python", "function": reference}}


def outputs(project):
    return [row["output"] for row in project.sql("select output from results order by run_id")]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("def answer(question): return question.upper()", "Q00"),
        ("async def answer(question, topic): return topic", "tax"),
        ("def answer(case): return case['topic'] + case.input", "taxq00"),
        ("def answer(messages): return messages[0]", '{"role":"user","content":"q00"}'),
        ("def answer(q):\n yield 'a'\n yield 'b'", "ab"),
        ("def answer(q): return 'a\\ud83d'", "a\ufffd"),
        ("def answer(q): return {'output': 'a', 'cost_usd': 1}", "a"),
    ],
)
def test_functions(project, source, output):
    project.write("bot.py", source)
    assert project.run(questions(1, topic="tax"), target(), ANY).code == 0
    assert outputs(project) == [output]


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("raise KeyError('x')", (0, 1, 0)),
        ("raise SystemExit(0)", (0, 1, 0)),
        ("next(iter([]))", (0, 1, 0)),
        ("pass", (0, 1, 0)),
        ("return object()", (0, 1, 0)),
        ("raise TimeoutError", (0, 0, 1)),
        ("raise RuntimeError from ConnectionResetError()", (0, 0, 1)),
        (
            "import httpx as h; h.Response(503, request=h.Request('GET', 'x')).raise_for_status()",
            (0, 0, 1),
        ),
        ("import time; time.sleep(60)", (0, 0, 1)),
    ],
)
def test_a_crash_fails_and_an_outage_errs(project, body, counts):
    project.write("bot.py", f"def answer(q):\n    {body}")
    timeout = 0.1 if "sleep" in body else 60
    assert project.run(questions(1), target(), ANY, settings={"timeout": timeout}).counts == counts


def test_what_a_function_prints_stays_out_of_the_json(project):
    project.write("bot.py", "import os\nprint('a')\ndef answer(q): os.system('echo b'); return q")
    ran = project.process("run", project.suite(questions(1), target(), ANY), "--json")
    assert (ran.json["verdict"], ran.err.split()) == ("ship", ["a", "b"])


def test_two_versions_each_get_their_own_modules(project):
    for version in ("v1", "v2"):
        project.write(f"{version}/prompts.py", f"TEXT = '{version}'")
        project.write(f"{version}/bot.py", "import prompts\ndef answer(q): return prompts.TEXT")
    targets = {v: {"type": "python", "function": f"{v}/bot.py:answer"} for v in ("v1", "v2")}
    project.run(questions(1), targets, ANY)
    assert outputs(project) == ["v1", "v2"]
    project.write("v1/bot.py", "def answer(q):\n    import prompts\n    return prompts.TEXT")
    project.run(questions(1), targets, ANY)
    assert outputs(project) == ["v1", "v2"] * 2


def test_a_module_in_a_package_and_an_edit_to_what_it_imports(project):
    project.write("shop/__init__.py", "")
    project.write("shop/bot.py", "from .words import TEXT\ndef answer(q): return TEXT")
    fingerprints = set()
    for text in ("one", "three"):
        project.write("shop/words.py", f"TEXT = '{text}'")
        ran = project.run(
            questions(1), target("shop.bot:answer"), [{"type": "equals", "text": text}]
        )
        assert ran.code == 0
        fingerprints.add(ran.run["target_fingerprint"])
    assert len(fingerprints) == 2


@pytest.mark.parametrize(
    ("source", "code", "cause"),
    [
        ("def anwser(q): ...", 2, 'Did you mean "anwser"'),
        ("def answer(q:", 2, "SyntaxError"),
        ("def answer(q, topic): ...", 2, 'takes "topic"'),
        ("import not_installed_anywhere", 3, "needs the module not_installed_anywhere"),
    ],
)
def test_unusable_functions_are_refused(project, source, code, cause):
    project.write("bot.py", source)
    ran = project.run(questions(1), target(), ANY)
    assert (ran.code, cause in ran.err) == (code, True), ran.err


def test_two_checkouts_on_sys_path_each_get_their_own_package(project):
    entry = """
        import sys
        from pathlib import Path
        sys.path.insert(0, str(Path(__file__).parent / "src"))
        import shop_app.words
        def answer(q): return shop_app.words.TEXT
        """
    for version in ("v1", "v2"):
        project.write(f"{version}/src/shop_app/__init__.py", "")
        project.write(f"{version}/src/shop_app/words.py", f"TEXT = '{version}'")
        project.write(f"{version}/target.py", entry)
    targets = {v: {"type": "python", "function": f"{v}/target.py:answer"} for v in ("v1", "v2")}
    runs = project.run(questions(1), targets, ANY).json["runs"]
    assert outputs(project) == ["v1", "v2"]
    assert runs[0]["target_fingerprint"] != runs[1]["target_fingerprint"]
    project.write("v1/target.py", entry.replace("return", "import shop_app; return"))
    project.run(questions(1), targets, ANY)
    assert outputs(project) == ["v1", "v2"] * 2


def test_no_case_finds_the_event_loop_that_another_closed(project):
    code = """
    import asyncio

    def answer(input):
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:
            asyncio.set_event_loop(loop := asyncio.new_event_loop())
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
        return input
    """
    project.write("bot.py", code)
    target = {"bot": {"type": "python", "function": "bot.py:answer"}}
    ran = project.run(questions(30), target, [{"type": "contains", "text": "q"}])
    assert ran.counts == (30, 0, 0)


def test_a_function_can_say_how_its_answer_ended(project):
    project.write("bot.py", "def answer(input): return {'output': 'a', 'finish_reason': input}")
    cases = [{"row_key": why, "input": why} for why in ("error", "length", "stop")]
    found = results(project, project.run(cases, target(), ANY))
    assert [(result.status, result.trace.ending) for result in found] == [
        ("error", None), ("pass", "cut_off"), ("pass", None),
    ]  # fmt: skip


@pytest.mark.parametrize("targets", [target(), recorded("said")])
def test_reasoning_is_not_graded(project, targets):
    project.write("bot.py", "def answer(input): return input")
    said = [
        "<think>Lima?</think>Cusco",
        "Lima?</think>Cusco",
        "[THINK]Lima?[/THINK]Cusco",
        "<think>Lima",
        "<think>x</think>Lima",
    ]
    cases = [{"row_key": f"k{n}", "input": text, "said": text} for n, text in enumerate(said)]
    found = results(project, project.run(cases, targets, [{"type": "contains", "text": "Lima"}]))
    assert [(result.status, result.trace.output) for result in found] == [
        *[("fail", "Cusco")] * 3, ("fail", ""), ("pass", "Lima"),
    ]  # fmt: skip


def test_no_turn_of_a_conversation_keeps_its_reasoning(project):
    project.write("bot.py", "def answer(input): return f'<think>Lima?</think>{input}'")
    checks = [{"type": "equals", "text": "a\n\nb"}, {"type": "contains", "text": "Lima", "turn": 2}]
    metrics = project.run([{"turns": ["a", "b"]}], target(), checks).run["metrics"]
    assert (metrics["equals"], metrics["contains"]) == (1, 0)
