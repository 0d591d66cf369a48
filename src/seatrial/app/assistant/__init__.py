"""The MCP server. Start at `server`; `permissions` is its policy."""
