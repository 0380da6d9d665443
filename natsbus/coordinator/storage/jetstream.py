"""Requests to JetStream: making the streams, writing with a compare-and-set, and reading."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import convert, json
from nats.aio.client import Client

from natsbus.coordinator.storage import cluster_read, consumer_read
from natsbus.coordinator.storage.errors import (
    NO_MESSAGE,
    NO_STREAM,
    TOO_MANY_CONSUMERS,
    WRONG_SEQUENCE,
    Conflict,
    StoreError,
    translated,
)
from natsbus.coordinator.storage.health import SiteHealth
from natsbus.coordinator.storage.layout import (
    AGENTS,
    BUCKETS,
    FACTS,
    FORMAT_LABEL,
    LEASE,
    PRESENCE,
    ROOMS,
    SECOND,
    SITE_SUBJECT,
    SMALL_BLOCKS,
    STREAM,
    TIMEOUT,
    Message,
    bucket,
    room_of,
    room_subject,
)
from natsbus.coordinator.storage.records import FORMAT
from natsbus.sites import Site
from natsbus.transport.connect import server_version

__all__ = [
    "BUCKETS",
    "FACTS",
    "LEASE",
    "NO_MESSAGE",
    "NO_STREAM",
    "PRESENCE",
    "ROOMS",
    "STREAM",
    "TIMEOUT",
    "Conflict",
    "Message",
    "Store",
    "StoreError",
    "bucket",
    "room_subject",
    "translated",
]

MANY_CONSUMERS = 10**9
# One answer can hold 8 MB of the log, and the server drops a connection that is owed 64 MB.
LOG_READS_AT_ONCE = 4


class Store:
    """Speaks the JetStream API directly: every read goes to a stream's leader, so none is stale."""

    def __init__(
        self,
        connection: Client,
        replicas: int = 1,
        site: Site | None = None,
        may_write: Callable[[], bool] = lambda: True,
    ) -> None:
        self.connection = connection
        self.replicas = replicas
        self.site = site  # how another process of this coordinator reaches the same store
        self.consumer_limit = 0  # the most consumers that the server allows the log, or 0 for no limit
        self.tuning: dict[str, dict[str, Any]] = {}  # by stream, an operator's settings for making it again
        self.health = SiteHealth()
        self._may_write = may_write
        self._log_reads = asyncio.Semaphore(LOG_READS_AT_ONCE)
        self._leaders_lacking: dict[str, set[str]] = {}  # by room

    async def api(self, call: str, request: object = None) -> Any:
        return await self._ask(f"$JS.API.{call}", b"" if request is None else json.encode(request))

    async def api_unless(self, code: int, call: str, request: object = None) -> Any:
        """Like `api`, but give None where the server refuses with this error code."""
        try:
            return await self.api(call, request)
        except StoreError as error:
            if error.code != code:
                raise
            return None

    async def _ask(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> Any:
        with translated():
            reply = json.decode((await self.connection.request(subject, data, TIMEOUT, headers=headers)).data)
        if error := reply.get("error"):
            code = error.get("err_code", 0)
            raise (Conflict if code in WRONG_SEQUENCE else StoreError)(error.get("description", ""), code)
        return reply

    async def info(self, stream: str) -> dict[str, Any]:
        return dict(await self.api(f"STREAM.INFO.{stream}"))

    async def exists(self, stream: str) -> bool:
        return await self.api_unless(NO_STREAM, f"STREAM.INFO.{stream}") is not None

    async def ensure_bucket(self, name: str, description: str, storage: str = "file") -> None:
        stream, subjects = bucket(name, ">")
        # These values hold text. Each is kept until it is erased, since one that is replaced cannot be.
        history = (
            {"max_msgs_per_subject": 64} | SMALL_BLOCKS
            if name in (ROOMS, AGENTS)
            else {"max_msgs_per_subject": 1, "deny_delete": True}
        )
        await self.ensure_stream(stream, subjects, description, storage=storage, allow_direct=True, **history)

    async def ensure_log(self) -> None:
        description = "natsbus: the log of each room, one subject a room"
        await self.ensure_stream(
            STREAM, room_subject("*"), description, metadata={FORMAT_LABEL: str(FORMAT)}, **SMALL_BLOCKS
        )

    async def ensure(self) -> None:
        """Make the log and the buckets, where they are missing."""
        await self.ensure_log()
        if not await self.exists(f"KV_{FACTS}") and await self.exists(f"KV_{ROOMS}"):
            await self.delete(f"KV_{ROOMS}")  # so that every log is replayed for its facts
        for name, description in BUCKETS.items():
            await self.ensure_bucket(name, description)
        self.consumer_limit = await self._lift_consumer_limit()

    async def config(self, stream: str) -> dict[str, Any]:
        return dict((await self.info(stream))["config"])

    async def _lift_consumer_limit(self) -> int:
        """Allow the log a consumer for every member, and give the limit that an operator has set, or 0.

        nats-server 2.15 caps a stream at 1,000 consumers unless the stream or its account names a number.
        """
        config = await self.config(STREAM)
        account = await self.api("INFO")
        tier = account.get("tiers", {}).get(f"R{config['num_replicas']}", account)
        named = [limit for limit in (config["max_consumers"], tier["limits"]["max_consumers"]) if limit > 0]
        if named:
            return 0 if min(named) >= MANY_CONSUMERS else int(min(named))
        if server_version(self.connection) >= (2, 15):
            await self.api(f"STREAM.UPDATE.{STREAM}", config | {"max_consumers": MANY_CONSUMERS})
        return 0

    async def ensure_stream(self, stream: str, subjects: str, description: str, **config: Any) -> None:
        """Make a stream, if it is missing. Spaces part its `subjects`."""
        if not await self.exists(stream):
            config |= {
                "name": stream,
                "subjects": subjects.split(),
                "description": description,
                "num_replicas": self.replicas,
                "discard": "new",  # a full store refuses a message, and never drops an old one
                "allow_rollup_hdrs": True,
            }
            await self.api(f"STREAM.CREATE.{stream}", config | self.tuning.get(stream, {}))

    async def delete(self, stream: str) -> None:
        """Delete a stream, if it is there."""
        if await self.exists(stream):
            self._require_lease()
            await self.api(f"STREAM.DELETE.{stream}")

    def _require_lease(self) -> None:
        if not self._may_write():
            raise StoreError("the lease ran out")

    async def write(
        self, subject: str, data: bytes, after: int | None = None, *, replace: bool = False
    ) -> int:
        """Store a message, on disk, if the subject's last position is `after`. Gives its position."""
        self._require_lease()
        headers = {} if after is None else {"Nats-Expected-Last-Subject-Sequence": str(after)}
        if replace:
            headers["Nats-Rollup"] = "sub"
        return int((await self._ask(subject, data, headers or None))["seq"])

    async def write_all(self, messages: Sequence[tuple[str, bytes]]) -> int:
        """Store messages in order, and give the last one's position. Only that shows whether all arrived."""
        self._require_lease()
        with translated():
            for subject, data in messages[:-1]:
                await self.connection.publish(subject, data)
        return await self.write(*messages[-1])

    async def erase(self, stream: str, position: int) -> None:
        """Remove a message and overwrite its bytes. Any other way of removing one leaves them on disk."""
        await self.api(f"STREAM.MSG.DELETE.{stream}", {"seq": position})

    async def purge(self, stream: str, subject: str, keep: int = 0) -> None:
        """Remove a subject's messages at once, but for the last `keep`. Their bytes may stay on disk."""
        await self.api(f"STREAM.PURGE.{stream}", {"filter": subject, "keep": keep})

    async def consumer_names(self) -> list[str]:
        """The names of the log's consumers."""
        names: list[str] = []
        while page := (await self.api(f"CONSUMER.NAMES.{STREAM}", {"offset": len(names)}))["consumers"]:
            names += page
        return names

    async def last(self, stream: str, subject: str) -> Message | None:
        return await self._get(stream, {"last_by_subj": subject})

    async def first_from(self, stream: str, subject: str, position: int) -> Message | None:
        return await self._get(stream, {"seq": position, "next_by_subj": subject})

    async def _get(self, stream: str, request: object) -> Message | None:
        async with self.reading(stream):
            answer = await self.api_unless(NO_MESSAGE, f"STREAM.MSG.GET.{stream}", request)
        if not answer:
            return None
        found = answer["message"]
        data = convert(found.get("data", ""), bytes)
        return Message(found["subject"], found["seq"], data, convert(found["time"], datetime))

    async def state(self, stream: str) -> dict[str, Any]:
        return dict((await self.info(stream))["state"])

    async def subjects(self, stream: str, pattern: str) -> dict[str, int]:
        """How many messages each matching subject holds, including any that fail their checksum."""
        counts: dict[str, int] = {}
        while True:
            page = await self.api(
                f"STREAM.INFO.{stream}", {"subjects_filter": pattern, "offset": len(counts)}
            )
            counts |= page["state"].get("subjects", {})
            if len(counts) >= page.get("total", 0):
                return counts

    async def count(self, stream: str, subject: str) -> int:
        return (await self.subjects(stream, subject)).get(subject, 0)

    async def counts(self) -> dict[str, int]:
        """How many records each room's log holds."""
        found = await self.subjects(STREAM, room_subject("*"))
        return {room_of(subject): count for subject, count in found.items() if subject != SITE_SUBJECT}

    async def values(self, name: str, keys: str = ">") -> dict[str, Message]:
        """A bucket's values by key."""
        stream, subject = bucket(name, keys)
        found = {m.subject.split(".", 2)[2]: m async for m in self.read(stream, subject, batch=2048)}
        return {key: message for key, message in found.items() if message.data}

    async def read(
        self, stream: str, subject: str, start: int | datetime = 1, batch: int = 512
    ) -> AsyncGenerator[Message]:
        """Messages from a position or a time, at least up to the last that was stored at the call.

        The server leaves out a message that fails its checksum.
        """
        first_from = partial(self.first_from, stream, subject)
        last = await self.last(stream, subject)
        if not last:  # which is also the answer where only the last message is damaged
            if not await first_from(1):
                return
            messages = cluster_read.fetch(first_from, start, (await self.state(stream))["last_seq"], batch)
        elif _is_before(last, start):
            return
        elif self.replicas == 1 and (reader := await self.create_reader(stream, subject, start)):
            messages = consumer_read.consume(
                self.connection, self.reading(stream), stream, reader, last.position, batch
            )
        else:
            messages = cluster_read.fetch(first_from, start, last.position, batch)
        async with aclosing(messages):
            async for message in messages:
                yield message

    async def create_reader(
        self, stream: str, subject: str, start: int | datetime, *, headers_only: bool = False
    ) -> str | None:
        """Make a temporary consumer and give its name, or None where the stream may have no more."""
        config: dict[str, Any] = {
            "description": "natsbus: a read in progress",
            "filter_subject": subject,
            "ack_policy": "none",
            "headers_only": headers_only,
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": 60 * SECOND,
        }
        if isinstance(start, datetime):
            config |= {"deliver_policy": "by_start_time", "opt_start_time": start}
        else:
            config |= {"deliver_policy": "by_start_sequence", "opt_start_seq": start}
        request = {"stream_name": stream, "config": config}
        created = await self.api_unless(TOO_MANY_CONSUMERS, f"CONSUMER.CREATE.{stream}", request)
        return str(created["name"]) if created else None

    def reading(self, stream: str) -> AbstractAsyncContextManager[None]:
        """Hold this around a request for messages, to bound the bytes that the server owes at once."""
        return self._log_reads if stream == STREAM else nullcontext()

    async def depose_log_leader(self) -> str:
        """Make the node that leads the log step down, and give its name."""
        leader = (await self.info(STREAM))["cluster"].get("leader")
        await self.api(f"STREAM.LEADER.STEPDOWN.{STREAM}")
        return str(leader)

    async def confirm_loss(self, room: str) -> None:
        """Raise while another node may have what a room's log lacks here.

        Most nodes stored each confirmed record, so it is lost only when most have led without it.
        """
        lacking = self._leaders_lacking.setdefault(room, set())
        if self.replicas > 1 and len(lacking) <= self.replicas // 2:
            leader = await self.depose_log_leader()
            lacking.add(leader)
            raise StoreError(f"node {leader} lacks confirmed records of a room, and was made to step down")


def _is_before(message: Message, start: int | datetime) -> bool:
    assert message.time
    return message.time < start if isinstance(start, datetime) else message.position < start
