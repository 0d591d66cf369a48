"""Keys, gateways, proxies and certificates. Every address here is on loopback."""

import os
import ssl
import subprocess

import pytest

from seatrial.clients.llm import litellm
from seatrial.clients.llm.model import Model
from seatrial.clients.reachability import CA_BUNDLES, proxy_for
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.spec.schedule import Channel
from seatrial.tasks.support.notify import deliver
from support.project import questions
from support.server import Server, anthropic_message, free_port, grade

LIMA = [{"type": "contains", "text": "Lima"}]
CLAUDE = "anthropic/claude-haiku-4-5"
CONVERSE = {
    "output": {"message": {"role": "assistant", "content": [{"text": "Lima"}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 10, "outputTokens": 1, "totalTokens": 11},
    "metrics": {"latencyMs": 1},
}


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch):
    for name in list(os.environ):
        is_clouds = name.startswith(("AWS_", "AZURE_"))
        if is_clouds or name in CA_BUNDLES or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GATEWAY_KEY", "made-up-gateway-key")
    proxy_for.cache_clear()
    yield
    proxy_for.cache_clear()


def any_provider(seen):
    if seen.path.endswith("/converse"):
        return CONVERSE
    return anthropic_message("Lima") if seen.path.endswith("/messages") else "Lima"


def chat(model, **more):
    return {"m": {"type": "chat", "model": model, **more}}


def through(url, model):
    """A target at this address: an endpoint, or the gateway of a hosted model."""
    return chat(
        model, **{"api_base" if "/" in model else "endpoint": url}, api_key_env="GATEWAY_KEY"
    )


@pytest.mark.parametrize("model", ["own", "openai/gpt-4o", CLAUDE, "azure/mine"])
def test_a_gateway_gets_its_headers_and_only_its_own_key(project, serve, monkeypatch, model):
    for name in (
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "AZURE_API_KEY",
        "AZURE_AD_TOKEN",
    ):
        monkeypatch.setenv(name, "made-up-provider-key")
    monkeypatch.setenv("TEAM", "made-up-team-code")
    server = serve(any_provider)
    target = through(server.url, model)
    target["m"]["headers"] = {"X-Team": "{{ env.TEAM }}"}
    assert project.run(questions(1), target, LIMA).counts == (1, 0, 0)
    del target["m"]["api_key_env"]
    assert project.run(questions(1), target, LIMA).counts == (1, 0, 0)
    keyed, keyless = (str(dict(seen.headers)) for seen in server.seen)
    assert ("made-up-gateway-key" in keyed, "made-up-team-code" in keyless) == (True, True)
    assert "made-up-provider-key" not in keyed + keyless
    assert "made-up" not in str(project.sql("select * from suites"))


def test_a_gateway_that_is_given_no_key_says_how_to_name_one(project, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-provider-key")
    ran = project.run(questions(1), chat("openai/gpt-4o", api_base=serve(None).url), LIMA)
    assert (ran.code, "api_key_env: OPENAI_API_KEY" in ran.err) == (3, True)


def test_a_judge_at_another_gateway_inherits_no_key_and_no_grade(project, serve):
    suites, own = (serve(lambda seen, v=verdict: grade(v)) for verdict in ("pass", "fail"))
    way = {"api_base": suites.url, "api_key_env": "GATEWAY_KEY", "headers": {"X-Team": "a"}}
    judges = [{"type": "judge"}, {"type": "judge", "name": "own", "api_base": own.url}]
    ran = project.run(
        questions(1, output="a", expected="b"),
        {"m": {"type": "recorded"}},
        judges,
        judge={"model": "openai/gpt-4o", **way},
    )
    assert (ran.run["metrics"]["judge"], ran.run["metrics"]["own"]) == (1, 0)
    assert "made-up" not in own.seen[0].headers["Authorization"]
    assert "X-Team" not in own.seen[0].headers


@pytest.mark.slow
def test_bedrock_runs_on_a_bearer_token_or_a_default_profile(project, serve, monkeypatch):
    server = serve(any_provider)
    target = chat("bedrock/us.amazon.nova-pro-v1:0", api_base=server.url, region="eu-west-3")
    profile = "[default]\naws_access_key_id = MADEUPID\naws_secret_access_key = made-up-secret\n"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(project.write("aws", profile)))
    assert project.run(questions(1), target, LIMA).counts == (1, 0, 0)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up-bearer")
    assert project.run(questions(1), target, LIMA).counts == (1, 0, 0)
    signed, bearer = (seen.headers["Authorization"] for seen in server.seen)
    assert ("MADEUPID" in signed, "/eu-west-3/" in signed) == (True, True)
    assert bearer == "Bearer made-up-bearer"


@pytest.mark.parametrize("key", ["AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN"])
@pytest.mark.slow
def test_azure_runs_on_its_other_variables(project, serve, monkeypatch, key):
    server = serve(any_provider)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    assert "AZURE_API_KEY or" in project.run(questions(1), chat("azure/mine"), LIMA).err
    monkeypatch.setenv(key, "made-up-azure-key")
    assert project.run(questions(1), chat("azure/mine"), LIMA).counts == (1, 0, 0)
    assert "made-up-azure-key" in str(dict(server.seen[0].headers))


def test_ollama_is_sought_at_its_usual_address(serve, monkeypatch):
    monkeypatch.setattr(litellm, "OLLAMA", serve(lambda seen: {}).url)
    Model(model="ollama_chat/qwen3").check_model()
    monkeypatch.setattr(litellm, "OLLAMA", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(PrerequisiteFailed, match="Is the server running"):
        Model(model="ollama_chat/qwen3").check_model()


def test_vertex_names_what_to_install(monkeypatch):
    monkeypatch.setattr(litellm, "find_spec", lambda name: None)
    with pytest.raises(PrerequisiteFailed, match="pip install google-auth"):
        Model(model="vertex_ai/gemini-2.5-flash").check_model()


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
@pytest.mark.slow
def test_calls_and_webhooks_go_through_a_proxy(project, serve, monkeypatch, variable):
    proxy, closed = serve(any_provider), f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv(variable, proxy.url)
    for model in ("own", "openai/gpt-4o", CLAUDE):
        assert project.run(questions(1), through(closed, model), LIMA).counts == (1, 0, 0), model
    deliver(Channel(webhook=closed), "subject", "body", {})
    assert [f"http://{seen.headers['Host']}" for seen in proxy.seen] == [closed] * 4


def test_a_socks_proxy_is_refused_and_not_bypassed(project, serve, monkeypatch):
    server = serve(any_provider)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{free_port()}")
    ran = project.run(questions(1), server.targets(), LIMA)
    assert (ran.code, "NO_PROXY" in ran.err, server.seen) == (3, True, [])


@pytest.fixture
def private(tmp_path):
    """An https server, and the file of the authority that vouches for it."""
    certificate, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = Server(any_provider, context)
    yield server, str(certificate)
    server.close()


@pytest.mark.slow
def test_a_private_authority_is_trusted_only_when_named(project, private, monkeypatch):
    server, certificate = private
    ran = project.run(questions(1), server.targets(), LIMA)
    assert "set SSL_CERT_FILE" in ran.run["first_error"]
    monkeypatch.setattr(litellm.litellm(), "ssl_verify", True)  # so that it is put back
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificate)
    for model in ("own", "openai/gpt-4o", CLAUDE, "azure/mine"):
        assert project.run(questions(1), through(server.url, model), LIMA).counts == (1, 0, 0), (
            model
        )
    deliver(Channel(webhook=server.url), "subject", "body", {})
    assert len(server.seen) == 5
