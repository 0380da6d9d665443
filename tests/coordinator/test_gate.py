"""What the gate promises of every operation: one record, one name's owner, one retry check, one cursor."""

import asyncio
import os
import time

import pytest

from natsbus.client.traits import Traits
from natsbus.protocol.ops.packets import Packet
from tests.support.rooms import bodies, gather_in, member, refused
from tests.support.waiting import until


def retry_key():
    """As an `unconfirmed` gives it."""
    return f"retry-{int(time.time()):010}-{os.urandom(8).hex()}"


def packet(summary="done"):
    return Packet(recipient="b", task_id="t", summary=summary)


async def test_a_refused_call_that_would_have_joined_leaves_the_caller_outside(hub):
    room, a, b = await gather_in(hub, "a", "b")
    with refused("invalid", "cap"):
        await a.named("c").send_packet(room, packet())
    with refused("invalid", "no packet"):
        await a.named("d").ack_packet(room, "cross-talk-none")
    with refused("invalid", "not a team"):
        await a.named("e").next_task(room, "builder")
    await a.vote(room, "close", seen=0)
    assert (await b.vote(room, "close", seen=(await b.wait(room)).seen)).state == "closed"


async def test_no_write_goes_under_another_machines_name(hub, machines):
    room, _ = await gather_in(hub, "builder", kind="pair")
    laptop = hub.admit(machines("laptop")).bus("builder")
    with refused("name_taken"):
        await laptop.backlog(room, "add", content="not from the builder")
    assert (await laptop.backlog(room)).tasks == []


async def test_no_page_of_a_deleted_room_is_served(hub):
    room, a = await gather_in(hub, "a", kind="topic")
    for _ in range(6):
        await a.send(room, "private " * 100)
    reader = hub.bus("a", page=2048)
    first = await reader.recap(room)
    assert first.more
    await a.delete(room)
    with refused("room_not_found"):
        await reader.recap(room, first.after)


@pytest.mark.parametrize("verb", ["send", "say", "task", "send_packet"])
async def test_a_retry_key_gives_a_duplicate_for_the_same_text_and_a_conflict_for_another(hub, verb):
    room, a = await gather_in(hub, "a", kind="pair")
    post, key = getattr(a, verb), retry_key()
    content = packet if verb == "send_packet" else str
    assert not (await post(room, content("first"), key=key)).duplicate
    assert (await post(room, content("first"), key=key)).duplicate
    with refused("conflict", "another body"):
        await post(room, content("second"), key=key)
    assert (await a.status(room)).head == 1


@pytest.mark.parametrize("call", [("signal", "fold"), ("send", "hi"), ("ack", 0), ("mark", 0)], ids=str)
async def test_a_call_that_shares_a_record_with_its_members_leave_is_answered(hub, call):
    room, a, other = await gather_in(hub, "a", "other", kind="topic")
    verb, argument = call
    _, answer, _ = await asyncio.gather(
        other.send(room, "whose sync the next two wait for"), getattr(a, verb)(room, argument), a.leave(room)
    )
    assert answer.room == room


async def test_an_ack_counts_only_what_was_handed_over(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    for body in ("one", "two", "three"):
        await a.send(room, body)
    await b.wait(room, limit=1)
    assert (await b.ack(room, 999)).seen == 1
    assert bodies(await b.wait(room)) == ["two", "three"]


async def test_an_agents_rooms_follow_a_reclaim_a_leave_a_deletion_and_a_restart(hub, machines):
    laptop = hub.admit(machines("laptop")).bus("a")
    (moved, a), (left, _), (deleted, _), (kept, _) = [await gather_in(hub, "a") for _ in range(4)]
    await laptop.join(moved, reclaim_token=(await a.join(moved)).reclaim_token)
    await a.leave(left)
    await a.delete(deleted)
    for _ in range(2):
        assert [row.room for row in (await a.inbox(all=True)).rooms] == [kept]
        assert [row.room for row in (await laptop.inbox(all=True)).rooms] == [moved]
        await hub.restart_coordinator()


async def test_the_start_of_an_id_names_one_room_but_not_for_what_destroys(hub):
    bus = hub.bus(room_prefixes=True)
    first, _ = [(await bus.open(subject)).room for subject in ("release notes", "release plan")]
    assert (await bus.status("release-n")).room == first
    with refused("room_not_found", "2 rooms start with"):
        await bus.status("rel")
    with refused("room_not_found"):
        await bus.delete("release-n")
    with refused("room_not_found"):
        await hub.bus().status("release-n")


async def test_a_persons_look_from_an_agents_folder_is_no_sign_of_the_agents_life(hubs):
    hub = await hubs(stale_after=0.2)
    agent, other = hub.bus("", traits=Traits(onlooker=True)), hub.bus()
    room = (await agent.open("plan")).room
    await agent.join(room)

    async def stale_though_looked_at():
        return (await member(agent, room, agent.name)).presence == "stale"

    await until(stale_though_looked_at)
    assert (await member(other, room, agent.name)).presence == "stale"
