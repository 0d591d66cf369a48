"""A judge, an agent and an embedding model that answer at once, in a process of their own."""

import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np
from aiohttp import web
from harness import completion, listening
from matrix.inputs import REFUSAL

DIMENSIONS = 384
AGENT_CALLS = (
    ("find_order", {"order_id": 4471}),
    ("calculator", {"expression": "49.90 * 2"}),
    ("send_email", {"to": "customer@example.com", "body": "Your refund of €99,80 is on its way."}),
)


async def chat(request: web.Request) -> web.Response:
    body = await request.json()
    if body["model"] == "judge":
        verdict = "fail" if REFUSAL in body["messages"][-1]["content"] else "pass"
        grade = {"reason": "Set against the reference.", "verdict": verdict, "confidence": 0.9}
        return completion(json.dumps(grade), "judge")
    made = sum(message["role"] == "tool" for message in body["messages"])
    if made == len(AGENT_CALLS):
        return completion("I have refunded the order, and sent you an email.", "agent")
    name, arguments = AGENT_CALLS[made]
    call = {"id": f"call-{made}", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return web.json_response({"choices": [{"message": {"tool_calls": [call]}}]})


async def embed(request: web.Request) -> web.Response:
    seeds = (zlib.crc32(text.encode()) for text in (await request.json())["input"])
    rows = [{"embedding": np.random.default_rng(s).normal(size=DIMENSIONS).tolist()} for s in seeds]
    return web.json_response(body=msgspec.json.encode({"data": rows}))


@contextmanager
def stub_models() -> Iterator[str]:
    """Yields the endpoint."""
    with listening(lambda port: [sys.executable, "-m", __name__, str(port)], "/v1") as server:
        yield server.url


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.post("/v1/embeddings", embed)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
