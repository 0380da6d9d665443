"""natsbus beside the peer and the floor, in turns within one run."""

import asyncio
import json
import random
import statistics
from asyncio.subprocess import DEVNULL
from time import perf_counter

from benchmarks import chart
from benchmarks.contenders import PEER_PAGE, Floor, Natsbus, Peer
from benchmarks.measure import COMMON, RARE, cpu_seconds, median, percentile, print_table, text, timed
from natsbus.hub.binary import find_server
from tests.support.waiting import free_port

EAGER = {"AGENT_BUS_POLL_INITIAL_MS": "1", "AGENT_BUS_POLL_MAX_MS": "1"}


async def in_turns(rounds, *jobs):
    """Each job gives a list of samples; all of one job's are pooled."""
    pools = [[] for _ in jobs]
    for _ in range(rounds):
        for pool, job in zip(pools, jobs, strict=True):
            pool += await job()
    return pools


async def wake(side, sender, waiter, idle):
    """From the start of a send until the waiting agent has the message, and that agent's reply."""
    waiting, body = asyncio.create_task(side.wait(waiter)), text()
    await asyncio.sleep(idle)
    started, sending = perf_counter(), asyncio.create_task(side.send(sender, body))
    reply = await waiting
    elapsed = (perf_counter() - started) * 1000
    await sending
    assert body in json.dumps(reply)
    return elapsed, reply


async def stop(*groups):
    for agents in groups:
        for agent in agents:
            await agent.host.kill()


async def wakes(ours, peer, floor):
    """Idle times are spread over two seconds, so that they do not lock in phase with the peer's poll."""
    sides = [ours, peer, floor]
    pairs = [await side.agents("wake", 2) for side in sides]

    def job(side, pair, idle):
        async def run():
            return [(await wake(side, *pair, random.uniform(0.02, idle)))[0]]

        return run

    pools = await in_turns(
        100,
        *(job(side, pair, 2 if side is not floor else 0.2) for side, pair in zip(sides, pairs, strict=True)),
    )
    yield "Wake, p50 (ms)", *(percentile(pool, 0.5) for pool in pools), 30
    yield "Wake, p99 (ms)", *(percentile(pool, 0.99) for pool in pools), 50
    replies = [(await wake(side, *pair, 0.05))[1] for side, pair in zip(sides, pairs, strict=True)]
    yield (
        "Bytes around a delivered 1 KB message",
        *(len(json.dumps(r, separators=(",", ":"))) - 1024 for r in replies),
        "450",
    )

    eager = await peer.agents("eager", 2, **EAGER)
    pools = await in_turns(200, job(ours, pairs[0], 0.05), job(peer, eager, 0.05), job(floor, pairs[2], 0.05))
    yield "Wake, p50, with the peer polling every 1 ms (ms)", *map(statistics.median, pools), 1.5
    idle = [await _idle(ours, pairs[0]), await _idle(peer, eager)]
    yield "One waiting agent and its hub, there (% of a core)", *idle, None, "0.3"
    await stop(*pairs, eager)


async def _idle(side, pair, seconds=20):
    waiting, pids = asyncio.create_task(side.wait(pair[1])), [pair[1].host.process.pid, *side.pids()]
    await asyncio.sleep(8)  # for the last command's upkeep to end
    before = cpu_seconds(pids)
    await asyncio.sleep(seconds)
    used = cpu_seconds(pids) - before
    await side.send(pair[0], text())
    await waiting
    return 100 * used / seconds


async def sends(*sides):
    groups = [await side.agents("crowd", 8) for side in sides]

    def alone(side, agent):
        async def run():
            return [await timed(side.send(agent, body)) for body in [text() for _ in range(100)]]

        return run

    def crowd(side, agents):
        async def talk(agent, bodies):
            for body in bodies:
                await side.send(agent, body)

        async def run():
            talks = [talk(agent, [text() for _ in range(100)]) for agent in agents]
            return [100 * len(agents) / await timed(asyncio.gather(*talks)) * 1000]

        return run

    pools = await in_turns(10, *(alone(side, group[0]) for side, group in zip(sides, groups, strict=True)))
    yield "One send, p50 (ms)", *map(statistics.median, pools), 2
    pools = await in_turns(5, *map(crowd, sides, groups))
    yield "8 agents sending to one room (messages a second)", *map(statistics.median, pools), -4
    yield "Tries refused meanwhile", *(sum(agent.errors for agent in group) for group in groups), "0"
    await stop(*groups)


