"""Other people's MCP servers: which there are, who may use their tools, and calling one."""
