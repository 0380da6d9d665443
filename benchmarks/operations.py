"""Every operation through every interface, at three sizes of store; and the largest under a crowd."""

import asyncio
import os
import signal
import statistics
import sys
from itertools import count
from time import perf_counter

import psutil

from benchmarks.contenders import Natsbus
from benchmarks.measure import COMMON, RARE, figure, percentile, print_table, text, timed
from benchmarks.seed import MEMBERS, seed
from benchmarks.versus import wake
from benchmarks.web import Console
from natsbus.coordinator.storage.jetstream import STREAM
from natsbus.web.app import OPERATIONS
from tests.support.quick_hub import QuickHub
from tests.support.waiting import until

SIZES = [100, 10_000, 1_000_000]
ROOMS = 250
SMALL, LARGE = text(100), text(200_000)
TIMES = {"MCP": 21, "CLI": 3, "Python": 21, "Web": 21}
TOOLS = {"open": "open_room", "join": "join_room", "leave": "leave_room", "rooms": "status"}
# Without this parent the benchmark would be the agent's host, whose commands `allow` refuses.
OWN_PARENT = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
COMMANDS = {"rooms": "list", "next_task": "get-next-task", "system_prompt": "get-system-prompt"}
POSITIONAL = ("subject", "machine", "who", "room", "to", "query", "body", "globs", "seq", "task_id")


class Views:
    """Each takes a verb and its arguments, acts as the member `a`, and fails on a refusal."""

    async def start(self, machine):
        self.side, self.bus = Natsbus(machine), machine.bus("a")
        self.host = await machine.mcp("--as", "a", program=[*OWN_PARENT, *self.side.program])
        self.tools = {tool["name"] for tool in (await self.host.request("tools/list"))["result"]["tools"]}
        self.console = await Console().start(machine)
        return self

    def offered(self, verb):
        views = {"MCP": self.mcp, "CLI": self.cli, "Python": self.python, "Web": self.web}
        missing = {"MCP": TOOLS.get(verb, verb) not in self.tools, "Web": verb not in OPERATIONS}
        return {name: None if missing.get(name) else view for name, view in views.items()}

    async def python(self, verb, **given):
        await getattr(self.bus, verb)(**given)

    async def mcp(self, verb, **given):
        result = await self.host.raw(TOOLS.get(verb, verb), **given)
        assert not result["isError"], result

    async def cli(self, verb, **given):
        words = [given.pop("motion") if verb == "vote" else COMMANDS.get(verb, verb)]
        if "action" in given:
            words.append(given.pop("action"))
        stdin = given.pop("body", "").encode()
        for name in filter(given.__contains__, POSITIONAL):
            value = given.pop(name)
            words += value if isinstance(value, list) else [value]
        flags = [f"--{name.replace('_', '-')}={value}".removesuffix("=True") for name, value in given.items()]
        if verb in ("redact", "delete", "revoke"):
            flags.append("--yes")
        await self.side.command(*words, *flags, "--as", "a", "--json", stdin=stdin)

    async def web(self, verb, **given):
        given.pop("seen", None)  # a person has no cursor
        self.console.call(verb, given)


