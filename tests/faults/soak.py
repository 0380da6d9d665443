"""`python -m tests.faults.soak [MINUTES]`: under steady work and churn, nothing that is held may grow."""

import asyncio
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median
from time import monotonic

import psutil

from natsbus.client.bus import Bus
from natsbus.coordinator.storage.jetstream import STREAM
from natsbus.hub.process.daemons import endpoints_of
from natsbus.hub.provision import provision
from natsbus.protocol.ops.search import Search
from tests.faults.wire import Wire
from tests.support.quick_hub import QuickHub
from tests.support.rooms import gather_in, is_
from tests.support.waiting import until

# The real coordinator, with one more service that says how many tasks it has.
COUNTING_COORDINATOR = """
import asyncio
from natsbus import settings
from natsbus.coordinator.supervision import service
from natsbus.files import write_private
from natsbus.hub.process.daemons import run_coordinator

@service
async def count_tasks(rooms):
    while True:
        write_private(rooms.settings.home / "tasks", str(len(asyncio.all_tasks())))
        await asyncio.sleep(1)

run_coordinator(settings.load())
"""
# How far the last quarter may lie above the second, as a share and in units. The first fills the caches.
# nats-server's memory swings with its collector, and holds an index of the buckets' keys.
ALLOWED = {
    "coordinator MB": (0.05, 4),
    "index MB": (0.05, 4),
    "mcp MB": (0.05, 4),
    "server MB": (0.25, 4),
    "descriptors": (0, 4),
    "tasks": (0, 6),
    "consumers": (0, 4),
}


async def talk(hub):
    room, a, b = await gather_in(hub, "a", "b", subject="talk", kind="topic")
    seen = 0
    for n in count():
        waiting = asyncio.create_task(b.wait(room, seen))
        await a.send(room, f"{n} " + "lorem ipsum " * 400, key=str(n) * (n % 4 == 0))
        seen = (await waiting).seen
        await asyncio.sleep(0.015)


async def work(hub):
    owner = hub.bus("builder")
    room = (await owner.open("work", kind="pair")).room
    for n in count():
        await owner.task(room, f"task {n}")
        await owner.next_task(room, "builder")
        await owner.claim(room, [f"src/{n}.py"], ttl=1)
        await owner.dismiss(room, (await owner.handoff(room, "builder", "done", "user")).task.id)
        await asyncio.sleep(0.25)


async def come_and_go(hub):
    """Connections, members and rooms that do not last, and waits that are cancelled or just left."""
    standing, owner = await gather_in(hub, "host", subject="lobby", kind="topic")
    wire = await Wire.of(hub)
    for n in count():
        left = b'{"id": "%d", "as": "nobody", "args": {"timeout": 3600}}' % n
        await wire.connection.publish(wire.subject("inbox"), left, f"{wire.inbox}.unheard")
        async with Bus(hub.settings, start_hub=False) as connection:
            guest, room = connection.named(f"guest {n}"), (await owner.open(f"visit {n}")).room
            for each in (room, standing):
                await guest.join(each)
                await guest.send(each, "hello")
            waiting = asyncio.create_task(guest.wait(room, timeout=3600))
            await until(lambda room=room, guest=guest: is_(owner, room, guest.name, "waiting"))
            await asyncio.sleep(1.5)
            waiting.cancel()
            await guest.leave(standing)
            await owner.delete(room)


async def use_tools(hub, host):
    room, peer = await gather_in(hub, "peer", subject="tools", kind="topic")
    seen = (await host.call("join_room", room=room))["seen"]
    while True:
        await peer.send(room, "ping")
        seen = (await host.call("wait", room=room, seen=seen))["seen"]
        await host.call("send", room=room, body="pong", seen=seen)
        await asyncio.sleep(0.1)


async def soak(folder, seconds, say=lambda line: None):
    """Each figure's median in the second quarter and in the last."""
    hub, samples = QuickHub(folder / "hub"), []
    try:
        hub.identity = provision(hub.hub, hub.settings)
        hub.post = endpoints_of(hub.hub, hub.settings)
        await hub.start_server()
        coordinator = await hub.spawn(
            "-c", COUNTING_COORDINATOR, program=[sys.executable], stdout=None, stderr=None
        )
        await hub.bus(start_hub=False).ping()
        host = await hub.mcp()
        await hub.bus().call(Search("lorem"))
        (index,) = psutil.Process(coordinator.pid).children()
        watched = {"server": hub.server, "index": index, "coordinator": coordinator, "mcp": host.process}
        async with asyncio.TaskGroup() as group:
            jobs = [*map(group.create_task, (talk(hub), work(hub), come_and_go(hub), use_tools(hub, host)))]
            deadline = monotonic() + seconds
            while monotonic() < deadline:
                await asyncio.sleep(seconds / 80)
                samples.append(await _sample(hub, watched))
                say(samples[-1])
            for job in jobs:
                job.cancel()
    finally:
        await hub.close()
    quarter = len(samples) // 4
    parts = samples[quarter : 2 * quarter], samples[-quarter:]
    return {name: [median(sample[name] for sample in part) for part in parts] for name in samples[0]}


async def _sample(hub, watched):
    state = (await hub.store.api(f"STREAM.INFO.{STREAM}"))["state"]
    sample = {"records": state["messages"], "consumers": state["consumer_count"]}
    sample["coordinator tasks"] = int((hub.home / "tasks").read_text())
    for name, process in watched.items():
        measured = psutil.Process(process.pid)
        sample[f"{name} MB"] = round(measured.memory_info().rss / 2**20, 1)
        sample[f"{name} descriptors"] = measured.num_fds()
    return sample


def grown(figures, units=ALLOWED):
    return [
        name
        for name, (early, late) in figures.items()
        for unit, (share, more) in ALLOWED.items()
        if unit in units and name.endswith(unit) and late > early * (1 + share) + more
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="natsbus-soak-") as scratch:
        minutes = float(sys.argv[1]) if sys.argv[1:] else 20
        figures = asyncio.run(soak(Path(scratch), 60 * minutes, lambda sample: print(sample, flush=True)))
    for figure, (second, last) in figures.items():
        print(f"{figure}: {second:,.1f} in the second quarter, {last:,.1f} in the last")
    sys.exit(f"Grew: {', '.join(grown(figures))}" if grown(figures) else 0)
