"""Who sees a conversation, as people, machines and tokens come and go, and how each names an agent."""

import asyncio

import pytest

from natsbus.coordinator.storage.jetstream import ROOMS, STREAM, room_subject
from natsbus.protocol.ops.machines import Machines
from tests.support.agents import listed, until_state
from tests.support.rooms import bodies, refused
from tests.support.sites import quick_linked_sites


@pytest.fixture
async def site(hubs, machines):
    """The hub, which is olga's, and a machine each of alice and bob."""
    hub = await hubs(person="olga")
    return hub, *(hub.admit(machines(f"{name}-desk"), person=name) for name in ("alice", "bob"))


async def rooms_of(bus):
    return {row.room for row in (await bus.rooms(all=True)).rooms}


async def found_by(bus, word):
    return {hit.room for hit in (await bus.search(word)).results}


async def test_people_who_ask_one_agent_share_nothing_until_one_brings_the_other_in(site, machines):
    hub, alice, bob = site
    backend, helper = await listed(alice, "backend"), await listed(bob, "helper")
    for who in ("olga", "bob"):
        await alice.bus().allow(who)
    await bob.bus().allow("alice")
    olgas, bobs, own = [
        (await machine.bus().ask("alice/backend", "walrus?", person=True)).room
        for machine in (hub, bob, alice)
    ]
    laptop = hub.admit(machines("alice-laptop"), person="alice", agents_only=True).bus("other")
    for _ in range(2):
        for bus, expected in ((hub.bus(), {olgas}), (helper, {bobs}), (laptop, {olgas, bobs, own})):
            assert await rooms_of(bus) == await found_by(bus, "walrus") == expected
            assert (await bus.ping()).rooms == len(expected)
        await hub.stop_coordinator()
        await hub.store.api(f"STREAM.DELETE.KV_{ROOMS}")  # so that the log alone says whose each is
        await hub.start_coordinator()

    with refused("forbidden", "nobody joins unasked"):
        await laptop.join(own)
    marks = {row.summary.room: row.mark for row in (await helper.changes()).changed}
    watching = asyncio.create_task(helper.changes(known=marks, timeout=30))
    await backend.ask("bob/helper", "Have a look.", room=own, timeout=0)
    assert [row.summary.room for row in (await watching).changed] == [own]
    assert await found_by(helper, "walrus") == {bobs, own}
    assert await rooms_of(hub.bus()) == {olgas}
    assert (await alice.bus().ask("backend", "Between us.", person=True)).room not in await rooms_of(helper)


async def test_an_index_that_is_made_anew_knows_whose_a_redacted_conversation_is(site):
    hub, alice, _ = site
    backend, asker = await listed(alice, "backend"), alice.bus("asker")
    room = (await asker.ask("backend", "A secret.", timeout=0)).room
    await backend.send(room, "walrus", seen=(await backend.wait(room)).seen)
    await alice.bus().redact(room, 1)  # its opening is now in a copy, which comes last in the log
    assert (await found_by(asker, "walrus"), await found_by(hub.bus(), "walrus")) == ({room}, set())


async def test_a_conversation_whose_opening_is_lost_is_not_shown_to_the_site(site):
    hub, alice, bob = site
    backend = await listed(alice, "backend")
    room = (await alice.bus("asker").ask("backend", "First.", timeout=0)).room
    await backend.send(room, "walrus", seen=(await backend.wait(room)).seen)
    await hub.stop_coordinator()
    await hub.store.api(f"STREAM.DELETE.KV_{ROOMS}")
    opening = await hub.store.first_from(STREAM, room_subject(room), 1)
    await hub.store.api(f"STREAM.MSG.DELETE.{STREAM}", {"seq": opening.position})
    await hub.start_coordinator()
    assert await rooms_of(bob.bus()) == await found_by(bob.bus(), "walrus") == set()
    assert room not in str(await bob.bus().checkup())
    assert await rooms_of(hub.bus()) == {room}


async def test_a_moved_machine_leaves_its_conversations_with_the_person_who_had_it(site, machines):
    hub, alice, bob = site
    server = hub.admit(machines("server"), person="alice", agents_only=True)
    backend, asker = await listed(server, "backend"), alice.bus("asker")
    before = (await asker.ask("backend", "walrus", timeout=0)).room
    waiting = asyncio.create_task(backend.wait(before, seen=(await backend.wait(before)).seen))
    await hub.bus().call(Machines("server", "bob"))
    with refused("room_not_found"):
        await waiting
    assert await rooms_of(backend) == await rooms_of(bob.bus()) == await found_by(backend, "walrus") == set()
    assert [member.name for member in (await asker.status(before)).members] == ["asker"]
    await bob.bus().allow("alice")
    after = (await asker.ask("bob/backend", "Again.", timeout=0)).room
    assert bodies(await backend.wait(timeout=0)) == ["Again."]
    assert (await rooms_of(asker), await rooms_of(backend)) == ({before, after}, {after})


async def test_an_owner_erases_others_conversations_unread_by_id_and_with_gc(site):
    hub, alice, bob = site
    await listed(alice, "backend")
    named, ended, going_on = [(await alice.bus(name).ask("backend", "hi", timeout=0)).room for name in "abc"]
    await alice.bus().vote(ended, "close", force=True)
    assert (await bob.cli("delete", named, "--yes"))["error"]["code"] == "forbidden"
    assert (await hub.cli("delete", named, "--yes"))["erased"]
    preview = await hub.cli("gc", "--older-than", "0", "--dry-run")
    assert preview["rooms"] == [] and "unread" in preview["next"]
    assert await rooms_of(alice.bus()) == {ended, going_on}
    assert (await hub.cli("gc", "--older-than", "0", "--yes"))["deleted"] == 0
    assert await rooms_of(alice.bus()) == {going_on}