async def cases(bus, colleague):
    """A label, a verb, and a function that readies the bus and gives the arguments.

    `colleague` is a bus on a machine of the person alice.
    """
    other, numbers = bus.named("b"), count()
    team, first_person = (await bus.open("team", "pair")).room, (await bus.ping()).person

    def fixed(**given):
        async def ready():
            return given

        return ready

    async def new_subject():
        return {"subject": f"room {next(numbers)}"}

    async def outside():
        await bus.join("t0")
        await bus.leave("t0")
        return {"room": "t0"}

    async def inside():
        await bus.join("t0")
        return {"room": "t0"}

    def unread(body):
        async def ready():
            seq = (await other.send("t0", body)).seq
            await bus.mark("t0", seq - 1)
            return {"room": "t0", "seen": seq - 1}

        return ready

    async def latest():
        return {"room": "t0", "after": (await bus.status("t0")).head - 1}

    async def chat():
        room = (await bus.open("ballot")).room
        await bus.join(room)
        return {"room": room, "motion": "close", "seen": 0}

    async def pending():
        await idle_team()
        await bus.task(team, SMALL)
        return {"room": team, "role": "builder"}

    async def holding():
        given = await pending()
        await bus.next_task(**given)
        return given | {"next_role": "user", "message": SMALL}

    async def idle_team():
        while active := (await bus.board(team)).active:
            await bus.dismiss(team, active[0].id)
        return {"room": team, "body": SMALL}

    async def listed_agent():
        agent = bus.named(f"agent {next(numbers)}")
        await agent.announce()
        return {"to": agent.name, "body": SMALL, "timeout": 0}

    async def three_agents():
        asks = [await listed_agent() for _ in range(3)]
        return asks[0] | {"to": ",".join(ask["to"] for ask in asks)}

    async def offered():
        return {"to": "echo", "body": SMALL}

    async def colleagues_agent():
        agent = colleague.named(f"hers{next(numbers)}")
        await agent.announce()
        await colleague.allow(first_person, stop=True)  # declines the last, since holds are limited
        return {"to": f"alice/{agent.name}", "body": SMALL, "timeout": 0}

    async def held():
        agent = (await listed_agent())["to"]
        assert (await colleague.ask(f"{first_person}/{agent}", SMALL, timeout=0)).status == "held"
        return {"who": "alice", "once": True}

    async def newcomer():
        return await new_token() | {"person": f"person{next(numbers)}"}

    async def leaver():
        given = await newcomer()
        await bus.invite(**given)
        return {"person": given["person"]}

    async def just_sent():
        return {"room": "t0", "seq": (await other.send("t0", SMALL)).seq}

    async def part():
        return await holding() | {"next_role": "reviewer"}

    async def taken():
        await holding()
        return {"room": team, "task_id": (await bus.board(team)).active[0].id}

    async def short_chat():
        room = (await bus.open("short")).room
        await bus.join(room)
        await bus.send(room, SMALL)
        return {"room": room}

    async def new_token():
        return {"machine": f"job-{next(numbers)}"}

    async def guest():
        given = await new_token()
        await bus.token(**given, rooms=[team])
        return given | {"room": "t0"}

    yield "open", "open", new_subject
    yield "leave", "leave", inside
    yield "join", "join", outside
    for word, kind in ((RARE, "rare"), (COMMON, "common")):
        yield f"search, {kind} word", "search", fixed(query=word)
    for body, size in ((SMALL, "100 B"), (LARGE, "200 KB")):
        yield f"send, {size}", "send", fixed(room="t0", body=body, seen=0)
        yield f"say, {size}", "say", fixed(room="t0", body=body)
        yield f"wait, {size} unread", "wait", unread(body)
        yield f"recap, {size}", "recap", latest
    yield "ask, opening a conversation", "ask", listed_agent
    yield "ask, of three agents", "ask", three_agents
    yield "ask, until an offer of `cat` has answered", "ask", offered
    yield "ask, held for a colleague", "ask", colleagues_agent
    yield "allow --once", "allow", held
    yield "redact", "redact", just_sent
    yield "delete, of one message", "delete", short_chat
    yield "vote", "vote", chat
    yield "signal", "signal", fixed(room="t0", type="wake")
    for verb in ("status", "claims"):
        yield verb, verb, fixed(room="t0")
    for verb in ("inbox", "rooms", "who", "agents", "needs", "runs", "allow", "machines", "metrics", "ping"):
        yield verb, verb, fixed()
    yield "claim", "claim", fixed(room="t0", globs=["src/**"])
    yield "release", "release", fixed(room="t0")
    yield "prune", "prune", fixed(room="t0")
    yield "task", "task", idle_team
    yield "next_task", "next_task", pending
    yield "handoff", "handoff", holding
    yield "delegate", "delegate", part
    yield "reassign", "reassign", taken
    yield "backlog add", "backlog", fixed(room=team, action="add", content=SMALL)
    yield "backlog list", "backlog", fixed(room=team, action="list")
    yield "board", "board", fixed(room=team)
    yield "system_prompt", "system_prompt", fixed(room=team, role="builder")
    yield "token", "token", new_token
    yield "grant", "grant", guest
    yield "invite --person", "invite", newcomer
    yield "revoke --person", "revoke", leaver


