"""`natsbus mcp --http`, and the conversation that each example of docs/http.md holds through it."""

import asyncio
import json

from tests.support.agents import listed
from tests.support.https import nginx
from tests.support.rooms import bodies
from tests.support.waiting import free_port, until


async def serve_http(machine, *options, address="127.0.0.1:0"):
    """Gives the URL that it prints."""
    process = await machine.spawn("mcp", "--http", address, *options, "--json")
    line = await process.stdout.readline()
    assert line, await process.stderr.read()
    return json.loads(line)["url"]


async def routes_to(hub):
    """The environments of a client that reaches the server directly, and of one that goes through nginx."""
    port = free_port()
    public, ca = await nginx(hub, mcp_port=port)
    origin = public.replace("wss:", "https:").removesuffix("/natsbus")
    url = await serve_http(hub, "--origin", origin, address=f"127.0.0.1:{port}")
    return [
        {"URL": f"http://127.0.0.1:{port}/mcp"},
        {"URL": url, "SSL_CERT_FILE": ca, "NODE_EXTRA_CA_CERTS": ca},
    ]


async def converses(hub, name, route, program, **options):
    """Run an example as the token `name`. It asks `backend`, and is asked in turn."""
    backend = await listed(hub, "backend")
    token = (await hub.bus().token(name)).token
    running = asyncio.create_task(hub.run(program=program, env=route | {"TOKEN": token}, **options))
    waiting = asyncio.create_task(backend.wait(timeout=60))
    await asyncio.wait([running, waiting], return_when=asyncio.FIRST_COMPLETED)
    assert not running.done(), running.result().err
    asked = waiting.result()
    assert [(entry.sender, entry.body) for entry in asked.entries] == [(name, "Which port?")]
    await backend.send(asked.room, "8080", seen=asked.seen)

    async def waits_again():
        states = {agent.name: agent.state for agent in (await backend.agents()).agents}
        members = (await backend.status(asked.room)).members
        return running.done() or (states[name] == "waiting" and not any(member.unread for member in members))

    await until(waits_again)
    answer = await backend.ask(name, "Who are you?")
    assert bodies(answer) == ["I am an assistant."]
    await backend.ack(answer.room, answer.seen)
    ran = await running
    assert (ran.status, ran.out.strip()) == (0, "8080"), ran.err
