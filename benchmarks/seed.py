"""Filling a store quickly: the real rules make the records, which go in with syncing off."""

import secrets
from datetime import UTC, datetime
from itertools import cycle

from msgspec import json

from benchmarks.measure import RARE, text
from natsbus.coordinator.gate.opening import load_kinds
from natsbus.coordinator.storage import site_value
from natsbus.coordinator.storage.jetstream import ROOMS, STREAM, bucket, room_subject
from natsbus.coordinator.storage.records import FORMAT, Command, Record, RoomValue, SiteValue
from natsbus.hub.process.daemons import endpoints_of
from natsbus.hub.provision import provision
from natsbus.protocol.ops import Joining
from natsbus.protocol.ops.rooms import Open
from natsbus.rules import members
from natsbus.rules.decision import Actor, Attendance, Decision
from natsbus.rules.lifecycle import openings
from natsbus.rules.numbering import Numbering

MEMBERS = ["a", "b", "c", "d"]
BODY_BYTES = 200
PRESENT = Attendance()


async def unsynced_store(hub):
    """Make a quick hub's empty store, and serve it with syncing off. Its log has the site's value."""
    hub.identity = provision(hub.hub, hub.settings)
    hub.post, conf = endpoints_of(hub.hub, hub.settings), hub.hub.folder / "nats-server.conf"
    conf.write_text(conf.read_text().replace("sync_interval: always", ""))  # the next start restores it
    await hub.start_server()
    await hub.store.ensure()
    await site_value.save(hub.store, SiteValue(FORMAT))
    return hub.store


async def seed(hub, entries, rooms):
    """Topics `t0`, `t1`… with one record an entry, interleaved; `t0` gets half. Leaves the hub down."""
    store, now, position = await unsynced_store(hub), datetime.now(UTC), 1
    values = [None] * rooms

    async def append(index, room, events):
        nonlocal position
        before, position = values[index], position + 1
        number, previous = (before.number + 1, before.position) if before else (1, 0)
        record = Record(FORMAT, number, previous, room.head, [Command(f"seed/{position}", events)])
        values[index] = RoomValue(FORMAT, position, number, room)
        if position % 2000:
            await store.connection.publish(room_subject(room.id), json.encode(record))
        else:
            assert await store.write(room_subject(room.id), json.encode(record)) == position

    async def decide(index, name, rule):
        decision = Decision(values[index].room, Actor(name, hub.identity.machine), now, PRESENT, {})
        rule(decision)
        await append(index, decision.room, decision.events)

    kinds = load_kinds(hub.settings, "topic")
    for index in range(rooms):
        opened = next(
            openings(Open(f"t{index}", "topic"), kinds, hub.identity.site, Numbering(), "seed", now)
        )
        await append(index, opened.room(), [opened])
    bodies = cycle([text(BODY_BYTES) for _ in range(min(entries, 20_011))])
    for n in range(entries):
        body = f"{RARE} {next(bodies)}" if n % (entries // 10) == 0 else next(bodies)
        await decide(n // 2 % rooms if n % 2 else 0, "earlier", lambda d, body=body: d.post("message", body))
    for index in range(rooms):
        for name in MEMBERS:
            await decide(
                index, name, lambda d: members.join(d, Joining(), secrets.token_hex(16), d.room.head)
            )
        await store.write(bucket(ROOMS, values[index].room.id)[1], json.encode(values[index]))
    while (await store.api(f"STREAM.INFO.{STREAM}"))["state"]["last_seq"] < position:
        pass
    hub.server.terminate()
    await hub.server.wait()
