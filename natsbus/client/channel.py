"""A connection to one site, and single tries of a request over it."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from msgspec import json
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from natsbus.jobs import connection_name, job_machine
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, R
from natsbus.protocol.ops.machines import Nodes, Renew
from natsbus.protocol.wire import HEARTBEAT, Request, command_subject, inbox_prefix
from natsbus.sites import Site, with_nodes
from natsbus.transport.connect import dial_any
from natsbus.transport.creds import lacks_websocket, replace_jwt
from natsbus.transport.liveness import probe
from natsbus.transport.nats_patches import abort_socket, is_clustered

SILENCE = 2 * HEARTBEAT + 0.5  # with neither an answer nor a heartbeat for this long, a try is lost

CancelMessage = Callable[[], tuple[str, bytes]]  # gives a subject and a payload


class Lost(Exception):
    """A try that got no answer."""

    def __init__(self, cause: str, *, arrived: bool) -> None:
        self.cause = cause
        self.arrived = arrived  # it may have reached a coordinator


class _Try:
    """A request that has been sent, and the timer that notices when nothing is heard of it."""

    def __init__(
        self, subject: str, size: int, deadline: float, on_silence: Callable[["_Try"], None]
    ) -> None:
        self.subject = subject
        self.answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self.unsent = size  # bytes that the server is not yet known to have
        self.deadline = deadline
        self._on_silence = on_silence
        self._timer: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self.restart_timer()

    def restart_timer(self) -> None:
        seconds = min(SILENCE, self.deadline - monotonic())
        self.set_timer(self.answer.get_loop().call_later(seconds, self._on_silence, self))

    def set_timer(self, timer: "asyncio.TimerHandle | asyncio.Task[None] | None") -> None:
        """Replace the timer, or the check of the link that it started."""
        if self._timer:
            self._timer.cancel()
        self._timer = timer

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


class Channel:
    def __init__(self, site: Site, on_new_addresses: Callable[[Site], None] | None = None) -> None:
        self.site = site
        self.ever_connected = False
        self._on_new_addresses = on_new_addresses
        self._connection: Client | None = None
        self._updated: Client | None = None  # the connection on which the enrolment was last checked
        self._inbox = ""
        self._tries: dict[str, _Try] = {}  # by reply subject
        self._connecting: asyncio.Task[None] | None = None
        self._last_url = ""  # the address that answered last

    @property
    def urls(self) -> tuple[str, ...]:
        """The site's addresses, in the order to try them."""
        return tuple(sorted(self.site.urls, key=lambda url: url != self._last_url))

    @property
    def connected(self) -> bool:
        return bool(self._connection and self._connection.is_connected)

    async def connect(self) -> None:
        """Connect to the site. Concurrent callers share one attempt."""
        if not self._connecting or self._connecting.done():
            self._connecting = asyncio.create_task(self._dial())
            self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
        connecting = self._connecting
        await asyncio.wait([connecting])  # unlike `await`, this leaves it running if the caller gives up
        connecting.result()

    async def ask(
        self, subject: str, payload: bytes, deadline: float, cancel_message: CancelMessage | None
    ) -> bytes:
        """Try a request once. `cancel_message` makes what to send if the caller is cancelled."""
        if self._updated is not self._connection:
            connection = self._connection
            await self._update_enrolment(deadline)
            self._updated = connection
        return await self._ask(subject, payload, deadline, cancel_message)

    async def _ask(
        self, subject: str, payload: bytes, deadline: float, cancel_message: CancelMessage | None
    ) -> bytes:
        connection = self._connection
        if not connection or not connection.is_connected:
            raise Lost("unreachable", arrived=False)
        subject = self._as_allowed(subject)
        # The reply subject is random: a linked site may publish to this inbox, and must not guess it.
        reply = f"{self._inbox}.{os.urandom(8).hex()}"

        def on_silence(silent: _Try) -> None:
            silent.set_timer(asyncio.create_task(self._check_link(connection, silent)))

        attempt = self._tries[reply] = _Try(subject, len(payload), deadline, on_silence)
        try:
            await connection.publish(subject, payload, reply)
            return await attempt.answer
        except errors.MaxPayloadError:
            problem = (
                f"The request is {len(payload):,} bytes, and the server takes {connection.max_payload:,}."
            )
            raise BusError("too_large", problem, "Send less.") from None
        except (errors.Error, OSError):
            raise Lost("unreachable", arrived=True) from None
        except asyncio.CancelledError:
            if cancel_message:
                with suppress(errors.Error):
                    cancel_subject, cancel_payload = cancel_message()
                    await connection.publish(self._as_allowed(cancel_subject), cancel_payload, reply)
            raise
        finally:
            attempt.set_timer(None)
            del self._tries[reply]

    def _as_allowed(self, subject: str) -> str:
        """A guest's credential may publish a command only with `guest` before the verb."""
        if not self.site.guest:
            return subject
        sender, _, verb = subject.rpartition(".")
        return f"{sender}.guest.{verb}"

    async def _check_link(self, connection: Client, silent: _Try) -> None:
        """Find out why a try is silent. A slow link gets more time, and a dead one is dropped."""
        pending = list(self._tries.values())
        link = "idle"
        with suppress(TimeoutError):
            async with asyncio.timeout(silent.deadline - monotonic()):
                link = await probe(connection, unsent=sum(attempt.unsent for attempt in pending))
        if link == "busy":
            for attempt in pending:
                attempt.unsent = 0
            silent.restart_timer()
            return
        if link == "dead":
            if connection is self._connection:
                self._connection = None
            abort_socket(connection)
        silent.fail(Lost("silence", arrived=True))

    async def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        if connection := self._connection:
            self._connection = None
            with suppress(errors.Error, OSError):
                async with asyncio.timeout(0.2):
                    await connection.close()
            abort_socket(connection)

    async def _dial(self) -> None:
        site = self.site
        inbox = f"{inbox_prefix(site.name, site.machine)}.{os.urandom(6).hex()}"

        async def closed() -> None:
            for reply, attempt in self._tries.items():
                if reply.startswith(inbox):
                    attempt.fail(Lost("unreachable", arrived=True))

        name = connection_name(job_machine(site.machine, site.job))
        url, connection = await dial_any(
            site, self.urls, name=name, closed_cb=closed, error_cb=self._on_error
        )
        with suppress(errors.Error):  # closed already, which the first try will find
            await connection.subscribe(f"{inbox}.*", cb=self._on_reply)
        self._connection = connection
        self._inbox = inbox
        self._last_url = url
        self.ever_connected = True

    async def _update_enrolment(self, deadline: float) -> None:
        """Ask once for what this machine's files lack."""
        site = self.site
        if site.local or site.job or not (site.tls_name and self._on_new_addresses and self._connection):
            return
        if lacks_websocket(site.creds) and (renewed := await self._ask_plainly(Renew(), deadline)):
            with suppress(OSError):  # a sandbox may forbid writing here
                replace_jwt(site.creds, renewed.jwt)
        # The server's own list of a cluster's nodes comes before TLS, so it is not trusted.
        if not site.knows_nodes and self._connection and is_clustered(self._connection):
            nodes = await self._ask_plainly(Nodes(), deadline)
            if nodes:
                self.site = with_nodes(site, self._last_url, nodes.urls)
                self._on_new_addresses(self.site)

    async def _ask_plainly(self, op: Op[R], deadline: float) -> R | None:
        """Try an operation that has no arguments once. A refusal gives None."""
        site = self.site
        subject = command_subject(site.name, site.name, site.machine, op.verb)
        try:
            answer = await self._ask(subject, json.encode(Request(os.urandom(8).hex())), deadline, None)
        except Lost as lost:
            raise Lost(lost.cause, arrived=False) from None
        return None if answer.startswith(b'{"error"') else json.decode(answer, type=op.result)

    async def _on_reply(self, message: Msg) -> None:
        attempt = self._tries.get(message.subject)
        if not attempt or attempt.answer.done():
            return
        if message.data:
            attempt.answer.set_result(message.data)
        elif message.headers:  # the server's "no responders" status
            attempt.fail(Lost("no_coordinator", arrived=False))
        else:  # a heartbeat
            attempt.unsent = 0
            attempt.restart_timer()

    async def _on_error(self, fault: Exception) -> None:
        """Fail a try that the server's permissions refused. It would otherwise only time out."""
        for attempt in self._tries.values():
            if "permissions violation" in str(fault) and f'"{attempt.subject}"' in str(fault):
                problem = f"This credential may not publish {attempt.subject}."
                fix = "Check its permissions, and this machine's name."
                if self.site.job and not attempt.subject.startswith(f"natsbus.cmd.{self.site.name}."):
                    problem = (
                        f"This token has only its own rooms, so it reaches no site but {self.site.name}."
                    )
                    fix = "Make one with `natsbus token NAME --all-rooms`."
                if self.site.guest:
                    problem = f"A guest of site {self.site.name} cannot reach other sites through it."
                    fix = "Name one of the rooms that it was granted."
                attempt.fail(BusError("forbidden", problem, fix))
