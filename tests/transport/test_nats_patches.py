"""Each test shows the fault in plain nats-py. When one fails after an upgrade, delete its patch."""

import asyncio
import inspect
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from nats import errors
from nats.aio.client import Client

import natsbus
from natsbus.transport import nats_patches as patches
from tests.support.waiting import until


@asynccontextmanager
async def scripted(client, verdict=b"PONG\r\n", **options):
    """Connects the client to a scripted server, and gives that server's reader and writer."""
    accepted = asyncio.Future()

    async def greet(reader, writer):
        writer.write(b'INFO {"max_payload":1024,"headers":true,"cluster":"east"}\r\n')
        await reader.readuntil(b"PING\r\n")
        writer.write(verdict)
        accepted.set_result((reader, writer))

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        url = f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with suppress(errors.Error):
            await client.connect(url, allow_reconnect=False, **options)
        reader, writer = await accepted
        try:
            yield reader, writer
        finally:
            writer.close()
            with suppress(OSError):
                await client.close()


@pytest.mark.parametrize("kind", [Client, patches.PatchedClient])
async def test_a_ping_in_place_of_the_servers_verdict_passes_for_success(kind):
    async def greet(reader, writer):
        writer.write(b"INFO {}\r\nPING\r\n")
        await reader.read()
        writer.close()

    client, returned = kind(), False
    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        with suppress(errors.UnexpectedEOF):
            await client.connect(f"127.0.0.1:{server.sockets[0].getsockname()[1]}", allow_reconnect=False)
            returned = True
        assert not client.is_connected and returned == (kind is Client)
        await client.close()


@pytest.mark.parametrize("kind", [Client, patches.PatchedClient])
async def test_a_close_that_cannot_flush_skips_the_callback(kind, monkeypatch):
    client, closed = kind(), asyncio.Event()

    async def on_close():
        closed.set()

    async def reset():
        raise ConnectionResetError

    async with scripted(client, closed_cb=on_close):
        monkeypatch.setattr(client._transport, "drain", reset)
        await client.publish("nobody", b"x")
        with suppress(OSError):
            await client.close()
        assert closed.is_set() == (kind is patches.PatchedClient)


async def test_a_refused_connect_leaves_its_socket_open():
    client = Client()
    async with scripted(client, b"-ERR 'Authorization Violation'\r\n") as (reader, _):
        assert not client._transport._io_writer.is_closing()
        patches.abort_socket(client)
        with suppress(ConnectionResetError):
            assert await reader.read() == b""


async def test_a_socket_that_has_closed_may_be_aborted(monkeypatch):
    def abort_as_python_3_11_2_does():
        raise AttributeError("'NoneType' object has no attribute '_abort'")

    client = Client()
    async with scripted(client):
        await client.close()
        monkeypatch.setattr(client._transport._io_writer.transport, "abort", abort_as_python_3_11_2_does)
        patches.abort_socket(client)
    assert client.is_closed


async def test_the_cluster_and_a_partial_message_are_not_exposed():
    client = Client()
    async with scripted(client) as (_, writer):
        assert not [name for name in dir(client) if re.match("(?!_).*(cluster|server_info)", name)]
        assert patches.is_clustered(client)
        writer.write(b"MSG a 1 100\r\n" + b"x" * 40)
        await until(lambda: patches.partial_bytes(client) == 40)
        assert client.stats["in_bytes"] == 0


def test_the_parser_misreads_a_form_feed_and_importing_patches_nothing():
    script = (
        "import natsbus.transport.nats_patches; from nats.protocol.parser import MSG_RE\n"
        "print(MSG_RE.match(b'MSG a\\fb 1 0\\r\\n')[1])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "b'a'\n"


@pytest.mark.parametrize("patched", [False, True])
async def test_a_subject_that_is_not_text_ends_all_reading(patched):
    client = Client()
    async with scripted(client) as (_, writer):
        if patched:
            patches.ignore_malformed_messages(client)
        messages = await client.subscribe(">")
        writer.write(b"MSG a 1 \xff 0\r\n\r\nMSG a\fb 1 0\r\n\r\n")
        if patched:
            assert (await messages.next_msg(10)).subject == "a\fb"
        else:
            await until(client._reading_task.done, 10)


def test_a_transport_cannot_be_given():
    assert not [
        name for name in inspect.signature(Client.connect).parameters if re.search("transport|proxy", name)
    ]


def test_no_other_module_uses_a_private_part():
    private = "|".join(name for name in {*vars(Client()), *vars(Client)} if re.match("_[a-z]", name))
    use = re.compile(rf"(connection|client)\.({private})\b")
    files = Path(natsbus.__file__).parent.rglob("*.py")
    assert [file.name for file in files if use.search(file.read_text())] == ["nats_patches.py"]
