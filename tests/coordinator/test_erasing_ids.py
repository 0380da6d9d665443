"""A deleted room's id, which holds words of its subject, stays nowhere and is never given out again."""

import asyncio
import gc

import pytest
from msgspec.structs import replace

from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.storage.health import SiteHealth
from natsbus.hub.auth.roster import RosterStore
from natsbus.protocol.ops.machines import GrantRoom, Invite, Machines, Token
from tests.support.rooms import gather_in
from tests.support.storage import consumer_names, failed_checks, holders, stopped
from tests.support.waiting import until

SECRET = "zqhunter"


async def test_the_id_is_nowhere_in_the_home(hub):
    kept, _ = await gather_in(hub, "a", subject="kept")
    room, a, b = await gather_in(hub, "a", "b", subject=f"buy {SECRET}")
    (file := hub.cwd / "plan.txt").write_text("a plan")
    await a.send(room, "first", key="k", files=[str(file)])
    await a.send(room, "second")
    await b.ack(room, (await b.wait(room)).seen)
    await b.fetch(room, 1)
    await a.call(Invite("guest", rooms=[kept]))
    await a.call(GrantRoom(room=room, machine="guest"))
    await a.call(Token("job", rooms=[room]))
    await a.redact(room, 2)
    assert (await a.search("first")).results
    await until(lambda: any("/obs/" in str(file) for file in holders(hub.home, SECRET)))

    assert (await a.delete(room)).erased
    assert [path for path in hub.home.rglob("*") if SECRET in path.name] == []
    assert {file.name for file in holders(hub.home, SECRET)} <= {"index.db"}  # the server's list of subjects
    rooms = {row.name: row.rooms for row in (await a.call(Machines())).machines}
    assert (rooms["guest"], rooms["job"]) == ([kept], [])


async def test_a_grant_that_format_1_stored_by_id_still_holds_and_loses_the_id(hub):
    room, a = await gather_in(hub, "a", subject=SECRET)
    await a.call(Invite("guest", rooms=[room]))

    def by_id(roster):
        roster.machines["guest"] = replace(roster.machines["guest"], rooms=(room, "deleted-since"))

    await RosterStore(hub.hub, hub.store).update(by_id)
    await hub.restart_coordinator()

    async def has_its_room():
        return [row.rooms for row in (await a.call(Machines())).machines if row.name == "guest"] == [[room]]

    await until(has_its_room)
    assert (await a.delete(room)).erased
    await until(lambda: not holders(hub.home, SECRET))


async def test_the_servers_own_list_of_subjects_loses_the_id_when_it_stops(hub):
    room, a = await gather_in(hub, "a", subject=SECRET)
    async with stopped(hub):
        assert "index.db" in {file.name for file in holders(hub.home, SECRET)}
    assert (await a.delete(room)).erased
    async with stopped(hub):
        assert holders(hub.home, SECRET) == []


def test_a_log_line_names_a_room_by_its_key(capsys):
    health = SiteHealth()
    health.key_of = {SECRET: "its-key"}.__getitem__
    health.note_loss(SECRET, "entry 1")
    health.note_failure("saving", OSError(f"{SECRET} failed"), SECRET)
    lines = capsys.readouterr().out
    assert SECRET not in lines and "its-key failed" in lines


@pytest.mark.parametrize("restart", [False, True])
async def test_no_id_is_given_twice(hub, restart):
    a, b = hub.bus("a"), hub.bus("b")
    await b.announce(timeout=0)
    given = []
    for _ in range(3):
        rooms = [(await a.open("plan", kind)).room for kind in ("chat", "chat", "topic")]
        rooms.append((await a.ask("b", "why?", timeout=0)).room)
        for room in rooms:
            assert (await a.delete(room)).erased
        given += rooms
        if restart:
            await hub.restart_coordinator()
    assert len(set(given)) == 12


async def test_gc_of_many_rooms_leaves_nothing_in_the_store_or_in_memory(hub):
    async def ended(number):
        room, a = await gather_in(hub, "a", kind=("chat", "topic")[number % 2], subject=f"{SECRET} {number}")
        await a.send(room, "word")
        await a.vote(room, "close", guard=False)
        return room

    rooms = {await ended(number) for number in range(30)}
    owner = hub.bus()
    assert (await owner.search("word")).results
    assert (await hub.cli("gc", "--older-than", "0s", "--yes"))["deleted"] == len(rooms)
    assert (await owner.erasing()).pending == 0
    assert {file.name for file in holders(hub.home, SECRET)} <= {"index.db"}
    assert (await hub.store.counts(), await consumer_names(hub), await failed_checks(owner)) == ({}, [], {})

    async def forgotten():
        await asyncio.sleep(0.3)  # a collection is too slow to repeat at once
        gc.collect()
        return not [each for each in gc.get_objects() if type(each) is LiveRoom and each.id in rooms]

    await until(forgotten)
