"""Kills, lost replies, outages and rival coordinators."""

import asyncio
import os
import signal
import sys

import pytest

from natsbus import BusError
from natsbus.coordinator.storage.jetstream import BUCKETS, ROOMS, STREAM, room_subject
from natsbus.coordinator.storage.records import FORMAT
from tests.support.proxy import Proxy
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.waiting import until

# A real coordinator that believes it holds the lease, and shares the requests with its rival.
RIVAL = """
from nats.aio.client import Client
from natsbus import settings
from natsbus.coordinator.service.leader import LeaderLease as Lease
from natsbus.hub.process.daemons import run_coordinator
import asyncio, sys

async def forever(self): await asyncio.Event().wait()
async def at_once(self, *_): pass
subscribe = Client.subscribe
async def in_a_group(self, subject, **options):
    commands = subject.startswith("natsbus.cmd.")
    made = await subscribe(self, subject, **options | ({"queue": "rivals"} if commands else {}))
    if commands:
        await self.flush()
        print("serving", flush=True)
    return made
Lease.acquire, Lease.keep, Lease.held, Client.subscribe = at_once, forever, True, in_a_group
run_coordinator(settings.load(), standalone=True)
"""


async def test_twenty_senders_race_through_two_coordinators_for_the_last_place(hub):
    races = [
        await gather_in(hub, *(f"s{n}" for n in range(20)), kind="topic", subject=f"race {r}", hard_cap=1)
        for r in range(3)
    ]
    await hub.stop_coordinator()
    for rival in [await hub.spawn(program=[sys.executable, "-c", RIVAL]) for _ in range(2)]:
        assert await rival.stdout.readline() == b"serving\n"
    for room, *senders in races:
        outcomes = await asyncio.gather(
            *(bus.send(room, bus.name) for bus in senders), return_exceptions=True
        )
        assert sorted(getattr(outcome, "code", "sent") for outcome in outcomes) == ["cap_reached"] * 19 + [
            "sent"
        ]
        records = [message.data async for message in hub.store.read(STREAM, room_subject(room))]
        assert b"".join(records).count(b'"kind":"message"') == 1


async def test_killing_the_coordinator_or_the_server_loses_and_repeats_nothing(machine):
    room, a, b = await gather_in(machine, "a", "b", kind="topic")
    sent, heard = [str(n) for n in range(60)], []

    async def listen():
        seen = 0
        while len(heard) < len(sent):
            page = await b.wait(room, seen, 30)
            heard.extend(bodies(page))
            seen = page.seen

    listening = asyncio.create_task(listen())
    for n, body in enumerate(sent):
        sending = asyncio.create_task(a.send(room, body))
        if n % 15 == 7:
            await asyncio.sleep(0)
            os.kill(machine.pid("server" if n % 2 else "coordinator"), signal.SIGKILL)
        assert (await sending).seq == n + 1
    await listening
    assert heard == bodies(await a.recap(room)) == sent


async def test_a_lost_confirmation_is_unconfirmed_and_its_key_stores_one_message(hub, machines):
    room, a = await gather_in(hub, "a", kind="topic", hard_cap=2)
    async with Proxy(hub.identity.port) as proxy:
        b = hub.admit(machines("laptop"), url=proxy.url).bus("b")
        await b.join(room)
        b.patience = 0.5
        proxy.hold("replies")
        with refused("unconfirmed") as unknown:
            await b.send(room, "once")
        proxy.heal()
        b.patience, key = 17, unknown.value.details["key"]
        await hub.restart_coordinator()
        again = await b.send(room, "once", key=key)
        assert (again.seq, again.duplicate) == (1, True)
        with refused("conflict"):
            await b.send(room, "another text", key=key)

        proxy.hold("replies")
        sending = asyncio.create_task(b.send(room, "once", key="new"))

        async def stored():
            return (await a.status(room)).messages == 2

        await until(stored)
        await hub.restart_coordinator()
        proxy.cut()
        proxy.heal()
        assert (await sending).seq == 2, "the retry is not refused by the cap that its first try filled"
    assert bodies(await a.recap(room)) == ["once", "once"]


async def test_a_client_rides_out_an_outage_and_never_calls_it_no_mail(hub, machines):
    room, a = await gather_in(hub, "a", kind="topic")
    async with Proxy(hub.identity.port) as proxy:
        b = hub.admit(machines("laptop"), url=proxy.url).bus("b")
        await b.join(room)
        waiting = asyncio.create_task(b.wait(room, timeout=600))
        await until(lambda: is_(a, room, "b", "waiting"))
        proxy.cut()
        await until(lambda: is_(a, room, "b", "live"))
        await a.send(room, "while you were away")
        hasty = b.named("b")
        hasty.patience = 0.2
        for attempt in (hasty.wait(room, timeout=0.1), hasty.inbox(), hasty.send(room, "lost")):
            with refused("unavailable"):
                await attempt
        proxy.heal()
        assert bodies(await waiting) == ["while you were away"]


async def test_deleted_buckets_come_back_from_the_log_and_the_consumers(hub):
    room, a, b = await gather_in(hub, "a", "b")
    await a.send(room, "one", key="k")
    await b.ack(room, (await b.wait(room, limit=1)).seen)
    await a.send(room, "two")
    await a.vote(room, "extend")
    await hub.stop_coordinator()
    before = (await hub.store.values(ROOMS))[room].data
    for name in BUCKETS:
        await hub.store.api(f"STREAM.DELETE.KV_{name}")
    await hub.start_coordinator()
    assert bodies(await b.wait(room)) == ["two"]
    assert (await a.send(room, "one", key="k")).duplicate
    await hub.stop_coordinator()
    assert (await hub.store.values(ROOMS))[room].data == before


async def test_a_newer_format_stops_the_coordinator_and_changes_nothing(hub):
    room, _ = await gather_in(hub, "a")
    await hub.stop_coordinator()
    position = await hub.store.write(room_subject(room), b'{"format":%d,"novel":true}' % (FORMAT + 1))
    error = (await hub.cli("coordinator"))["error"]
    assert f"format {FORMAT + 1}" in error["message"] and "Upgrade" in error["next"]
    assert (await hub.store.last(STREAM, room_subject(room))).position == position
    with pytest.raises(BusError):
        await hub.bus(patience=0.1).ping()


async def test_what_a_send_proved_outlives_a_coordinator_that_had_saved_nothing(machine):
    room, a, b = await gather_in(machine, "a", "b")
    await a.send(room, "read")
    await b.send(room, "answer", (await b.wait(room)).seen)
    await a.send(room, "unread", (await a.wait(room)).seen)
    os.kill(machine.pid("coordinator"), signal.SIGKILL)
    assert bodies(await machine.bus("b").wait(room)) == ["unread"]
