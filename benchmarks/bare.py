"""The floor: natsbus's path with nothing on it.

bare.py URL coordinator | bare.py URL mcp | bare.py - mcp (a server with the SDK alone) | bare.py PORT http
"""

import asyncio
import json
import sys
from collections import defaultdict


async def coordinator(url):
    import nats

    connection = await nats.connect(url)
    jetstream = connection.jetstream()
    await jetstream.add_stream(name="bare", subjects=["room.*"])
    positions, turns, waiting = defaultdict(int), defaultdict(asyncio.Lock), defaultdict(list)

    async def send(message, room):
        async with turns[room]:
            headers = {"Nats-Expected-Last-Subject-Sequence": str(positions[room])}
            positions[room] = (await jetstream.publish(f"room.{room}", message.data, headers=headers)).seq
        for reply in waiting.pop(room, []):
            await connection.publish(reply, message.data)
        await connection.publish(message.reply, b"{}")

    async def serve(message):
        _, verb, room = message.subject.split(".")
        if verb == "wait":
            waiting[room].append(message.reply)
        else:
            asyncio.ensure_future(send(message, room))  # noqa: RUF006

    await connection.subscribe("bare.*.*", cb=serve)
    await connection.flush()
    print("serving", flush=True)
    await asyncio.Event().wait()


async def mcp(url):
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(_context, _params):
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("send", "wait")]}

    async def call_tool(_context, params):
        subject = f"bare.{params.name}.{params.arguments['room']}"
        reply = await connection.request(subject, json.dumps(params.arguments).encode(), 60)
        return {"content": [{"type": "text", "text": reply.data.decode()}], "isError": False}

    server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
    if url == "-":
        async with stdio_server() as streams:
            return await server.run(*streams, server.create_initialization_options())
    import nats

    from natsbus.mcp.stdio import Stdio

    connection, stdio = await nats.connect(url), Stdio()
    server.middleware.clear()
    return await server.run(stdio, stdio, server.create_initialization_options())


async def over_http(port):
    import uvicorn
    from mcp.server import Server

    async def call_tool(_context, _params):
        return {"content": [{"type": "text", "text": "{}"}], "isError": False}

    server = Server("bare", on_call_tool=call_tool)
    server.middleware.clear()
    app = server.streamable_http_app(json_response=True, stateless_http=True)
    await uvicorn.Server(uvicorn.Config(app, port=int(port), log_level="error")).serve()


if __name__ == "__main__":
    url, role = sys.argv[1:]
    if url == "-":
        asyncio.run(mcp(url))
    else:
        import uvloop

        uvloop.run({"mcp": mcp, "coordinator": coordinator, "http": over_http}[role](url))
