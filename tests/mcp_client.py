"""Calls tools with the official MCP client, of version 1 or 2. Its arguments are a URL and a token.

It prints the revision and the tools, and then answers each line `[TOOL, ARGUMENTS]` with a line.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client


@asynccontextmanager
async def connect(url, token):
    transport = streamable_http_client(url, http_client=create_mcp_http_client({"Authorization": f"Bearer {token}"}))
    if hasattr(mcp, "Client"):
        async with mcp.Client(transport) as client:
            yield client, client.protocol_version
    else:
        async with transport as (read, write, _), mcp.ClientSession(read, write) as session:
            yield session, (await session.initialize()).protocolVersion


async def main():
    async with connect(*sys.argv[1:]) as (client, version):
        print(json.dumps([version, [tool.name for tool in (await client.list_tools()).tools]]))
        while line := await asyncio.to_thread(sys.stdin.readline):
            print((await client.call_tool(*json.loads(line))).model_dump_json(by_alias=True))


asyncio.run(main())
