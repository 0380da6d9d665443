"""Deleting a room: how long its erasing takes, what the server writes, and how another room fares."""

import asyncio
import os
import shutil
import statistics
from time import perf_counter

import psutil

from benchmarks.measure import percentile, print_table, text, timed

SENDERS = 8  # at once, so that their messages share records as those of a busy room do
FILE_BYTES = 200 * 10**6
# Messages in the room, whether as many of other rooms lie between them, and whether another room is in use.
CASES = [
    (2_000, False, False),
    (20_000, False, False),
    (40_000, False, False),
    (2_000, True, True),
    (20_000, True, True),
]


async def fill(hub, rooms, messages):
    """Send this many messages of 1 KB to each room."""
    bodies = [text() for _ in range(101)]

    async def send(bus, room):
        for n in range(messages // SENDERS):
            await bus.send(room, bodies[n % len(bodies)])

    buses = [hub.bus(f"s{n}") for n in range(SENDERS)]
    await asyncio.gather(*(send(bus, room) for room in rooms for bus in buses))


async def time_sends(bus, room, goes_on):
    """The milliseconds of each send, with a pause of 20 ms after it."""
    times = []
    while goes_on(len(times)):
        times.append(await timed(bus.send(room, "meanwhile")))
        await asyncio.sleep(0.02)
    return times


async def erase(hub, room, *, busy):
    bus = hub.bus("a")
    server = psutil.Process(hub.pid("server"))
    other = (await bus.open("other", "topic")).room
    before = await time_sends(bus, other, lambda sent: busy and sent < 100)

    async def delete():
        await bus.delete(room)
        while (await bus.erasing()).pending:
            pass

    written, started = bytes_written(server), perf_counter()
    deleting = asyncio.create_task(delete())
    during = await time_sends(bus, other, lambda _: busy and not deleting.done())
    await deleting
    seconds, written = perf_counter() - started, bytes_written(server) - written
    await hub.cli("down")
    shutil.rmtree(hub.hub.store)
    sends = [
        f"{statistics.median(times):.1f} / {percentile(times, 0.99):.1f}" if times else ""
        for times in (before, during)
    ]
    return [seconds, written / 1e6 if psutil.LINUX else "", *sends]


def bytes_written(process):
    return process.io_counters().write_bytes if psutil.LINUX else 0


async def run(machines, *sections):
    """The sections are `messages`, `files`, and `small`, which is the rooms of 2,000 messages alone."""
    sections = sections or ("messages", "files")
    cases = [case for case in CASES if "messages" in sections or ("small" in sections and case[0] == 2_000)]
    rows = []
    for number, (messages, interleaved, busy) in enumerate(cases):
        hub = machines(f"hub{number}")
        names = ["doomed", "kept"] if interleaved else ["doomed"]
        rooms = [(await hub.bus().open(name, "topic")).room for name in names]
        await fill(hub, rooms, messages)
        label = f"{messages:,} messages" + (", interleaved with another room's" if interleaved else "")
        rows.append([label, *await erase(hub, rooms[0], busy=busy)])
    for busy in (False, True) if "files" in sections else []:
        hub = machines(f"files{busy:d}")
        bus = hub.bus("a")
        room = (await bus.open("doomed", "topic")).room
        (file := hub.cwd / "file.bin").write_bytes(os.urandom(FILE_BYTES))
        await bus.send(room, "see these", files=[file] * 5)
        file.unlink()
        rows.append(
            [
                "1 GB of files" + (", while another room is in use" if busy else ""),
                *await erase(hub, room, busy=busy),
            ]
        )
    sends = "Another room's sends {}, median / p99, ms"
    header = ["The room has", "Seconds", "The server writes, MB", *map(sends.format, ("before", "meanwhile"))]
    print_table("Erasing a room", header, rows)
