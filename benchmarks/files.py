"""Sending and fetching files through each interface, beside the bare object store."""

import asyncio
import io
import os
import shutil
from itertools import count
from time import perf_counter

import psutil

from benchmarks.measure import percentile, print_table, text, timed
from benchmarks.web import Console
from natsbus.hub.backup.archive import open_store

SIZES = {"1 MB": 10**6, "200 MB": 200 * 10**6}


def rate(size, milliseconds):
    return size / 1000 / milliseconds


async def bare(hub, path, size):
    async with open_store(hub.settings) as store:
        objects = await store.connection.jetstream().create_object_store("bare")
        with path.open("rb") as file:
            up = await timed(objects.put("file", file))
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            down = await timed(objects.get("file", writeinto=io.BufferedWriter(sink)))
        await store.api("STREAM.DELETE.OBJ_bare")
    return [rate(size, up), rate(size, down), "", ""]


async def wakes(sender, reader, room, delays):
    """Time one wake after another, until cancelled."""
    seen = None
    while True:
        waiting = asyncio.create_task(reader.wait(room, seen))
        await asyncio.sleep(0.02)
        started = perf_counter()
        await sender.send(room, "now")
        seen = (await waiting).seen
        delays.append((perf_counter() - started) * 1000)


async def peak_growth(processes, peak):
    """Keep in `peak[0]` the most megabytes by which one of these processes has grown."""
    before = [process.memory_info().rss for process in processes]
    while True:
        await asyncio.sleep(0.02)
        grown = (process.memory_info().rss - rss for process, rss in zip(processes, before, strict=True))
        peak[0] = max(peak[0], max(grown) / 1e6)


async def run(machines):
    hub = machines("hub")
    bus, host = hub.bus("a"), await hub.mcp("--as", "a")
    room, other = [(await bus.open(name, "topic")).room for name in ("files", "wakes")]
    await bus.join(room)
    sender, reader = hub.bus("sender"), hub.bus("reader")
    await reader.join(other)
    console = await Console().start(hub)
    seqs = count(1)
    interfaces = {
        "Python": (lambda path: bus.send(room, "see this", files=[path]), lambda seq: bus.fetch(room, seq)),
        "MCP": (
            lambda path: host.call("send", room=room, body="see this", seen=0, files=[str(path)]),
            lambda seq: host.call("fetch", room=room, seq=seq),
        ),
        "CLI": (
            lambda path: hub.cli("send", room, "see this", "--as", "a", "--attach", path),
            lambda seq: hub.cli("fetch", room, seq),
        ),
        "The console": (lambda path: console.attach(room, path), lambda seq: console.download(room, seq)),
    }
    processes = [psutil.Process(pid) for pid in (hub.pid("coordinator"), host.process.pid)]
    rows = []
    for label, size in SIZES.items():
        (binary := hub.cwd / "file.bin").write_bytes(os.urandom(size))
        (log := hub.cwd / "file.log").write_bytes(text(10**6).ljust(10**6).encode() * (size // 10**6))
        rows.append([label, "The bare object store", *await bare(hub, binary, size)])
        cases = [(name, binary, *calls) for name, calls in interfaces.items()]
        for name, path, send, fetch in [*cases, ("MCP, a text that is screened", log, *interfaces["MCP"])]:
            delays, peak = [], [0.0]
            meanwhile = [wakes(sender, reader, other, delays), peak_growth(processes, peak)]
            tasks = [asyncio.create_task(work) for work in meanwhile]
            up, down = await timed(send(path)), await timed(fetch(next(seqs)))
            for task in tasks:
                task.cancel()
            shutil.rmtree(hub.home / "files", ignore_errors=True)  # the console saves none there
            slowest = percentile(delays, 0.99) if len(delays) >= 100 else ""
            rows.append([label, name, rate(size, up), rate(size, down), slowest, peak[0]])
    header = ["File", "Through", "Send, MB/s", "Fetch, MB/s", "Wake p99 meanwhile, ms", "Memory, MB more"]
    print_table("Files", header, rows)