async def history(ours, peer, _floor):
    bodies = [f"{RARE} {text()}"[:1024] if n % 1000 == 500 else text() for n in range(10_000)]
    sides = [ours, peer]
    groups = [
        await ours.agents("history", 2, NATSBUS_PAGE_BYTES=str(PEER_PAGE * 1145 + 700)),
        await peer.agents("history", 2),
    ]
    for side, (writer, _) in zip(sides, groups, strict=True):
        await side.fill(writer, bodies)

    def job(side, agent, work, times):
        async def run():
            return [await timed(work(side, agent)) for _ in range(times)]

        return run

    async def reread(side, agent):
        sizes = await side.reread(agent)
        assert sum(sizes) == len(bodies) and max(sizes) == PEER_PAGE, sizes

    async def medians(work, times=1):
        jobs = (job(side, group[1], work, times) for side, group in zip(sides, groups, strict=True))
        return *map(statistics.median, await in_turns(5, *jobs)), None

    yield "Reread 10,000 messages, 20 a page (ms)", *await medians(reread), 2
    for in_room, where, target in ((False, "", 1), (True, " in one room", 10)):
        for word, kind in ((RARE, "rare"), (COMMON, "common")):
            found = await medians(
                lambda side, agent, word=word, in_room=in_room: side.search(agent, word, in_room),
                1 if in_room else 10,
            )
            yield f"Search 10,000 messages{where}, {kind} word (ms)", *found, target
    await stop(*groups)


async def commands(ours, peer, floor):
    (agent,) = await ours.agents("commands", 1)
    event = json.dumps({"cwd": str(ours.machine.cwd), "hook_event_name": "Stop", "session_id": "s"}).encode()
    kinds = {
        "`list`": ours.command,
        "`send`": lambda: ours.command("send", agent.room, text(), "--as", "agent0"),
        "a hook": lambda: ours.command("hook", "stop", "--as", "agent0", stdin=event),
    }

    def job(make):
        async def run():
            return [await median(make, 1)]

        return run

    *pools, theirs = await in_turns(11, *map(job, [*kinds.values(), peer.command]))
    for kind, pool in zip(kinds, pools, strict=True):
        yield f"A whole command: {kind} (ms)", statistics.median(pool), statistics.median(theirs), None, 2

    sizes = {}

    async def start(side):
        host = await side.start("starter")
        sizes[side] = len(json.dumps((await host.request("tools/list"))["result"], separators=(",", ":")))
        started.append(host)

    sides, started = [ours, peer, Floor(floor.machine, "-")], []
    pools = await in_turns(7, *(job(lambda side=side: start(side)) for side in sides))
    starts = list(map(statistics.median, pools))
    yield "MCP start to tool list; the floor is a bare SDK server (ms)", *starts, f"{1.15 * starts[2]:,.0f}"
    yield "Tool list (bytes)", sizes[ours], sizes[peer], None, "11,500"
    for host in [agent.host, *started]:
        await host.kill()


async def bare_path(machine):
    conf, port = machine.home / "bare.conf", free_port()
    conf.write_text(
        f'listen: "127.0.0.1:{port}"\njetstream {{ store_dir: "{machine.home}", sync_interval: always }}\n'
    )
    await machine.spawn(program=[find_server(machine.settings), "--config", conf], stderr=DEVNULL)
    floor = Floor(machine, f"nats://127.0.0.1:{port}")
    await (await machine.spawn("coordinator", program=floor.program, stderr=DEVNULL)).stdout.readline()
    return floor


def judged(name, ours, peer, floor, target):
    """A number is a ratio to reach, negative where more is better. Text is a most for natsbus itself."""
    if isinstance(target, str):
        return [
            name,
            ours,
            peer,
            floor or "",
            "",
            f"≤ {target}",
            "yes" if ours <= float(target.replace(",", "")) else "**no**",
        ]
    ratio = peer / ours if target > 0 else ours / peer
    return [
        name,
        ours,
        peer,
        floor or "",
        f"{ratio:.1f}×",
        f"{abs(target)}×",
        "yes" if ratio >= abs(target) else "**no**",
    ]


async def run(machines, *only):
    parts = [part for part in (history, wakes, sends, commands) if part.__name__ in only or not only]
    sides = Natsbus(machines("ours")), Peer(machines("peer")), await bare_path(machines("floor"))
    rows = [judged(*row) for part in parts async for row in part(*sides)]
    print_table("Beside the peer", ["Measure", "natsbus", "Peer", "Floor", "Ratio", "Target", "Met"], rows)
    chart.remember(rows)
