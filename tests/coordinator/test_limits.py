"""Each stated limit: what is at it works, also after a restart, and what is past it is refused.

The limits of files, questions, tasks, claims, the directory and a machine's load have tests of their own.
"""

import asyncio
import json
from uuid import uuid4

import pytest

from natsbus.client.traits import MODEL
from natsbus.protocol import limits
from natsbus.protocol.ops.files import StartUpload
from tests.faults.wire import Wire, code
from tests.support.agents import answer, listed
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.storage import consumer_names, failed_checks
from tests.support.waiting import until

WIDE = "\U00020000"  # a letter of four bytes


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


# Each takes a member, its topic and a size.
SIZES = {
    "BODY_BYTES": lambda a, room, n: a.send(room, "\x01" * n),  # six times as long in JSON
    "METADATA_BYTES": lambda a, room, n: a.send(room, "b", metadata={"k": "x" * (n - len('{"k":""}'))}),
    "JSON_DEPTH": lambda a, room, n: a.send(room, "b", metadata=nested(n)),
    "NAME_CHARS": lambda a, room, n: a.named(WIDE * n).join(room),
    "LINE_CHARS": lambda a, room, n: asyncio.gather(a.open(WIDE * n), a.send(room, "b", key=WIDE * n)),
    "NOTE_CHARS": lambda a, room, n: a.signal(room, "waiting_user", text=WIDE * n),
    "GLOBS_PER_CLAIM": lambda a, room, n: a.claim(room, [f"file{each}" for each in range(n)]),
    "GLOB_CHARS": lambda a, room, n: a.claim(room, ["x" * n]),
}
NUMBERS = {
    "CAP_MAX": lambda a, room, n: a.open("capped", hard_cap=n, soft_cap=n),
    "WAIT_MAX": lambda a, room, n: a.wait(room, timeout=n),
    "SEQ_MAX": lambda a, room, n: asyncio.gather(a.recap(room, after=n), a.ack(room, n), a.wait(room, n)),
    "CLAIM_TTL_MAX": lambda a, room, n: a.claim(room, ["long"], ttl=n),
}


async def test_sizes_and_numbers(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    for cases, refusal in ((SIZES, "too_large"), (NUMBERS, "invalid")):
        for name, use in cases.items():
            await b.send(room, "so that a wait returns")
            await use(a, room, getattr(limits, name))
            with refused(refusal):
                await use(a, room, getattr(limits, name) + 1)
    before = await a.recap(room, after=2), await a.claims(room)
    await hub.restart_coordinator()
    assert (await a.recap(room, after=2), await a.claims(room)) == before
    assert bodies(await b.wait(room)) == ["\x01" * limits.BODY_BYTES]
    assert await failed_checks(a) == {}


async def test_pages(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    for _ in range(3):
        await a.send(room, "x" * 200_000)
    for page, beyond in ((limits.PAGE_MIN, -1), (limits.PAGE_MAX, 1)):
        result = await hub.bus(view="mcp", traits=MODEL, page=page).recap(room)
        assert result.more and page / 2 < sum(map(len, bodies(result))) < page
        with refused("invalid"):
            await hub.bus(page=page + beyond).recap(room)


async def test_the_largest_request_is_stored_and_read_back(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    wire = await Wire.of(hub)

    def request(size):
        drafts = [{"body": "x" * (limits.BODY_BYTES - 10)} for _ in range(16)]
        text = json.dumps({"id": str(size), "as": "a", "args": {"room": room, "messages": drafts}})
        text = text.replace("x" * 200, "", 1)
        return text.ljust(size).encode()

    assert code(await wire.raw("send_all", request(limits.REQUEST_BYTES + 1))) == "too_large"
    assert code(await wire.raw("send_all", request(limits.REQUEST_BYTES))) is None
    await hub.restart_coordinator()
    assert len(bodies(await a.recap(room, after=15))[0]) == limits.BODY_BYTES - 10


async def test_uploads(hub):
    room, a = await gather_in(hub, "a")
    for _ in range(limits.UPLOADS_PER_MACHINE):
        await a.call(StartUpload(uuid4().hex, [1], room))
    a.patience = 1
    with refused("unavailable", f"{limits.UPLOADS_PER_MACHINE} uploads"):
        await a.call(StartUpload(uuid4().hex, [1], room))


async def test_roles(hub):
    def define(count):
        roles = "".join(f"[crew.roles.r{number}]\n" for number in range(count))
        (hub.home / "teams").mkdir(exist_ok=True)
        (hub.home / "teams" / "crew.toml").write_text(f'[crew]\nentry = "r0"\n{roles}')

    define(limits.ROLES + 1)
    with refused("invalid", str(limits.ROLES)):
        await hub.bus().open("work", "crew")
    define(limits.ROLES)
    room, a = await gather_in(hub, "a", kind="crew")
    await hub.restart_coordinator()
    assert len((await a.status(room)).team.roles) == limits.ROLES


@pytest.mark.slow
async def test_members(hub):
    room, a, *others = await gather_in(hub, *map(str, range(limits.MEMBERS)), kind="topic")
    with refused("too_large", str(limits.MEMBERS)):
        await a.named("one more").join(room)
    await a.send(room, "to all")
    for bus in others:
        await bus.ack(room, (await bus.wait(room)).seen)

    async def each_has_a_consumer():
        return len(await consumer_names(hub)) == limits.MEMBERS

    await until(each_has_a_consumer, 120)
    await hub.restart_coordinator()
    assert (await member(a, room, others[-1].name)).seen == 1
    assert bodies(await a.recap(room)) == ["to all"]
    assert len((await a.search("all")).results) == 1
    assert await failed_checks(a) == {}


@pytest.mark.slow
async def test_agents_in_one_ask(hub):
    *agents, last = [await listed(hub, f"agent{number}") for number in range(limits.ASKED + 1)]
    names, asker = [agent.name for agent in agents], hub.bus("asker", page=limits.PAGE_MAX)
    for too_many in ({"to": [*names, last.name]}, {"to": ",".join([*names, last.name])}, {"all": True}):
        with refused("too_large", f"at most {limits.ASKED} agents"):
            await asker.ask(body="?", timeout=0, **{"to": "", **too_many})
    with refused("too_large", "do not fit a page"):
        await hub.bus("asker", page=8192).ask(names, "?", timeout=0)
    assert not (await asker.rooms()).rooms

    room = (await asker.open("all hands", kind="topic")).room
    for where in ("", room):
        answering = asyncio.gather(*(answer(agent, agent.name, to="asker") for agent in agents))
        result = await asker.ask(names, "Who are you?", room=where, timeout=120)
        await answering
        assert {row.to: bodies(row) for row in result.answers} == {name: [name] for name in names}
