"""Runs real agents, sixteen cases at once, and checks that each case's trace is its own.

Usage: python benchmarks/frameworks.py --python AGENTS/bin/python

That interpreter needs: langgraph langchain-openai pydantic-ai-slim[openai] openai-agents
opentelemetry-sdk openinference-instrumentation-langchain
openinference-instrumentation-openai-agents
The model is a script on loopback, and nothing is exported.
"""

import argparse
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import scratch, seatrial, write_suite

AT_ONCE = 16
USD_PER_TOKEN = (0.15e-6, 0.6e-6)  # gpt-4o-mini's
TOOL = '''
def get_order(number: int) -> str:
    """Looks an order up."""
    return f"order {number} has shipped"
'''
AGENTS = {
    "langgraph": """
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()
agent = create_react_agent(ChatOpenAI(model="gpt-4o-mini"), [get_order])

def answer(input):
    return agent.invoke({"messages": [("user", input)]})["messages"][-1].content
""",
    "pydantic_ai": """
from pydantic_ai import Agent

Agent.instrument_all()
agent = Agent("openai-chat:gpt-4o-mini", tools=[get_order])

async def answer(input):
    return (await agent.run(input)).output
""",
    "openai_agents": """
from agents import Agent, Runner, function_tool, set_default_openai_api, set_trace_processors
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

set_trace_processors([])
set_default_openai_api("chat_completions")
OpenAIAgentsInstrumentor().instrument()
agent = Agent(name="support", model="gpt-4o-mini", tools=[function_tool(get_order)])

async def answer(input):
    return (await Runner.run(agent, input)).final_output
""",
}


class Model(BaseHTTPRequestHandler):
    """Replies only once sixteen requests wait. An order's number is also its count of tokens."""

    together = threading.Barrier(AT_ONCE, timeout=60)

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        number = int(next(m["content"] for m in messages if m["role"] == "user").split()[-1])
        function = {"name": "get_order", "arguments": json.dumps({"number": number})}
        said = {"tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]}
        if messages[-1]["role"] == "tool":
            said = {"content": messages[-1]["content"]}
        ending = "stop" if "content" in said else "tool_calls"
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": ending}
        usage = {"prompt_tokens": number, "completion_tokens": 10, "total_tokens": number + 10}
        reply = {"id": "r", "object": "chat.completion", "created": 1, "model": "gpt-4o-mini"}
        self.together.wait()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply | {"choices": [choice], "usage": usage}).encode())

    def log_message(self, *_: object) -> None:
        pass


def is_its_own(result: dict) -> bool:
    number = int(result["row_key"])
    calls = json.loads(result["evidence"] or "{}").get("tool_calls", [])
    usd = 2 * (number * USD_PER_TOKEN[0] + 10 * USD_PER_TOKEN[1])
    return (
        [call["arguments"] for call in calls] == [{"number": number}]
        and f"order {number} has shipped" in json.dumps(calls[0].get("result"))
        and (result["input_tokens"], result["output_tokens"]) == (2 * number, 20)
        and abs((result["cost_usd"] or 0) - usd) < 1e-9
    )


def main(python: str, names: list[str]) -> None:
    ThreadingHTTPServer.request_queue_size = 4 * AT_ONCE
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(
        OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1",
        OPENAI_API_KEY="made-up-provider-key",
        LANGSMITH_TRACING="false",
    )
    cases = [{"row_key": str(n), "input": f"Where is order {n}"} for n in range(100, 132)]
    checks = [{"type": "calls_tool", "tool": "get_order"}]
    for name in names:
        with scratch() as folder:
            (folder / "app.py").write_text(TOOL + AGENTS[name])
            target = {"type": "python", "function": "app.py:answer", "python": python}
            write_suite(folder, cases, {name: target}, checks)
            [run] = seatrial(folder, "run", "suite.yaml", "--concurrency", str(AT_ONCE))["runs"]
            results = seatrial(folder, "sql", "select * from results")
        wrong = [result for result in results if not is_its_own(result)]
        print(
            f"{name}: {run['passed']} of {len(cases)} pass calls_tool, and "
            f"{len(results) - len(wrong)} have exactly their own call, tokens and cost",
            *wrong[:1],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", required=True)
    parser.add_argument("--only", nargs="+", choices=list(AGENTS), default=list(AGENTS))
    arguments = parser.parse_args()
    main(arguments.python, arguments.only)
