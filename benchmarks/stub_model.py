"""A fast server of OpenAI's and Anthropic's formats on loopback, in a process of its own.

It echoes the prompt's start with a digest. Usage: stub_model.py PORT LATENCY_MS
"""

import asyncio
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from harness import completion, listening


def anthropic_message(text: str, model: str) -> web.Response:
    return web.json_response(
        {
            "id": "stub",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 20, "output_tokens": 25},
        }
    )


def make_app(latency_s: float) -> web.Application:
    async def chat(request: web.Request) -> web.Response:
        body = json.loads(await request.read())
        content = body["messages"][-1]["content"]
        prompt = content if isinstance(content, str) else "".join(part["text"] for part in content)
        if latency_s:
            await asyncio.sleep(latency_s)
        digest = hashlib.blake2b(prompt.encode(), digest_size=4).hexdigest()
        answer = anthropic_message if request.path.endswith("/messages") else completion
        return answer(f"Answer to: {prompt[:200]} (ref {digest})", body["model"])

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    app.router.add_post("/v1/messages", chat)
    return app


@contextmanager
def stub_model(latency_ms: float = 0) -> Iterator[str]:
    """Yields the endpoint."""
    script = [sys.executable, __file__]
    with listening(lambda port: [*script, str(port), str(latency_ms)], "/v1") as server:
        yield server.url


if __name__ == "__main__":
    app = make_app(float(sys.argv[2]) / 1000)
    web.run_app(
        app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, backlog=2048, print=None
    )
