"""The client's side of MCP. It needs the extra `mcp` and is slow to import, so it is imported on demand."""
