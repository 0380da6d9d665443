"""Where requests arrive. It answers on a connection that can publish only to inboxes."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from time import monotonic

import structlog
from msgspec import json
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from natsbus.coordinator.gate.access import HANDLERS, serve
from natsbus.coordinator.gate.call import Call, disk_full
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.service.micro import MicroService
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.protocol import limits
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName, digest
from natsbus.protocol.ops import Result, checking
from natsbus.protocol.ops.talk import Cancel
from natsbus.protocol.wire import HEARTBEAT, TOKEN, Request, check_request_size, inbox_prefix
from natsbus.transport.nats_patches import ignore_malformed_messages

COMMAND = re.compile(rf"natsbus\.cmd\.{TOKEN}\.({TOKEN})\.({TOKEN})\.(?:(owner|guest)\.)?([^.]{{1,40}})")
AT_LIMIT = re.compile("maximum (bytes|messages) exceeded|insufficient .*resources|resource limits")
REPLY_CHARS = 256  # a line that is too long for the server would end our connection

Load = tuple[str, bool]  # a machine, and whether these are its waits

log = structlog.get_logger()
decode_request = json.Decoder(Request).decode


@dataclass(slots=True)
class ActiveCall:
    call: Call
    reply: str
    since: float


class Dispatcher:
    def __init__(
        self, connection: Client, rooms: RoomRegistry, holder: str, lease_held: Callable[[], bool]
    ) -> None:
        self._connection = connection
        self._rooms = rooms
        self._lease_held = lease_held
        self._micro = MicroService(connection, rooms.site, holder)
        self._bounces = f"{inbox_prefix(rooms.site, '_coordinator')}.{holder}"
        self._serving: dict[str, ActiveCall] = {}
        self._load: Counter[Load] = Counter()
        self._tasks: dict[asyncio.Task[None], Load] = {}
        self._waits = {verb for verb, served in HANDLERS.items() if served.op.waits}

    async def run(self) -> None:
        ignore_malformed_messages(self._connection)
        await self._connection.subscribe(f"{self._bounces}.*", cb=self._bounced)
        commands = await self._connection.subscribe(f"natsbus.cmd.{self._rooms.site}.>", cb=self._arrived)
        await self._micro.start()
        try:
            while True:
                await asyncio.sleep(HEARTBEAT)
                await self._beat()
        finally:
            self._lease_held = lambda: False
            for task in self._tasks:
                task.cancel()
            interrupted = list(self._serving.values())
            with suppress(errors.Error):  # so that a retry learns at once that nobody serves
                await commands.unsubscribe()
            for serving in interrupted:
                await self._reply(
                    serving.reply, json.encode(_unconfirmed("the coordinator stopped").document())
                )

    async def _arrived(self, message: Msg) -> None:
        sender, reply = sender_of(message), message.reply
        if not sender or not self._lease_held():
            return
        origin, machine, role, verb = sender.groups()
        linked, waits = origin != self._rooms.site, verb in self._waits
        # A linked site vouches for its own machines' names, so all of them share one allowance.
        load = (str(FullName("", origin)) if linked else machine, waits)
        most = limits.WAITS_PER_MACHINE if waits else limits.COMMANDS_PER_MACHINE
        if self._load[load] >= most and verb != Cancel.verb:  # refused unread, so that a flood costs little
            await self._reply(reply, _busy(most, "waits" if waits else "commands"))
            return
        self._load[load] += 1
        machine = str(FullName(machine, origin).seen_from(self._rooms.site))
        task = asyncio.create_task(self._serve(message, origin, machine, role or "", verb))
        self._tasks[task] = load
        task.add_done_callback(self._served)

    def _served(self, task: asyncio.Task[None]) -> None:
        load = self._tasks.pop(task)
        self._load[load] -= 1
        if not self._load[load]:
            del self._load[load]

    async def _serve(self, message: Msg, origin: str, machine: str, role: str, verb: str) -> None:
        started, code = monotonic(), ""
        try:
            answer = json.encode(await self._dispatch(message, origin, machine, role, verb))
            if len(answer) > self._connection.max_payload:
                raise BusError("too_large", "The result is larger than the server allows.", "Ask for less.")
        except Exception as error:
            refusal = self._refusal(error, verb)
            code, answer = refusal.code, json.encode(refusal.document())
        await self._reply(message.reply, answer)
        if verb in HANDLERS:
            self._micro.count(verb, monotonic() - started, code)
            log.debug("served", verb=verb, machine=machine, error=code)

    async def _dispatch(self, message: Msg, origin: str, machine: str, role: str, verb: str) -> Result:
        check_request_size(message.data)
        with checking():
            request = decode_request(message.data)
            if verb == Cancel.verb:
                self._abandon(digest(machine, json.decode(request.args, type=Cancel).request))
                return Result()
            if verb not in HANDLERS:
                raise BusError(
                    "invalid", f"This hub has no operation {verb!r}.", "Upgrade natsbus on the hub."
                )
            op = json.decode(request.args, type=HANDLERS[verb].op)
        call = Call(self._rooms, request, op, origin, machine)
        if role == "guest":
            call.guest_rooms = set()  # until the hub has looked them up
        key = digest(machine, request.id)
        self._abandon(key)
        serving = self._serving[key] = ActiveCall(call, message.reply, monotonic())
        try:
            result = await serve(call, by_owner_subject=role == "owner")
        finally:
            if self._serving.get(key) is serving:
                del self._serving[key]
        if call.waiter.ended == "abandoned" and op.waits:
            raise _unconfirmed("the wait seemed abandoned")  # a caller that is still there asks again
        return result

    def _refusal(self, error: Exception, verb: str) -> BusError:
        if isinstance(error, BusError):
            return error
        if isinstance(error, StoreError):
            log.warning("the store failed", verb=verb, error=str(error))
            self._rooms.store_failed.set()
            if AT_LIMIT.search(str(error)) and self._rooms.store.replicas == 1:
                return disk_full()
            if AT_LIMIT.search(str(error)) or "no space" in str(error):  # another node may have stored it
                return BusError("unconfirmed", "The hub's disk is full.", disk_full().next, cause="disk_full")
            return _unconfirmed("the store did not answer")
        log.error("a request failed", verb=verb, exc_info=error)
        return BusError(
            "unconfirmed", "The coordinator met a fault of its own.", "See its log.", cause="fault"
        )

    async def _beat(self) -> None:
        """Tell each parked caller that we are here. The server bounces this if the caller has gone."""
        parked_by = monotonic() - 0.1
        for key, serving in list(self._serving.items()):
            if serving.since < parked_by:
                await self._reply(serving.reply, b"", f"{self._bounces}.{key}")

    async def _bounced(self, message: Msg) -> None:
        self._abandon(message.subject.rpartition(".")[2])

    def _abandon(self, key: str) -> None:
        if serving := self._serving.get(key):
            serving.call.waiter.end("abandoned")

    async def _reply(self, subject: str, data: bytes, bounce: str = "") -> None:
        with suppress(errors.Error):  # the connection is gone, and the term ends with it
            await self._connection.publish(subject, data, bounce)


def sender_of(message: Msg) -> re.Match[str] | None:
    """A command's site, machine, role and verb, or None for a message that must get no answer.

    The server does not check reply subjects, so a machine could aim our answer anywhere.
    """
    sender, reply = COMMAND.fullmatch(message.subject), message.reply
    is_own_inbox = sender and reply.startswith(inbox_prefix(sender[1], sender[2]) + ".")
    return sender if is_own_inbox and len(reply) <= REPLY_CHARS else None


@cache
def _busy(most: int, what: str) -> bytes:
    problem = f"This machine has {most} {what} open, which is the limit."
    return json.encode(BusError("unavailable", problem, "Let some of them finish.", cause="busy").document())


def _unconfirmed(why: str) -> BusError:
    return BusError("unconfirmed", f"There is no outcome: {why}.", "Try again under the same id.")
