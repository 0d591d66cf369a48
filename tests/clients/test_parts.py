"""What each provider is sent for an image and a PDF."""

import base64

import pytest

from seatrial.clients.llm.parts import CARRIED_TO
from support.pictures import pdf, png
from support.server import failure

PNG, PDF = (base64.b64encode(content).decode() for content in (png(0), pdf()))


def ask(project, server, monkeypatch, models, files):
    project.write("a.jpg", png(0))  # the content decides the type, which Anthropic checks
    project.write("b.pdf", pdf())
    monkeypatch.setenv("MADE_UP_KEY", "made-up-provider-key")
    access = {"type": "chat", "api_base": server.url, "api_key_env": "MADE_UP_KEY"}
    targets = {model: access | {"model": model} for model in models}
    checks = [{"type": "regex", "pattern": "."}]
    return project.run([{"input": "q", "files": files}], targets, checks)


@pytest.mark.slow
def test_each_provider_gets_its_own_format(project, serve, monkeypatch):
    server = serve(lambda _: failure(400))
    for model in ("openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"):
        ask(project, server, monkeypatch, [model], ["a.jpg", "b.pdf"])
    openai, anthropic, gemini = (seen.body for seen in server.seen)
    document = {"filename": "b.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}
    assert openai["messages"][0]["content"] == [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "file", "file": document},
        {"type": "text", "text": "q"},
    ]
    assert [(part["type"], part["source"]) for part in anthropic["messages"][0]["content"][:2]] == [
        ("image", {"type": "base64", "media_type": "image/png", "data": PNG}),
        ("document", {"type": "base64", "media_type": "application/pdf", "data": PDF}),
    ]
    assert [part["inline_data"] for part in gemini["contents"][0]["parts"][:2]] == [
        {"mime_type": "image/png", "data": PNG},
        {"mime_type": "application/pdf", "data": PDF},
    ]


@pytest.mark.slow
def test_no_provider_is_asked_without_the_image(project, serve, monkeypatch):
    bodies = []

    async def reply(seen):
        bodies.append(await seen.request.text())
        return failure(400)

    signing_in = {"bedrock", "vertex_ai"}
    models = [f"{name}/a-model" for name in sorted(CARRIED_TO - signing_in)]
    ran = ask(project, serve(reply), monkeypatch, models, ["a.jpg"])
    assert sum(PNG in body for body in bodies) == len(models), ran.err


@pytest.mark.slow
def test_a_provider_that_would_not_get_the_file_is_refused(project, serve, monkeypatch):
    server = serve(lambda _: "x")
    ran = ask(project, server, monkeypatch, ["deepseek/deepseek-chat"], ["a.jpg"])
    assert (ran.code, server.seen) == (2, [])
    assert "files cannot be sent to deepseek/deepseek-chat" in ran.err
