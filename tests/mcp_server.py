"""A server made with the official MCP SDK, of version 1 or 2. Its arguments are a port and the issuer of its tokens."""

import asyncio
import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from mcp import server as sdk
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.types import ToolAnnotations

port, issuer = int(sys.argv[1]), sys.argv[2]


class Verifier:
    async def verify_token(self, token):
        try:
            request = Request(f"{issuer}/user", headers={"Authorization": f"Bearer {token}"})
            user = json.load(await asyncio.to_thread(urlopen, request))
        except HTTPError:
            return None
        return AccessToken(token=token, client_id=user["sub"], scopes=[])


auth = {"token_verifier": Verifier(), "auth": AuthSettings(issuer_url=issuer, resource_server_url=f"http://127.0.0.1:{port}/mcp")}
is_new = hasattr(sdk, "MCPServer")
server = sdk.MCPServer("deploys", **auth) if is_new else sdk.FastMCP("deploys", port=port, **auth)


@server.tool(annotations=ToolAnnotations.model_validate({"readOnlyHint": True}))
def last_deploy(service: str) -> str:
    """Tells what was deployed last."""
    return f"{service} 4.18.1 went out at 07:42, as {get_access_token().client_id} may know"


@server.tool()
def roll_back(service: str) -> str:
    """Goes back to the version before."""
    print("rolled back", service)
    if service == "fatal":
        os._exit(1)
    return "done"


server.run("streamable-http", **({"port": port} if is_new else {}))
