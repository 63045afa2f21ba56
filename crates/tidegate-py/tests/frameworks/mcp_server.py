"""An MCP server on stdio whose one tool floods."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("builds", log_level="ERROR")


@server.tool()
def fetch_log() -> str:
    """The log of the build."""
    return "".join("error: it broke\n" if n == 7000 else f"step {n} ok\n" for n in range(12_000))


if __name__ == "__main__":
    server.run()
