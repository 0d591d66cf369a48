import asyncio

import pytest

from seatrial.clients.llm import direct
from support.project import questions
from support.server import anthropic_message, completion, free_port, point_providers_at

HELLO = [{"type": "contains", "text": "hello"}]


@pytest.fixture
def hosted(serve, monkeypatch):
    return lambda reply: point_providers_at(serve(reply), monkeypatch)


def chat(**options):
    return {"m": {"type": "chat", **options}}


def test_templates_are_rendered_once(project, serve):
    server = serve(lambda seen: "hello")
    target = chat(
        **server.chat(), system="On {{ topic }}.", prompt="Q: {{ question }}", params={"seed": 1}
    )
    project.run([{"question": "{{ 7 * 7 }}", "Topic": {"tax": True}}], target, HELLO)
    assert server.seen[0].body == {
        "model": "mock",
        "seed": 1,
        "messages": [
            {"role": "system", "content": 'On {"tax":true}.'},
            {"role": "user", "content": "Q: {{ 7 * 7 }}"},
        ],
    }


def test_a_providers_key_never_goes_to_an_endpoint(project, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-provider-key")
    server = serve(lambda seen: "hello")
    project.run(questions(1), chat(**server.chat(model="openai/gpt-5.4-mini")), HELLO)
    assert "Authorization" not in server.seen[0].headers


def test_models_make_a_scorecard_best_first(project, serve):
    server = serve(lambda seen: "hello" if seen.body["model"] == "b" else "no")
    suite = project.suite(questions(30), chat(**server.chat()), HELLO)
    ran = project.cli("run", suite, "--models", "a,b\nc", "--accept", "weak_baseline")
    rows = [line.split()[0] for line in ran.out.splitlines() if " / 30" in line]
    assert (rows, len(server.seen)) == (["b", "a", "c"], 90)
    assert "Ship: b is 100.0 points better than a" in ran.out


def test_concurrency_is_used_and_respected(project, serve):
    async def reply(seen):
        await asyncio.sleep(0.05)
        return "hello"

    server = serve(reply)
    project.run(questions(60), chat(**server.chat()), HELLO, settings={"concurrency": 7})
    assert server.most_in_flight == 7


def test_cached_tokens_are_charged_once(project, serve):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 800},
        "completion_tokens_details": {"reasoning_tokens": 60},
    }
    server = serve(lambda seen: completion("hello", usage=usage))
    price = {"input": 2, "cached_input": 0.5, "output": 10}
    run = project.run(questions(1), chat(**server.chat(price=price)), HELLO).run
    assert (run["cost_usd"], run["cost_basis"]) == (pytest.approx(0.0018), "declared")


@pytest.mark.parametrize(
    ("model", "reply", "basis", "tokens"),
    [
        ("anthropic/claude-haiku-4-5", anthropic_message("hello"), "price_table", 1000),
        (
            "anthropic/claude-sonnet-9-9",
            anthropic_message("hello", model="claude-sonnet-9-9"),
            "unknown",
            1000,
        ),
        ("openai/gpt-4o", completion("hello", model="gpt-4o", usage=None), "unknown", None),
        ("openai/my-local", completion("hello", model="gpt-4o"), "unknown", 1000),
    ],
)
def test_a_cost_is_known_or_unknown_never_zero(project, hosted, model, reply, basis, tokens):
    hosted(lambda seen: reply)
    run = project.run(questions(1), chat(model=model), HELLO).run
    assert (run["passed"], run["cost_basis"], run["input_tokens"]) == (1, basis, tokens)
    assert run["cost_usd"] == (None if basis == "unknown" else pytest.approx(0.0015))


def test_prerequisites_are_checked_before_any_call(project, serve, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    server = serve(lambda seen: "hello")

    def attempt(**options):
        ran = project.run(
            questions(1), {"ok": {"type": "chat", **server.chat()}} | chat(**options), HELLO
        )
        return ran.code, ran.err

    for options, code, cause in [
        ({"model": "openai/gpt-5.4-mini"}, 3, "OPENAI_API_KEY"),
        ({"model": "anthropic/claude-haiku-4-5"}, 3, "ANTHROPIC_API_KEY"),
        (server.chat(api_key_env="NOT_SET_ANYWHERE"), 3, "NOT_SET_ANYWHERE"),
        ({"model": "m", "endpoint": f"http://127.0.0.1:{free_port()}"}, 3, "Cannot connect"),
        ({"model": "antropic/claude"}, 2, 'Did you mean "anthropic"'),
        (server.chat(params={"temprature": 0}), 2, 'Did you mean "temperature"'),
        (server.chat(prompt="Q: {input}"), 2, "Did you mean {{ input }}"),
        (server.chat(prompt="{{ inptu }}"), 2, 'Did you mean "input"'),
    ]:
        found = attempt(**options)
        assert (found[0], cause in found[1]) == (code, True), found
    assert server.seen == []


@pytest.mark.real_model
@pytest.mark.parametrize("through_litellm", [False, True])
def test_a_real_model_answers_and_judges(project, real_model, monkeypatch, through_litellm):
    monkeypatch.setattr(direct, "PROVIDERS", {})
    monkeypatch.setenv("OPENAI_API_BASE", real_model)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model = (
        {"model": "openai/smol"} if through_litellm else {"model": "smol", "endpoint": real_model}
    )
    cases = [{"input": "What is the capital of France?", "expected": "Paris"}]
    target = chat(**model, params={"temperature": 0, "max_tokens": 20})
    judge = {"type": "judge", **model, "params": {"temperature": 0, "max_tokens": 200}}
    run = project.run(cases, target, [{"type": "contains"}, judge], settings={"timeout": 240}).run
    assert (run["metrics"]["contains"], run["errors"], run["judge_models"]) == (1, 0, ["smol"])
    assert run["output_tokens"] > 0
