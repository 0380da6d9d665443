"""Redeeming a link's invite at the port that the link will use, so that only one port need be open.

That port speaks the leaf node protocol, which nats-py does not. One request takes four lines of it.
"""

import asyncio
import os
import ssl
from base64 import urlsafe_b64encode
from contextlib import closing
from time import monotonic
from typing import Any, NamedTuple

from msgspec import Raw, json
from nats import errors
from nats.aio.transport import Transport

from natsbus.hub.auth.credentials import Key
from natsbus.hub.auth.invites import Invitation, host_and_port, invite_errors
from natsbus.hub.links.proxy import require_usable_proxy
from natsbus.protocol.errors import BusError, Cause
from natsbus.protocol.ops.machines import Admitted, Redeem
from natsbus.protocol.wire import Request, command_subject, inbox_prefix
from natsbus.sites import Site, is_websocket
from natsbus.transport.connect import CONNECT_SECONDS, WEBSOCKET_SECONDS, unreachable

PATIENCE = 10  # the other side opens its port just after it has made the invite


class Redeemed(NamedTuple):
    jwt: str
    url: str  # that answered
    pinned: bool  # the other site's own CA vouched for it, and not one of the system's


async def redeem_link(invitation: Invitation, key: Key) -> Redeemed:
    """Trade an invite for a credential, at the first of its addresses that gives one."""
    op = Redeem(key.public, key.signature(invitation.id.encode()))
    deadline = monotonic() + PATIENCE
    request = json.encode(Request(invitation.id, Raw(json.encode(op))))
    with invite_errors(invitation):
        while True:
            outcomes = await asyncio.gather(*(_try(invitation, url, request) for url in invitation.urls))
            for outcome in outcomes:
                if isinstance(outcome, Redeemed):
                    return outcome
            failure = min((one for one in outcomes if isinstance(one, BusError)), key=_rank)
            if failure.cause not in ("unreachable", "no_upgrade") or monotonic() > deadline:
                raise failure
            await asyncio.sleep(0.25)


def _rank(failure: BusError) -> int:
    """Order failures: the site's own refusal, then no answer, then another server at that address."""
    ranks: dict[Cause | None, int] = {"unreachable": 1, "no_upgrade": 1, "wrong_ca": 2, "plaintext": 2}
    return ranks.get(failure.cause, 0)


async def _try(invitation: Invitation, url: str, request: bytes) -> Redeemed | BusError:
    site = Site(name=invitation.site, machine=invitation.id, urls=())
    ask = _ask_by_websocket if is_websocket(url) else _ask_plainly
    try:
        await asyncio.to_thread(require_usable_proxy, url)  # before the invite is spent
        async with asyncio.timeout(WEBSOCKET_SECONDS if is_websocket(url) else CONNECT_SECONDS):
            answer, pinned = await ask(invitation, url, request)
        if answer.startswith(b'{"error"'):
            return BusError(**json.decode(answer)["error"])
        return Redeemed(json.decode(answer, type=Admitted).jwt, url, pinned)
    except ValueError as fault:  # a certificate that is not trusted, or what is no NATS server
        return unreachable(site, url, fault if isinstance(fault, ssl.SSLError) else EOFError())
    except (OSError, EOFError, errors.Error) as fault:
        error = unreachable(site, url, fault)
        if is_websocket(url) and error.cause == "unreachable":
            error.next = "Check the other hub and the network. A proxy must be in this hub's own HTTPS_PROXY."
        return error
    except BusError as refusal:
        return refusal


async def _ask_plainly(invitation: Invitation, url: str, request: bytes) -> tuple[bytes, bool]:
    host, port = host_and_port(url)
    reader, writer = await asyncio.open_connection(host, port)
    with closing(writer):
        info = _greeting(await reader.readline())
        if not info.get("tls_required"):
            raise errors.SecureConnWantedError
        if "leafnode_urls" not in info:
            problem = f"{url} is a port for machines, not for links."
            raise BusError("invalid", problem, "Invite again, with the link port in --url or with no --url.")
        await writer.start_tls(ssl.create_default_context(cadata=invitation.ca), server_hostname=host)
        return await _exchange(invitation, info, request, reader, writer), True


async def _ask_by_websocket(invitation: Invitation, url: str, request: bytes) -> tuple[bytes, bool]:
    from natsbus.transport.websocket import open_websocket

    site = Site(name=invitation.site, machine=invitation.id, urls=())
    pinned = ssl.create_default_context(cadata=invitation.ca)
    socket = await open_websocket(site, f"{url.rstrip('/')}/leafnode", pinned)
    with closing(socket):
        info = _greeting(await socket.readline())
        return await _exchange(invitation, info, request, socket, socket), socket.pinned


def _greeting(line: bytes) -> dict[str, Any]:
    return json.decode(line.removeprefix(b"INFO "), type=dict[str, Any])


async def _exchange(
    invitation: Invitation,
    info: dict[str, Any],
    request: bytes,
    reader: asyncio.StreamReader | Transport,
    writer: asyncio.StreamWriter | Transport,
) -> bytes:
    """Sign in as a leaf node, send the request and read its answer."""
    site = invitation.site
    signature = urlsafe_b64encode(Key(invitation.seed).signature(str(info.get("nonce")).encode()))
    hello = {"jwt": invitation.jwt, "sig": signature.decode().rstrip("="), "name": os.urandom(8).hex()}
    inbox = f"{inbox_prefix(site, invitation.id)}.{os.urandom(8).hex()}".encode()
    subject = command_subject(site, site, invitation.id, Redeem.verb).encode()
    writer.write(b"CONNECT %s\r\nLS+ %s\r\n" % (json.encode(hello), inbox))
    writer.write(b"LMSG %s %s %d\r\n%s\r\n" % (subject, inbox, len(request), request))
    await writer.drain()
    while line := await reader.readline():
        if line.startswith(b"-ERR"):
            raise errors.Error(line.decode(errors="replace"))
        if line.startswith(b"LMSG " + inbox) and (answer := (await reader.readline()).strip()):
            return answer
    raise EOFError
