"""What the store holds at the end of a run, and what a replay of its log says it should hold."""

import asyncio
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

import msgspec

from natsbus import BusError
from natsbus.coordinator.storage.jetstream import BUCKETS, FACTS, ROOMS, STREAM, StoreError, room_subject
from natsbus.coordinator.storage.layout import DELETING, SITE_SUBJECT, room_of, split_copy
from natsbus.coordinator.storage.records import Record, decode
from natsbus.rules.change import Change
from natsbus.rules.events import apply


@dataclass
class Evidence:
    logs: dict  # each room's records
    replayed: dict  # the values that the buckets should hold, by bucket and key
    buckets: dict  # those that they held
    rebuilt: dict  # and those after they were deleted
    leaks: list = field(default_factory=list)  # each erased secret that the hub's disk holds, with the file


async def gather(store, owner, seconds):
    """`seconds` is how long the buckets get to catch up with the log."""
    logs, replayed, buckets = await _settled(store, seconds)
    for name in BUCKETS:
        await store.api(f"STREAM.DELETE.KV_{name}")
    with suppress(BusError):
        await owner.open("a write, by which the coordinator finds its buckets gone")
    _, later, rebuilt = await _settled(store, seconds)
    for key, value in later.items():  # the log has moved on: by that room, and by notices of stuck work
        if key in rebuilt and rebuilt[key] == value:
            del rebuilt[key]
            if key in replayed:
                rebuilt[key] = replayed[key]
    return Evidence(
        logs, replayed, buckets, {k: v for k, v in rebuilt.items() if k in replayed or k not in later}
    )


async def _settled(store, seconds):
    deadline = monotonic() + seconds
    while True:
        try:
            buckets, logs = await _buckets(store), await _logs(store)
            replayed = await asyncio.to_thread(replay, logs)
            if buckets == replayed or monotonic() > deadline:
                return logs, replayed, buckets
        except StoreError:
            if monotonic() > deadline + 30:
                raise
        await asyncio.sleep(0.2)


async def _logs(store):
    return logs_of([message async for message in store.read(STREAM, room_subject("*"))])


def logs_of(messages):
    """The records of each room that is not deleted. A redacted copy takes the place of its record."""
    logs, deleted = defaultdict(dict), set()
    for message in messages:
        if message.subject == SITE_SUBJECT:
            continue
        room, copied = split_copy(room_of(message.subject))
        if copied == DELETING or (record := decode(message.data, Record)).deletes_room():
            deleted.add(room)
        else:
            logs[room][record.number] = record
    return {
        room: [its[number] for number in sorted(its)] for room, its in logs.items() if room not in deleted
    }


async def _buckets(store):
    return {
        (name, key): json.loads(message.data)[part]
        for name, part in ((ROOMS, "room"), (FACTS, "value"))
        for key, message in (await store.values(name)).items()
    }


def events_of(records):
    return [event for record in records for command in record.commands for event in command.events]


def replay(logs):
    values = {}
    for room_id, records in logs.items():
        room = None
        for event in events_of(records):
            room = apply(room, event)
            if isinstance(event, Change):
                values |= {(FACTS, f"{room.key}.{key}"): fact for key, fact in event.facts().items()}
        values[ROOMS, room_id] = room
    return {key: json.loads(msgspec.json.encode(value)) for key, value in values.items()}
