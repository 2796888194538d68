"""The MCP server, in a process of its own, behind the SDK's client."""

import os
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from support.command import COMMAND


class Tools:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result
        return result

    async def settled(self, tool, /, **arguments):
        result = await self(tool, **arguments)
        while (facts := result.structured_content).get("running"):
            result = await self("wait", id=facts.get("episode") or facts["call"])
        return result

    async def refusal(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result
        return text_of(result)


def text_of(result):
    (content,) = result.content
    return content.text


@asynccontextmanager
async def served(folder, *flags, **settings):
    program, *arguments = [*COMMAND, "mcp", *map(str, flags)]
    server = StdioServerParameters(command=program, args=arguments, cwd=folder, env=dict(os.environ))
    async with Client(server, **settings) as client:
        yield Tools(client)
