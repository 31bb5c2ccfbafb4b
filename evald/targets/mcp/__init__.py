"""The MCP servers whose tools an `openai` target offers. `config` alone can be imported without the `mcp` SDK."""
