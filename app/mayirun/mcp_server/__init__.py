"""mayirun as an MCP server. A host's calls are cards in one chat. Only `protocol.py` and `http.py` import `mcp`."""
