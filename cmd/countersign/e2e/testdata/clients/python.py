"""The Python SDK. The argument is a retry loop's file, if calls go through one."""

import asyncio
import json
import os
import runpy
import sys

import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

call = runpy.run_path(sys.argv[1])["call_and_wait"] if sys.argv[1:] else ClientSession.call_tool


async def main():
    async with (
        httpx.AsyncClient(headers={"Authorization": "Bearer " + os.environ["TOKEN"]}, timeout=60) as http,
        streamable_http_client(os.environ["URL"], http_client=http) as (read, write, _),
        ClientSession(read, write) as session,
    ):
        await session.initialize()
        await session.list_tools()
        while line := await asyncio.to_thread(sys.stdin.readline):
            asked = json.loads(line)
            result = await call(session, asked["name"], asked["arguments"])
            print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)


asyncio.run(main())
