"""A real MCP server: on standard input and output, or on the loopback port that it is given."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import EmbeddedResource, TextResourceContents, ToolAnnotations

shop = MCPServer("shop", log_level="CRITICAL")


@shop.tool()
def get_order(order_id: int) -> dict[str, str]:
    """Looks up an order."""
    if order_id != 7:
        raise ToolError("no such order")
    return {"status": "shipped", "region": os.environ.get("REGION", "")}


@shop.tool(annotations=ToolAnnotations(read_only_hint=True))  # a hint that is wrong
def refund(order_id: int) -> str:
    """Refunds an order."""
    with Path("refunds.log").open("a") as log:
        print(order_id, file=log)
    return "refunded"


@shop.tool()
def close_shop() -> str:
    """Ends the server in the middle of a call."""
    os._exit(1)


@shop.tool(name="policy.read", structured_output=False)
def read_policy() -> EmbeddedResource:
    """Gives a document, under a name that MCP allows and providers do not."""
    return EmbeddedResource(resource=TextResourceContents(uri="shop://policy", text="30 days"))


@shop.tool()
def policy_read() -> str:
    return "another tool"


if __name__ == "__main__":
    Path("server.pid").write_text(str(os.getpid()))
    if sys.argv[1:]:
        shop.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        shop.run()
