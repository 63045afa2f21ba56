"""Drives the official Python server through `tidegate proxy`. Run as a program, this file is that server."""

import os
import re
import sys
import tempfile
import unittest

from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

server = MCPServer("rows")


@server.tool()
def rows(count: int) -> list[dict[str, str]]:
    """The SDK sends each item as a block of its own, and all of them again as structured content."""
    return [{"name": f"café {n}"} for n in range(count)]


class Proxy(unittest.IsolatedAsyncioTestCase):
    async def drive(self, mode, revision):
        home = self.enterContext(tempfile.TemporaryDirectory())
        proxy = StdioServerParameters(
            command=os.environ["TIDEGATE"],
            args=["proxy", "--", sys.executable, __file__],
            env={"HOME": home, "TIDEGATE_HOME": home},
        )
        async with Client(proxy, mode=mode) as client:
            self.assertEqual(client.protocol_version, revision)
            [_, recall] = (await client.list_tools()).tools
            small = await client.call_tool("rows", {"count": 1})
            self.assertEqual(small.structured_content, {"result": [{"name": "café 0"}]})

            large = await client.call_tool("rows", {"count": 20_000})
            self.assertTrue(large.content[0].text.startswith("[tidegate truncated: true"))
            saved = re.search(r"recall (\w+)", large.structured_content["tidegate"])[1]
            recalled = await client.call_tool(recall.name, {"id": saved, "pointer": "/result/12345"})
            self.assertIn("café 12345", recalled.content[0].text)

    async def test_after_a_handshake(self):
        await self.drive("legacy", "2025-11-25")

    async def test_after_discovery(self):
        await self.drive("auto", "2026-07-28")


if __name__ == "__main__":
    server.run()
