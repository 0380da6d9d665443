"""One request, tried under one id through reconnects and failovers until it has an outcome."""

import asyncio
import os
import time
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic

from msgspec import Raw, ValidationError, json
from msgspec.structs import replace

from natsbus.client.channel import Channel, Lost
from natsbus.protocol.errors import BusError, Cause, Code
from natsbus.protocol.ops import Op, R, checking
from natsbus.protocol.ops.talk import Cancel
from natsbus.protocol.wire import Request, check_request_size, command_subject

PATIENCE = 17.0  # seconds past its own timeout that a request keeps trying: a cluster's failover fits
BRIEF = 2.0  # the same, where nothing suggests that the site is about to come back
RETRY_KEY = "retry-"
MAY_HAVE_LANDED = "It may or may not have taken effect. "
AGE_MAX = 1e9
CLOCK_SLACK = 86400  # between the machine that was given a retry key and the one that uses it


def _key_of(op: Any) -> str:
    return str(op.key or "") if op.keyed else ""


def identify(op: Op[Any]) -> tuple[str, float]:
    """A request's id, and the age of any earlier try. The key from an `unconfirmed` is that try's id."""
    key = _key_of(op)
    if key.startswith(RETRY_KEY):
        stamp, _, nonce = key.removeprefix(RETRY_KEY).partition("-")
        if len(stamp) == 10 and stamp.isascii() and stamp.isdigit() and len(nonce) == 16:
            return f"{stamp}-{nonce}", max(0, time.time() - int(stamp)) + CLOCK_SLACK
    return f"{int(time.time()):010}-{os.urandom(8).hex()}", 0


@dataclass(slots=True)
class RetryingRequest(Generic[R]):
    channel: Channel
    site: str  # the one that it is for, which may be beyond a link
    op: Op[R]
    request: Request
    patience: float
    first_sent: tuple[float, float] | None = None  # by both clocks, a try that may have arrived
    age: float = 0  # since then

    @property
    def _may_have_landed(self) -> bool:
        """Whether an earlier try may have changed something."""
        return bool(self.first_sent) and self.op.is_write

    async def result(self) -> R:
        answer = await self.run()
        try:
            result: R = json.decode(answer, type=self.op.result)
        except ValidationError as error:
            problem = f"Site {self.site} answered in a form that this natsbus cannot read: {error}."
            fix = "Upgrade natsbus on this machine."
            code: Code = "unconfirmed" if self.op.is_write else "unavailable"
            raise BusError(code, problem, fix, cause="newer_hub") from None
        return result

    async def run(self) -> bytes:
        started = monotonic()
        timeout = self.op.wait_seconds
        pause = 0.01
        deadline = started + timeout + self.patience
        while True:
            try:
                return await self._try(deadline)
            except Lost as lost:
                failure = self._explain(lost)
            except BusError as error:
                if error.code in _GONE and self._may_have_landed and not self.op.idempotent:
                    raise self._outcome(error) from None
                if error.code not in ("unavailable", "unconfirmed"):
                    raise
                failure = error
            left = started + timeout + self._patience_for(failure) - monotonic()
            if left <= 0 or failure.cause in _FINAL:
                raise self._outcome(failure) from None
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 1.5, 0.25 if monotonic() - started < PATIENCE else 1)
            if timeout:
                self.op = replace(self.op, timeout=max(0.0, started + timeout - monotonic()))

    async def _try(self, deadline: float) -> bytes:
        if not self.channel.connected:
            try:
                async with asyncio.timeout(max(deadline - monotonic(), 0.1)):
                    await self.channel.connect()
            except TimeoutError:
                raise Lost("unreachable", arrived=False) from None
        sent, wall = monotonic(), time.time()
        if self.first_sent and self._may_have_landed:
            # The one clock stops while a laptop sleeps, and the other may jump.
            self.age = max(self.age, sent - self.first_sent[0], wall - self.first_sent[1])
        age = min(self.request.age + self.age, AGE_MAX)
        with checking():
            payload = json.encode(replace(self.request, age=age, args=Raw(json.encode(self.op))))
        check_request_size(payload)
        cancel_message = self._cancel_message if self.op.waits else None
        try:
            own = self.channel.site  # an owner's credential has that subject only at its own site
            subject = self._subject(
                self.op.verb, owner=self.op.as_person and own.owner and self.site == own.name
            )
            answer = await self.channel.ask(
                subject, payload, max(deadline, sent + min(self.patience, 1)), cancel_message
            )
        except Lost as lost:
            if lost.arrived:
                self.first_sent = self.first_sent or (sent, wall)
            raise
        if not answer.startswith(b'{"error"'):
            return answer
        error = BusError(**json.decode(answer)["error"])
        if error.code == "unconfirmed":
            self.first_sent = self.first_sent or (sent, wall)
        raise error

    def _subject(self, verb: str, *, owner: bool = False) -> str:
        return command_subject(
            self.site, self.channel.site.name, self.channel.site.machine, verb, owner=owner
        )

    def _cancel_message(self) -> tuple[str, bytes]:
        return self._subject(Cancel.verb), json.encode(
            Request("cancel", Raw(json.encode(Cancel(self.request.id))))
        )

    def _patience_for(self, failure: BusError) -> float:
        never_there = not self.channel.ever_connected and not self.channel.site.local
        cause = failure.cause
        too_many_waits = cause == "busy" and self.op.waits  # commands, unlike waits, soon end
        cut_off = (cause == "no_link" or too_many_waits) and not self.first_sent
        return min(self.patience, BRIEF) if never_there or cut_off else self.patience

    def _explain(self, lost: Lost) -> BusError:
        here = self.channel.site.name
        if lost.cause != "unreachable" and self.site != here:
            problem = f"Site {self.site} does not answer over a link from {here}."
            return BusError(
                "unavailable", problem, "Check the name and `natsbus link list`.", cause="no_link"
            )
        if lost.cause == "no_coordinator":
            problem = f"The server of site {here} is up, but no coordinator is serving."
            fix = "Run `natsbus up` on the hub, or `natsbus coordinator` for your own NATS."
            return BusError("unavailable", problem, fix, cause="no_coordinator")
        fix = "Check the network and the hub, then try again."
        return BusError("unavailable", f"Site {here} does not answer.", fix, cause="unreachable")

    def _outcome(self, failure: BusError) -> BusError:
        """Only a request that changes nothing, or that never arrived, has surely not taken effect."""
        cause = failure.cause or "store"
        fix = "Try again shortly." if failure.code == "unconfirmed" and cause != "fault" else failure.next
        if not self._may_have_landed:
            return BusError("unavailable", failure.message, fix, cause=cause)
        problem = MAY_HAVE_LANDED + failure.message
        if self.op.idempotent:
            return BusError("unconfirmed", problem, f"{fix} It is safe to repeat.", cause=cause)
        if not self.op.keyed:
            return BusError(
                "unconfirmed", problem, "Look at the room, and repeat it if need be.", cause=cause
            )
        key = _key_of(self.op) or RETRY_KEY + self.request.id
        fix = f"Send it again with the key {key}; it will be stored once."
        return BusError("unconfirmed", problem, fix, key=key, cause=cause)


# These are given before the log is asked about an earlier try, which may have come in time.
_GONE = ("room_not_found", "not_a_member", "name_taken")
_FINAL: tuple[Cause, ...] = (
    "wrong_ca",
    "plaintext",
    "revoked",
    "sandbox",
    "no_configuration",
    "disk_full",
    "fault",
    "newer_format",
)
