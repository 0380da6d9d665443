"""Each member's durable pull consumer, whose ack floor follows its cursor.

Waits are answered from memory. The consumers are moved afterwards, so that `nats consumer report`
shows who lags and a cursor outlives the buckets.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from natsbus.coordinator.storage.consumer_read import pull
from natsbus.coordinator.storage.errors import NO_CONSUMER, StoreError, translated
from natsbus.coordinator.storage.jetstream import Store
from natsbus.coordinator.storage.layout import SECOND, STREAM, TIMEOUT, room_subject
from natsbus.coordinator.storage.records import LogPosition, Record, decode_unless_damaged
from natsbus.protocol.names import digest, slug
from natsbus.protocol.seqs import before_last

MOST_TO_PULL = 64  # for a longer move, or one backward, a new consumer is cheaper
MOST_TO_PULL_IN_A_CLUSTER = 4096  # where each new one holds an election


def consumer_name(room: str, member: str) -> str:
    return f"{room}__{slug(member, 32)}-{digest(member, length=6)}"


async def names_by_room(store: Store) -> dict[str, list[str]]:
    by_room: dict[str, list[str]] = {}
    for name in await store.consumer_names():
        by_room.setdefault(name.rpartition("__")[0], []).append(name)
    return by_room


class Consumers:
    def __init__(self, store: Store, room: str) -> None:
        self._store = store
        self._room = room
        self._floors: dict[str, LogPosition | None] = {}  # by consumer; None where it is not known
        self._moving = asyncio.Lock()

    def adopt(self, names: Iterable[str]) -> None:
        self._floors = dict.fromkeys(names) | self._floors

    async def stored_cursor(self, member: str) -> int | None:
        """The last entry under the consumer's ack floor."""
        position = await self._stored_floor(consumer_name(self._room, member))
        if not position:
            return position
        message = await self._store.first_from(STREAM, room_subject(self._room), position)
        if not message or not (record := decode_unless_damaged(message.data, Record)):
            return None
        if message.position == position:
            return record.head
        return before_last(0, record.first_seq - 1, record.gaps) if record.previous == position else None

    async def follow(self, targets: dict[str, LogPosition]) -> None:
        """Leave these members' consumers at these ack floors, and no others."""
        wanted = {consumer_name(self._room, member): member for member in targets}
        async with self._moving:
            for name in self._floors.keys() - wanted.keys():
                await self._api("DELETE", name)
                del self._floors[name]
            for name, member in wanted.items():
                if targets[member] != self._floors.get(name):
                    await self._move(name, member, targets[member])

    async def _move(self, name: str, member: str, target: LogPosition) -> None:
        floor = self._floors.get(name)
        self._floors[name] = None
        if floor is None and await self._stored_floor(name) == target.position:
            floor = target
        steps = target.number - floor.number if floor else -1
        most = MOST_TO_PULL if self._store.replicas == 1 else MOST_TO_PULL_IN_A_CLUSTER
        if not (0 <= steps <= most and await self._acknowledge(name, steps, target.position)):
            await self._replace(name, member, target.position)
            if not await self._acknowledge(name, min(target.position, 1), target.position):
                await self._replace(name, member, target.position + 1)  # that record is lost
        self._floors[name] = target

    async def _acknowledge(self, name: str, steps: int, position: int) -> bool:
        """Pull so many records and acknowledge them, if the last is at this position. Says whether it is."""
        if not steps:
            return True
        pulled = await pull(self._store.connection, STREAM, name, steps)
        if not pulled or pulled[-1].metadata.sequence.stream != position:
            return False
        with translated():
            await self._store.connection.request(pulled[-1].reply, b"+ACK", TIMEOUT)
        return True

    async def _replace(self, name: str, member: str, start: int) -> None:
        await self._api("DELETE", name)
        config = {
            "durable_name": name,
            "description": f"natsbus: the cursor of {member} in {self._room}",
            "filter_subject": room_subject(self._room),
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": max(start, 1),
            "ack_policy": "all",
            "ack_wait": 3600 * SECOND,
            "max_ack_pending": MOST_TO_PULL_IN_A_CLUSTER,
            "headers_only": True,
        }
        await self._store.api(
            f"CONSUMER.DURABLE.CREATE.{STREAM}.{name}", {"stream_name": STREAM, "config": config}
        )

    async def _stored_floor(self, name: str) -> int | None:
        """A consumer's ack floor, or None if it is missing or, in a cluster, has no leader."""
        try:
            info = await self._api("INFO", name)
        except StoreError:
            await self._store.last(STREAM, room_subject(self._room))  # unless the whole store is away
            return None
        if not info:
            return None
        acked = info["ack_floor"]["consumer_seq"] > 0
        return int(info["ack_floor"]["stream_seq"] if acked else info["config"].get("opt_start_seq", 1) - 1)

    async def _api(self, action: str, name: str) -> Any:
        return await self._store.api_unless(NO_CONSUMER, f"CONSUMER.{action}.{STREAM}.{name}")