async def measure(views, colleague):
    async for label, verb, ready in cases(views.bus, colleague):
        for name, view in views.offered(verb).items():
            views.console.http.close()  # the console drops an idle connection, and the next request opens one
            if view:
                times = [await timed(view(verb, **await ready())) for _ in range(TIMES[name])]
                yield label, name, statistics.median(times)


async def wake_p99(machine):
    side = Natsbus(machine)
    pair = await side.agents(f"wake {perf_counter()}", 2)
    times = [(await wake(side, *pair, 0.01))[0] for _ in range(500)]
    for agent in pair:
        await agent.host.kill()
    return percentile(times, 0.99)


async def crowded(hub, empty):
    """1,000 members wait in 250 rooms."""

    async def consumers_are_made():
        return (await store.api(f"STREAM.INFO.{STREAM}"))["state"]["consumer_count"] >= ROOMS * len(MEMBERS)

    bus, store = hub.bus(), type(hub.store)(await hub.connect())
    await until(consumers_are_made, 300)
    os.kill(hub.pid("coordinator"), signal.SIGKILL)
    start = await timed(bus.ping())
    waits = [
        asyncio.create_task(bus.named(name).wait(f"t{n}", timeout=3600))
        for n in range(ROOMS)
        for name in MEMBERS
    ]

    async def all_parked():
        return sum(row.presence == "waiting" for row in (await bus.who()).members) == len(waits)

    await until(all_parked, 120)
    pairs = [(await wake_p99(hub), await wake_p99(empty)) for _ in range(3)]
    full, bare = map(statistics.median, zip(*pairs, strict=True))
    coordinator = psutil.Process(hub.pid("coordinator"))
    memory = sum(p.memory_info().rss for p in (coordinator, *coordinator.children())) / 1e6
    for wait in waits:
        wait.cancel()
    rows = [
        ["Wake p99 (ms)", full, f"≤ 2 × {bare:.3g}, the empty bus's"],
        ["From a kill of the coordinator to its first answer (s)", start / 1000, "≤ 3"],
        ["The coordinator's memory, with its search process (MB)", memory, "≤ 300"],
    ]
    print_table(
        "1,000 waiting members in 250 rooms, a million entries stored", ["Measure", "natsbus", "Target"], rows
    )


async def run(machines, *sizes):
    """`operations:100` times only that size."""
    sizes = [int(size) for size in sizes] or SIZES
    cells = {}
    for entries in sizes:
        hub = machines(f"n{entries}", QuickHub)
        await seed(hub, entries, min(ROOMS, entries // 40))
        bus = hub.bus()

        async def indexed(bus=bus):
            return not (await bus.search(RARE)).partial

        await until(indexed, 1800)
        if entries == max(SIZES):
            await crowded(hub, machines("empty"))
        assert (await hub.run("offer", "echo", "--runs", 1000, "--", "cat")).status == 0
        colleague = hub.admit(machines(f"alice{entries}"), person="alice").bus("colleague")
        async for label, view, milliseconds in measure(await Views().start(hub), colleague):
            cells.setdefault(label, {}).setdefault(view, []).append(milliseconds)
        await hub.close()
    rows = [
        [label, *(" / ".join(figure(t) for t in views.get(name, ())) for name in TIMES)]
        for label, views in cells.items()
    ]
    stored = " / ".join(f"{size:,}" for size in sizes)
    print_table(f"Milliseconds with {stored} entries stored", ["Operation", *TIMES], rows)
