"""The MCP server. Start at `server`; `permissions` and `allowed` are its policy."""
