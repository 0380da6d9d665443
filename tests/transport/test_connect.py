"""What the coordinator and the client rely on in a connection."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import count, repeat

import pytest
import uvloop
from nats import errors

from natsbus.protocol.errors import BusError
from natsbus.sites import Site
from natsbus.transport.connect import dial_any
from tests.support.proxy import Proxy
from tests.support.rooms import refused
from tests.support.waiting import until

SITE = Site(name="main", machine="laptop", urls=())
WELCOME = b"PONG\r\n"
VIOLATION = b"-ERR 'Authorization Violation'\r\n"


@asynccontextmanager
async def scripted(verdicts):
    """A server that gives each client the next verdict. Gives its address, and its open connections."""
    verdicts, clients = iter(verdicts), set()

    async def greet(reader, writer):
        clients.add(writer)
        with suppress(OSError, EOFError):
            writer.write(b"INFO {}\r\n")
            await reader.readuntil(b"PING\r\n")
            writer.write(next(verdicts))
            await reader.read()
        writer.close()
        clients.remove(writer)

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        yield [f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"], clients


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("Authentication Timeout", "unreachable"),
        ("Authorization Violation", "revoked"),
        ("User Authentication Expired", "revoked"),
        ("User Authentication Revoked", "revoked"),
    ],
)
async def test_only_a_verdict_on_the_credential_is_a_refusal(words, cause):
    async with scripted(repeat(f"-ERR '{words}'\r\n".encode())) as (urls, _):
        with pytest.raises(BusError) as caught:
            await dial_any(SITE, urls)
    assert caught.value.details["cause"] == cause


async def test_a_missing_file_is_no_refusal_whatever_its_name(tmp_path):
    site = Site(name="main", machine="laptop", urls=(), creds=str(tmp_path / "authentication expired"))
    with refused("unavailable", "is unusable"):
        await dial_any(site, ["nats://127.0.0.1:1"])


async def test_one_refusal_is_not_believed():
    async with scripted([VIOLATION, WELCOME]) as (urls, _):
        _, connection = await dial_any(SITE, urls)
        assert connection.is_connected
        await connection.close()


@pytest.mark.parametrize("verdict", [WELCOME, b"-ERR 'Authentication Timeout'\r\n"])
async def test_a_dial_that_is_cancelled_at_any_step_leaves_no_error_and_no_connection(verdict):
    async with scripted(repeat(verdict)) as (urls, clients):
        for steps in count(1):
            dialling = asyncio.create_task(dial_any(SITE, urls, name="cancelled"))
            for _ in range(steps):
                await asyncio.sleep(0)
            if dialling.done():
                break
            attempts = [task for task in asyncio.all_tasks() if task.get_coro().__name__ == "attempt"]
            dialling.cancel()
            await asyncio.wait([dialling])
            running = [task for task in attempts if not task.done()]
            await asyncio.wait([dialling, *attempts])
            assert all(task.cancelled() for task in running), steps
            await until(lambda: not clients)
        assert steps > 5
        if not dialling.exception():
            await dialling.result()[1].close()


async def test_one_that_is_reset_while_it_publishes_says_that_it_has_closed(hub):
    async def reset():
        closed = asyncio.Event()

        async def on_close():
            closed.set()

        async with Proxy(hub.identity.port) as proxy, asyncio.timeout(30):
            _, connection = await dial_any(hub.post.store, [proxy.url], closed_cb=on_close)
            asyncio.get_running_loop().call_later(0.02, proxy.cut)
            with suppress(errors.Error):
                while True:
                    await connection.publish("nobody", b"x")
                    await asyncio.sleep(0)
            await closed.wait()
        return connection.is_closed

    assert await asyncio.to_thread(uvloop.run, reset())
