"""A guest has its rooms, and learns nothing of the others."""

import asyncio
import json
import re
from uuid import uuid4

import pytest
from msgspec.structs import replace

from natsbus.hub.auth import roster
from natsbus.hub.auth.admission import GUEST_ROOMS
from natsbus.sites import known_sites, save_site
from tests.coordinator.test_access import TABLE
from tests.faults.wire import Wire, code
from tests.support.agents import listed
from tests.support.rooms import bodies, gather_in, is_, refused
from tests.support.sites import enrolled, faults
from tests.support.waiting import until


async def guest_wire(hub, machine):
    wire = await Wire.of(hub, machine)
    plain = wire.subject
    wire.subject = lambda verb: plain(f"guest.{verb}")
    return wire


async def test_a_contractor_in_one_room(hub, machines):
    room, a = await gather_in(hub, "a", kind="topic", subject="shared")
    other, _ = await gather_in(hub, "a", kind="topic", subject="private")
    laptop = machines("contractor")
    line = (await hub.run("invite", "contractor", "--room", "shared")).out
    assert "guest" in (await laptop.cli("enroll", line))["next"]
    b = laptop.bus("b")
    await b.join("shared")
    await b.send(room, "hello")
    assert bodies(await a.wait(room)) == ["hello"] and not await faults(laptop)
    assert [row.room for row in (await b.rooms()).rooms] == [room]
    with refused("room_not_found"):
        await b.join(other)
    with refused("forbidden", "other sites"):
        await b.status("room@lab")
    assert (await hub.cli("machines"))["machines"][1]["rooms"] == [room]

    assert (await hub.cli("grant", "contractor", "private"))["rooms"] == [room, other]
    await hub.restart_coordinator()
    await b.join(other)
    waiting = asyncio.create_task(b.wait(other, timeout=60))
    await until(lambda: is_(a, other, "b", "waiting"))
    await hub.cli("grant", "contractor", "private", "--stop")
    with refused("room_not_found"):
        await waiting
    assert [member.name for member in (await a.status(other)).members] == ["a"]


async def test_what_cannot_be_granted(hub, machines):
    room, a = await gather_in(hub, "a")
    await enrolled(hub, machines("laptop"))
    for name in ("laptop", "nobody", "hub"):
        with refused("invalid"):
            await a.grant(name, room, stop=True)
    with refused("invalid", "owner"):
        await a.invite("x", owner=True, rooms=[room])
    for wrong in ("nowhere", ""):
        with refused("room_not_found"):
            await a.invite("x", rooms=[wrong])
    assert len((await a.machines()).machines) == 2 and len((await a.status(room)).members) == 1


async def test_it_gains_nothing_by_lying_or_from_a_roster_that_lost_it(hub, machines):
    room, _ = await gather_in(hub, "a")
    guest = await enrolled(hub, machines("guest"), rooms=[room])
    (site,) = known_sites(guest.settings).values()
    save_site(guest.home, replace(site, guest=False))
    with refused("forbidden", "may not publish"):
        await guest.bus().rooms()
    save_site(guest.home, site)
    await roster.RosterStore(hub.hub, hub.store).update(lambda stored: stored.machines.clear())
    await hub.restart_coordinator()
    assert (await guest.bus().rooms()).rooms == []


def comparable(answer, room):
    """Without what differs from run to run."""
    text = json.dumps(answer).replace(room, "ROOM")
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.+Z]+|\d{8}T\d{6}Z|\d\d:\d\d|\b[0-9a-f]{12,}\b", "-", text)
    return re.sub(r'"(\w*_seconds|mark|\w*_ms)": ("[^"]*"|[\d.e-]+)', "-", text)


@pytest.mark.slow
async def test_two_sites_that_differ_only_in_other_rooms_give_the_same_answers(hubs, machines):
    transcripts, hidden = [], ""
    for busy in (True, False):
        hub = await hubs(f"hub-{busy}".lower(), machine="hub", site="home")
        room, ann = await gather_in(hub, "ann", kind="pair", subject="shared")
        await ann.send(room, "q is the word")
        if busy:
            hidden, a, b = await gather_in(hub, "ann", "bob", kind="topic", subject="shared-secret")
            await asyncio.gather(*(a.send(hidden, f"q {number}") for number in range(30)))
            await b.signal(hidden, "waiting_user", text="q?", severity="high")
            await ann.share(hidden, "lab")
            for name in ("listed", "bob"):  # the guest's own name too
                await listed(hub, name, repository="secret")
        guest = await enrolled(hub, machines(f"guest-{busy}", machine="guest"), rooms=[room])
        wire = await guest_wire(hub, guest)

        async def indexed(ann=ann):
            return not (await ann.search("q")).partial

        await until(indexed)
        transcript = []
        await wire.ask("join", "first", "bob", room=room)
        for verb, arguments, _ in TABLE:
            for name in (
                (hidden, "shared-secret", "shared-secre", "", room) if "room" in arguments else [None]
            ):
                given = arguments if name is None else arguments | {"room": name}
                request = {"id": uuid4().hex, "as": "bob", "args": given, "room_prefix": True}
                answer = await wire.raw(verb, json.dumps(request).encode())
                assert code(answer) or name in (None, "", room), (verb, name)
                transcript.append((verb, comparable(answer, room)))
        transcripts.append(transcript)
    assert [pair for pair in zip(*transcripts, strict=True) if pair[0] != pair[1]] == []


@pytest.mark.slow
async def test_a_guest_has_only_so_many_rooms(hub, machines):
    owner, laptop = hub.bus(), machines("contractor")
    first, *others, last = [(await owner.open(f"room {n}", "topic")).room for n in range(GUEST_ROOMS + 1)]
    await laptop.cli("enroll", (await hub.run("invite", "contractor", "--room", first)).out)
    for room in (*others, first):
        await owner.grant(machine="contractor", room=room)
    with refused("too_large", f"at most {GUEST_ROOMS} rooms"):
        await owner.grant(machine="contractor", room=last)
    await owner.grant(machine="contractor", room=first, stop=True)
    assert len((await owner.grant(machine="contractor", room=last)).rooms) == GUEST_ROOMS
    await laptop.bus("b").join(last)
