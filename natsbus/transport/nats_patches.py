"""All that reaches into nats-py's private parts. Importing this changes nothing.

Each patch has a test that fails once nats-py no longer needs it.
"""

import asyncio
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from nats import errors
from nats.aio.client import Client, Srv
from nats.protocol import parser

if TYPE_CHECKING:
    from natsbus.transport.websocket import WebSocketTransport

_MESSAGE_LINE = rb"MSG +([^ ]+) +(\d+) +(([^ \r]+) +)?"


class PatchedClient(Client):
    websocket: "WebSocketTransport | None" = None  # an open one, to use in place of a socket

    async def _connect_to_server(self, s: Srv) -> None:
        """Use our own WebSocket. nats-py has no way to be given a transport."""
        if self.websocket:
            self._transport = self.websocket
            self._transport_encrypted = True  # so that it starts no TLS inside
        else:
            await super()._connect_to_server(s)

    async def connect(self, *arguments: Any, **options: Any) -> None:
        """End with a connection that works, with an error, or with the cancellation that came meanwhile.

        nats-py takes any last line but an error for success: also the end of the stream, and the ping that
        a server sends to a slow client. And before Python 3.12, the `wait_for` that it uses drops a
        cancellation that comes together with the server's answer.
        """
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            await super().connect(*arguments, **options)
        finally:
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError
        if not self.is_connected:
            raise errors.UnexpectedEOF

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        """Finish closing even if the pending data cannot be sent. nats-py would skip its callbacks."""
        try:
            await super()._close(status, do_cbs)
        except (OSError, RuntimeError):
            self._pending_data_size = 0
            self._status = Client.DISCONNECTED
            await super()._close(status, do_cbs)


def abort_socket(connection: Client) -> None:
    """Drop the socket at once, without sending what is pending.

    nats-py leaves it open after a failed connect, and waits on a dead link.
    """
    with suppress(AttributeError):  # Debian's Python 3.11.2 cannot abort a TLS transport that has closed
        if websocket := getattr(connection, "websocket", None):
            websocket.socket.transport.abort()
        elif writer := getattr(connection._transport, "_io_writer", None):
            writer.transport.abort()


def is_clustered(connection: Client) -> bool:
    """Whether the server's greeting names a cluster, which nats-py does not expose."""
    return bool(connection._server_info.get("cluster"))


def partial_bytes(connection: Client) -> int:
    """How much of the next message has arrived. nats-py's statistics count only whole ones."""
    websocket = getattr(connection, "websocket", None)
    return len(connection._ps.buf) + (websocket.socket.partial_bytes if websocket else 0)


def ignore_malformed_messages(connection: Client) -> None:
    """Drop headers, and messages whose subjects are not ASCII. No valid request has either.

    The server passes on bytes that nats-py cannot parse, and one such message would end all reading on the
    connection. The parser's patterns are global, so they are replaced for the whole process: its own split
    a line at a form feed or a vertical tab, which a subject may hold.
    """
    parser.MSG_RE = re.compile(rb"\A" + _MESSAGE_LINE + rb"(\d+)\r\n")
    parser.HMSG_RE = re.compile(rb"\AH" + _MESSAGE_LINE + rb"(\d+) +(\d+)\r\n")
    process = connection._process_msg

    async def process_if_valid(sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if subject.isascii() and reply.isascii():
            await process(sid, subject, reply, data, b"")

    connection._process_msg = process_if_valid  # type: ignore[method-assign]
