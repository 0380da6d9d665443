"""Finding rooms, naming them by the start of an id, and deleting old ones."""

import asyncio
import os

import pytest

from tests.support.rooms import gather_in, is_
from tests.support.waiting import until


async def closed_room(bus, subject):
    room = (await bus.open(subject)).room
    await bus.vote(room, "close", force=True)
    return room


async def remaining(bus):
    return {room.room for room in (await bus.rooms(all=True)).rooms}


@pytest.mark.slow
async def test_gc_shows_what_it_would_take_and_deletes_only_when_told(hub):
    live, bus = await gather_in(hub, "a")
    ended = set(await asyncio.gather(*(closed_room(bus, f"old {number}") for number in range(20))))
    assert "--older-than" in (await hub.cli("gc", "--yes"))["error"]["message"]
    assert (await hub.cli("gc", "--older-than", "90d", "--yes"))["rooms"] == []
    shown = await hub.cli("gc", "--older-than", "0s", "--dry-run", "--yes")
    assert {room["room"] for room in shown["rooms"]} == ended
    unasked = await hub.run("gc", "--older-than", "0s")
    assert unasked.status == 1 and "--yes" in unasked.err and all(room in unasked.err for room in ended)
    assert await remaining(bus) == {live, *ended}
    assert "Deleted 20 rooms." in (await hub.run("gc", "--older-than", "0s", "--yes")).out
    assert await remaining(bus) == {live}


async def test_gc_asks_on_a_terminal(hub):
    bus = hub.bus()
    room = await closed_room(bus, "old")
    for answer, left in ((b"\n", {room}), (b"y\n", set())):
        ours, theirs = os.openpty()
        process = await hub.spawn("gc", "--older-than", "0", stdin=theirs)
        os.write(ours, answer)
        _, asked = await process.communicate()
        os.close(ours)
        os.close(theirs)
        assert room.encode() in asked and b"Really delete 1 room" in asked
        assert await remaining(bus) == left


async def test_a_look_from_an_agents_folder_is_no_sign_of_life(hubs):
    hub = await hubs(stale_after=1)
    bus = hub.bus()
    room = (await bus.open("plan")).room
    name = (await hub.cli("join", room))["name"]
    await until(lambda: is_(bus, room, name, "stale"))
    assert (await hub.cli("status", room))["members"][0]["presence"] == "stale"
    assert (await hub.cli("status", room, "--as", name))["members"][0]["presence"] == "live"


async def test_list_filters_by_state_and_text(hub):
    bus = hub.bus()
    closed = await closed_room(bus, "Token refresh")
    opened = (await bus.open("Token expiry")).room
    await bus.open("Avatars")

    async def listed(*options):
        return {room["room"] for room in (await hub.cli("list", *options))["rooms"]}

    assert await listed("--text", "token") == {closed, opened}
    assert await listed("--state", "Closed") == {closed}
    assert await listed("--state", "open", "--text", "TOKEN") == {opened}
    assert "No room matches." in (await hub.run("list", "--text", "absent")).out


@pytest.mark.slow
async def test_the_start_of_an_id_names_a_room_except_to_destroy(hub):
    room, bus = await gather_in(hub, "a", subject="token refresh")
    other = (await bus.open("token expiry")).room
    assert (await hub.cli("send", "token-r", "hello", "--as", "a"))["room"] == room
    ambiguous = str((await hub.cli("status", "token"))["error"])
    assert room in ambiguous and other in ambiguous
    for command in (
        ("delete", "token-r"),
        ("prune", "token-r"),
        ("evict", "token-r", "a"),
        ("close", "token-r", "--force"),
    ):
        assert "error" in await hub.cli(*command, "--yes")
    status = await bus.status(room)
    assert (status.state, len(status.members)) == ("open", 1)
