"""Two of the tools, on stdio."""

from mcp.server.mcpserver import MCPServer

from variants import tools

server = MCPServer("variants", log_level="CRITICAL")
server.add_tool(tools.look)
server.add_tool(tools.fail)
server.run()
