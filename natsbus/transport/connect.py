"""Opening and ending a connection to a site, and saying why one failed."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from nats import errors
from nats.aio.client import Client, RawCredentials

from natsbus import system
from natsbus.protocol.errors import BusError, Cause
from natsbus.sites import Site, TokenSite, is_websocket
from natsbus.transport.creds import OUT_OF_DATE, creds_text, lacks_websocket, read_creds
from natsbus.transport.nats_patches import PatchedClient, abort_socket

CONNECT_SECONDS = 3
WEBSOCKET_SECONDS = 10  # through a proxy it takes several more round trips
HEAD_START = 0.25  # seconds that each of a site's addresses is tried before the next one starts
REFUSAL_PAUSE = 0.25  # seconds before a credential that was refused is offered once more
# The server's words for a credential that is no good. Its "Authentication Timeout" says nothing of that.
REFUSAL = re.compile("authorization violation|authentication (expired|revoked)", re.IGNORECASE)
SANDBOX = "A sandbox may be blocking sockets: use the natsbus MCP tools, which run outside it."

# asyncio warns of this whenever a connection that nats-py upgraded to TLS ends.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received() has no effect" not in str(record.msg))


async def dial(site: Site, url: str, **options: Any) -> Client:
    """Open a connection that never reconnects, so nothing is sent late. A failure's `cause` says why.

    A refusal counts only the second time. The server loads an account when its first client comes, and may
    refuse another that comes in that moment, as on a new hub.
    """
    try:
        return await _dial_once(site, url, **options)
    except BusError as error:
        if error.cause != "revoked":
            raise
    await asyncio.sleep(REFUSAL_PAUSE)
    return await _dial_once(site, url, **options)


async def _dial_once(site: Site, url: str, **options: Any) -> Client:
    connection = PatchedClient()
    faults: list[Exception] = []
    listener = options.pop("error_cb", None)

    async def on_error(fault: Exception) -> None:
        if listener and connection.is_connected:
            await listener(fault)
        elif not connection.is_connected:
            faults.append(fault)

    try:
        pinned = _trusting(site.ca) if site.ca else None
        if isinstance(site, TokenSite):
            options["user_credentials"] = RawCredentials(creds_text(site.token.jwt, site.token.seed))
            pinned = ssl.create_default_context(cadata=site.token.ca)
        elif site.creds:
            options.setdefault("user_credentials", RawCredentials(creds_text(*read_creds(site.creds))))
        async with asyncio.timeout(WEBSOCKET_SECONDS if is_websocket(url) else CONNECT_SECONDS):
            if is_websocket(url):
                from natsbus.transport.websocket import open_websocket

                connection.websocket = await open_websocket(site, url, pinned)
            elif pinned:
                options |= {"tls": pinned, "tls_hostname": site.tls_name}
            await connection.connect(
                url,
                **options,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=20,
                skip_subject_validation=True,
                error_cb=on_error,
            )
    except (OSError, ValueError, errors.Error) as fault:
        abort_socket(connection)
        raise unreachable(site, url, faults[0] if faults else fault) from None
    except asyncio.CancelledError:
        abort_socket(connection)
        raise
    return connection


async def dial_any(site: Site, urls: Sequence[str], **options: Any) -> tuple[str, Client]:
    """Connect to the first address that answers. A dead one costs only its head start."""
    attempts: dict[asyncio.Task[Client], str] = {}
    untried = list(urls)
    winner: asyncio.Task[Client] | None = None
    on_close = options.pop("closed_cb", None)

    async def attempt(url: str) -> Client:
        task = asyncio.current_task()

        async def closed() -> None:
            if on_close and task is winner:  # the connections that lost are closed too
                await on_close()

        return await dial(site, url, closed_cb=closed, **options)

    try:
        while not winner and (untried or not all(task.done() for task in attempts)):
            if untried:
                url = untried.pop(0)
                attempts[asyncio.create_task(attempt(url))] = url
            running = [task for task in attempts if not task.done()]
            await asyncio.wait(running, timeout=HEAD_START, return_when=asyncio.FIRST_COMPLETED)
            winner = next((task for task in attempts if task.done() and not task.exception()), None)
    finally:
        for task in attempts:
            if task is not winner and not task.cancel() and not task.exception():
                abort_socket(task.result())
    winner = winner or min(attempts, key=lambda task: _rank(task.exception()))
    return attempts[winner], winner.result()


def _trusting(ca: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise ValueError(f"{ca} is empty or damaged") from None


def _rank(fault: BaseException | None) -> int:
    """Which failure to report: the site's own refusal, then a proxy's, then that of the first address."""
    ranks: dict[Cause | None, int] = {"revoked": 0, "old_credential": 1, "proxy": 2, "no_upgrade": 2}
    return ranks.get(fault.cause if isinstance(fault, BusError) else None, 3)


def server_version(connection: Client) -> tuple[int, int, int]:
    version = connection.connected_server_version
    return version.major, version.minor, version.patch


@asynccontextmanager
async def closing(connection: Client) -> AsyncIterator[Client]:
    """Close the connection on exit, promptly even where the link is dead."""
    try:
        yield connection
    finally:
        with suppress(errors.Error, OSError):
            await connection.flush(0.2)  # type: ignore[arg-type]
        abort_socket(connection)
        with suppress(errors.Error, OSError):
            await connection.close()


def unreachable(site: Site, url: str, fault: Exception) -> BusError:
    """The error that names why a connection failed, and what to do."""
    where = url.rpartition("@")[2]  # never echo a password
    if isinstance(fault, ssl.SSLCertVerificationError) and fault.verify_code in OUT_OF_DATE:
        cause: Cause = "clock"
        problem = f"The certificate at {where} is not valid at this machine's time, {time.strftime('%F %R')}."
        fix = "Check the clock here and on the hub. The credential is still good."
    elif isinstance(fault, ssl.SSLCertVerificationError):
        cause, problem = "wrong_ca", f"The server at {where} is not site {site.name}: {fault.verify_message}."
        fix = "Check the address. If the hub was set up anew, enrol again."
        if is_websocket(url):
            fix = "Check the address. If a proxy there has a private CA, name its file in SSL_CERT_FILE."
    elif isinstance(fault, errors.SecureConnWantedError) or "WRONG_VERSION_NUMBER" in str(fault):
        cause, problem = "plaintext", f"The server at {where} offers no TLS, so it was given no credential."
        fix = "Check the address."
        if is_websocket(url):
            fix = "Check the address: wss:// needs the port of `natsbus up --websocket`."
    elif isinstance(fault, errors.Error) and REFUSAL.search(str(fault)):
        cause, problem = "revoked", f"Site {site.name} refused this machine's credential: revoked or expired."
        fix = "Ask its owner for a new invite." if site.tls_name else "Check NATSBUS_CREDS."
        if isinstance(site, TokenSite):
            expiry = site.token.expires_at
            why = (
                f"expired at {expiry:%F %R} UTC" if time.time() >= expiry.timestamp() else "has been revoked"
            )
            problem = f"The token {site.machine} of site {site.name} {why}."
            fix = f"Ask whoever made it for a new one: `natsbus token {site.machine}`."
        elif is_websocket(url) and site.tls_name and lacks_websocket(site.creds):
            cause = "old_credential"
            problem = "This machine's credential was issued before natsbus could use WebSocket."
            fix = "Reach the hub once at its plain address, which renews it: `natsbus sites --url HOST:PORT`."
    elif isinstance(fault, PermissionError):
        cause, problem, fix = "sandbox", f"This process may not connect to {where}.", SANDBOX
    elif isinstance(fault, FileNotFoundError | ValueError) or "invalid" in str(fault):
        cause = "no_configuration"
        problem = f"The address, credential or CA of site {site.name} is unusable: {fault}."
        fix = "Enrol again." if site.tls_name else "Check NATSBUS_URL, NATSBUS_CREDS and NATSBUS_CA."
        if site.local:
            fix = "Run `natsbus up`, which writes them again."
    else:
        cause, problem = "unreachable", f"Site {site.name} cannot be reached at {where}."
        fix = f"Check that its hub is up (`natsbus up` there) and the network too. {SANDBOX}"
        if system.refuses_local_network(fault):
            fix = f"{system.LOCAL_NETWORK} Otherwise check that the hub's machine is on."
    return BusError("unavailable", problem, fix, cause=cause)