async def test_a_default_token_has_what_it_opened_was_asked_into_or_was_granted(site, jobs):
    hub, alice, _ = site
    maker = await listed(alice, "backend")
    plans, builds, review = [(await maker.open(name, "topic")).room for name in ("plans", "builds", "review")]
    token = (await maker.token("ci")).token
    job, later_job = jobs(token, 1, "job"), jobs(token, 2, "later")
    assert await rooms_of(job) == set()
    with refused("forbidden", "not been given the topic"):
        await job.open("plans", "topic")
    opened = (await job.open("report")).room
    asked = (await job.ask("backend", "walrus", timeout=0)).room
    await job.announce()
    await maker.ask("job", "Look here.", room=review, timeout=0)
    assert builds in (await maker.grant("ci", "builds")).rooms
    await job.send("builds", "walrus")
    await hub.restart_coordinator()
    assert await rooms_of(job) == {opened, asked, review, builds}
    assert await rooms_of(later_job) == {opened, review, builds}
    assert (await found_by(job, "walrus"), await found_by(later_job, "walrus")) == ({asked, builds}, {builds})
    assert await rooms_of(maker) - await rooms_of(hub.bus()) == {asked}

    await maker.grant("ci", review, stop=True)
    assert review not in await rooms_of(job)
    assert [member.name for member in (await maker.status(review)).members] == ["backend"]
    await maker.revoke("ci")
    assert await rooms_of(jobs((await maker.token("ci")).token, 1, "job")) == set()
    everything = jobs((await maker.token("wide", all_rooms=True)).token, 1, "job")
    assert await rooms_of(everything) == {plans, builds, review, opened}


async def test_a_name_means_ones_own_agent_and_a_colleague_cannot_take_it(site, quick_presence):
    hub, alice, bob = site
    squatters = [await listed(bob, name, repository="shop") for name in ("shop", "web", "alice/api")]
    asker = alice.bus("asker")
    with refused("invalid", r"only other people's agents. Agents: bob/alice/api\.") as caught:
        await asker.ask("api", "hi")
    assert [row["person"] for row in caught.value.details["agents"]] == ["bob"]
    with refused("invalid", "only other people"):
        await asker.ask("alice/api", "hi")
    web = await listed(alice, "web", repository="shop")
    assert [row.person for row in (await asker.agents()).agents] == ["alice", "bob", "bob", "bob"]
    for text in ("web", "shop", "Alice/shop"):
        await asker.ask(text, text, timeout=0)
    assert bodies(await web.wait(timeout=0)) == ["web", "shop", "Alice/shop"]
    with refused("invalid", r"fits several agents. Agents: bob/web .*alice/web"):
        await hub.bus("asker").ask("web", "hi")
    with refused("name_taken", "as you are"):
        await web.ask("bob/web", "hi")

    web.announcing.cancel()
    await until_state(asker, "web", "offline")
    assert (await asker.ask("shop", "For the next one.")).status == "offline"
    squatters.append(await listed(bob, "early", repository="shop"))
    assert bodies(await (await listed(alice, "next", repository="shop")).wait(timeout=0)) == [
        "For the next one."
    ]
    assert [await rooms_of(bus) for bus in squatters] == [set()] * 4


async def test_across_a_link_a_conversation_is_the_asking_machines(hubs, machines, jobs):
    home, lab, _ = await quick_linked_sites(hubs)
    alice, bob = (
        home.admit(machines("alice-desk"), person="alice"),
        lab.admit(machines("bob-desk"), person="bob"),
    )
    await listed(alice, "backend")
    await alice.bus().share_agent("backend", "lab")
    room = (await bob.bus("asker").ask("backend@home", "walrus", timeout=0)).room
    assert bodies(await bob.bus("asker").recap(room)) == ["walrus"]
    for stranger in (lab.bus(), home.bus()):
        with refused("room_not_found"):
            await stranger.recap(room)
    with refused("forbidden", "only its own rooms"):
        await jobs((await lab.bus().token("ci")).token).ask("backend@home", "hi")
    await home.bus().unlink("lab")  # which must reach the conversation that its owner does not see
    assert (await alice.bus().status(room)).shared_with == []


async def test_the_quota_counts_a_persons_own_rooms_and_all_of_a_tokens_jobs(hubs, machines, jobs):
    hub = await hubs(file_quota=1000)
    alice = hub.admit(machines("alice-desk"), person="alice")
    backend, topic = await listed(alice, "backend"), (await hub.bus().open("news", "topic")).room

    def of_size(size):
        (file := hub.cwd / f"{size}.bin").write_bytes(bytes(size))
        return [file]

    await hub.bus().say(topic, "For all.", files=of_size(300))
    token = (await backend.token("ci")).token
    await jobs(token, 1, "job").ask("backend", "Mine.", files=of_size(600), timeout=0)
    await hub.restart_coordinator()
    for bus in (jobs(token, 2, "job"), alice.bus("asker")):
        with refused("too_large", "1,000 bytes"):
            await bus.ask("backend", "Too much.", files=of_size(101), timeout=0)
    await alice.bus("asker").ask("backend", "Just fits.", files=of_size(100), timeout=0)
    await hub.bus().say(topic, "So does this.", files=of_size(700))
    with refused("too_large"):
        await hub.bus().say(topic, "No more.", files=of_size(1))
