"""Several people on one site: whose each machine, post and need is, and how a person leaves."""

import asyncio
from contextlib import suppress

import pytest
from msgspec.structs import force_setattr, replace

from natsbus import BusError
from natsbus.client.enrol import enrol
from natsbus.hub.auth.inviting import Issuer
from natsbus.hub.auth.roster import RosterStore
from natsbus.protocol.people import os_user
from tests.support.rooms import bodies, gather_in, refused
from tests.support.sites import Cluster, enrolled, whole_hub
from tests.support.waiting import until


async def rows(bus):
    return {row.name: row for row in (await bus.machines()).machines}


async def rights(machine):
    health = await machine.bus().ping()
    return health.person, health.as_person, health.owner


def posters(entries):
    return [(entry.sender, entry.person, entry.by) for entry in entries if entry.by]


async def kinds(bus, **options):
    return sorted((need.kind, need.person) for need in (await bus.needs(**options)).needs)


async def test_who_may_invite_move_and_revoke_whom(hubs, machines, jobs, capsys):
    hub = await hubs(person="Olga")
    olga, laptop = hub.bus(), machines("laptop")
    assert "--person WHO" in (await olga.invite("spare")).next
    await enrol(laptop.settings, (await hub.cli("invite", "laptop", "--person", " Alice"))["invite"])
    alice = laptop.bus()
    server = await enrolled(laptop, machines("server"))
    second = await enrolled(laptop, machines("second"), person="alice")
    assert [await rights(each) for each in (hub, laptop, server, second)] == [
        ("olga", True, True),
        ("alice", True, False),
        ("alice", False, False),
        ("alice", True, False),
    ]
    room, _ = await gather_in(hub, "a")
    job = jobs((await alice.token("ci")).token)
    guest = await enrolled(hub, machines("carl"), rooms=[room])
    listed = await rows(alice)
    assert [(listed[name].person, listed[name].invited_by) for name in ("server", "ci", "carl")] == [
        ("alice", "laptop"),
        ("alice", "laptop"),
        ("carl", "hub"),
    ]

    for attempt in (
        lambda: alice.invite("x", person="bob"),
        lambda: alice.invite("x", person="olga"),
        lambda: alice.invite("x", owner=True),
        lambda: alice.invite("x", rooms=[room]),
        lambda: alice.invite("spare"),  # which would replace the owner's invite
        lambda: alice.revoke("spare"),
        lambda: alice.revoke("hub"),
        lambda: alice.revoke(person="carl"),
        lambda: alice.grant("carl", room, stop=True),
        lambda: alice.machines("spare", "alice"),
        lambda: alice.link_invite("lab"),
        lambda: alice.delete(room),
        lambda: server.bus().say(room, "as alice"),
        *(lambda bus=bus: bus.invite("x") for bus in (server.bus(), job, guest.bus())),
        *(lambda bus=bus: bus.token("x") for bus in (server.bus(), job, guest.bus())),
    ):
        with refused("forbidden"):
            await attempt()
    for name in ("user", "Me", "a b", "a/b", "@x", "\u212aim", "x" * 41):
        with refused("invalid", "name a person"):
            await olga.invite("x", person=name)
    with refused("conflict", "person called alice"):
        await olga.invite("alice", rooms=[room])
    assert (await rows(olga)).keys() == listed.keys()

    await alice.revoke("second")
    with refused("conflict", "was alice's"):
        await olga.invite("second", person="bob")
    assert (await alice.invite("second")).person == "alice"

    # A colleague who needed an owner's machine before there were people.
    desk = await enrolled(hub, machines("desk"), owner=True)
    await desk.bus().token("nightly")
    await desk.bus("api").announce()
    talk = (await olga.ask("api", "Which port?", timeout=0)).room
    await desk.bus().invite("way-back", owner=True)
    moved = await hub.cli("machines", "desk", "--person", "bob")
    assert "nightly" in moved["next"] and "way-back" in moved["next"]
    assert await rights(desk) == ("bob", True, False) and (await rows(olga))["nightly"].person == "bob"
    assert bodies(await desk.bus("api").wait(talk)) == ["Which port?"]
    with refused("forbidden", "owner's credential"):
        await desk.bus().delete(room)
    await olga.machines("desk", "bob", agents_only=True)
    assert await rights(desk) == ("bob", False, False)
    await desk.bus("api").signal(talk, "waiting_user", text="May I say?")
    await olga.machines("desk", "dora")
    with refused("room_not_found"):
        await desk.bus().recap(talk)
    assert await kinds(desk.bus()) == await kinds(olga) == []  # its agent has left, with its question
    for name, options in (("hub", {}), ("nowhere", {}), ("desk", {"owner": True})):
        with refused("invalid"):
            await olga.machines(name, "bob", **options)
    await olga.delete(room)

    log = capsys.readouterr().out.splitlines()
    for event, by in (("invited", "alice"), ("revoked", "alice"), ("moved", "olga"), ("erased", "olga")):
        assert any(f"event='{event}'" in line and f"by='{by}'" in line for line in log), event


async def test_posts_questions_and_tasks_are_each_persons_own(hubs, machines):
    hub = await hubs(person="olga")
    laptop = hub.admit(machines("laptop"), person="alice")
    olga, alice, hers = hub.bus(), laptop.bus(), laptop.bus("hers")
    room, mine = await gather_in(hub, "mine", kind="topic")
    await hers.join(room)
    guest = (await enrolled(hub, machines("carl"), rooms=[room])).bus("visitor")
    await guest.join(room)
    await olga.say(room, "ship olga", key="k")
    assert not (await alice.say(room, "ship alice", key="k")).duplicate

    by_olga, by_alice = ("olga (colleague)", False, "olga"), ("alice (colleague)", False, "alice")
    assert posters((await mine.wait(room)).entries) == [("user", True, "olga"), by_alice]
    assert posters((await hers.recap(room)).entries) == [by_olga, ("user", True, "alice")]
    assert posters((await guest.wait(room)).entries) == [by_olga, by_alice]
    assert sorted(posters((await hers.search("ship")).results)) == [by_olga, ("user", True, "alice")]
    exported = (await laptop.run("recap", room, "--format", "markdown")).out
    assert "olga (colleague) on hub" in exported and exported.count("The user") == 1
    await mine.send(room, "noted", to="alice (colleague)")
    with refused("invalid", "reserved"):
        await hers.named("olga (Colleague)").join(room)

    for bus in (mine, hers, guest):
        await bus.signal(room, "waiting_user", text="May I?")
    assert await kinds(olga) == [("question", "olga")] * 2, "a guest's goes to whoever invited it"
    (question,) = (await alice.needs()).needs
    assert [row.needs for row in (await alice.changes(room)).changed] == [[question]]
    assert (await hub.run("needs", "--all")).out.count("for alice") == 1
    with refused("forbidden", "question for alice"):
        await olga.say(room, "yes", reply_to=question.seq)
    assert "still open" not in (await alice.say(room, "no", reply_to=question.seq)).next
    assert await kinds(alice) == []

    for attempt in (lambda: alice.redact(room, 1), lambda: alice.evict(room, "mine")):
        with refused("forbidden", "is olga's"):
            await attempt()
    assert (await alice.redact(room, question.seq)).erased and (await alice.redact(room, 2)).erased
    await alice.signal(room, "pause", person=True)
    await alice.evict(room, "hers")
    with refused("forbidden", "no agent in it"):
        await alice.vote(room, "close", force=True)

    team = (await olga.open("work", "pair")).room
    await olga.say(team, "a remark")
    given = await alice.task(team, "add a route")
    assignment = await mine.next_task(team, "builder")
    assert (assignment.task.sender, assignment.task.by, assignment.task.whose) == ("user", "alice", "alice")
    assert posters((await mine.recap(team)).entries) == [("user", True, "olga"), ("user", True, "alice")]
    queued = await olga.task(team, "then this")
    with refused("forbidden", "is olga's"):
        await alice.dismiss(team, queued.task.id)
    handed = await mine.handoff(team, "builder", "done", "user", given.task.id)
    assert posters((await mine.recap(team)).entries)[1] == by_alice, "it holds her task no longer"
    assert await kinds(alice) == [("handed", "alice")]
    with refused("forbidden", "handed to alice"):
        await olga.task(team, "more", reply_to=handed.task.id)
    await alice.task(team, "more", reply_to=handed.task.id)


async def settle_in(hub, machines):
    """Alice, with two machines, a token, an unused invite, and an agent that holds one of everything."""
    laptop = await enrolled(hub, machines("laptop"), person="alice")
    second = await enrolled(laptop, machines("second"), person="alice")
    await laptop.bus().token("ci")
    unused = await second.bus().invite("third", person="alice")
    team, hers = (await hub.bus().open("work", "pair")).room, second.bus("hers")
    await laptop.bus().task(team, "add a route")
    await hers.announce()
    await hers.next_task(team, "builder")
    await hers.claim(team, ["src/**"])
    await hers.signal(team, "waiting_user", text="Which route?")
    return laptop, second, unused, team


async def has_left(hub, team):
    olga = hub.bus()
    status = await olga.status(team)
    assert {row.state for row in (await rows(olga)).values() if row.person == "alice"} == {"revoked"}
    with refused("conflict", "alice was revoked"):
        await olga.invite("new", person="alice")
    hers = [agent for agent in (await olga.agents()).agents if agent.person != "olga"]
    return not (status.members or status.questions or hers)


async def test_a_leaver_cannot_come_back_even_in_a_race(hubs, machines, monkeypatch):
    hub = await hubs(person="olga")
    laptop, second, unused, team = await settle_in(hub, machines)
    admitted, revoked, change = asyncio.Event(), asyncio.Event(), Issuer.change
    outcome = asyncio.get_running_loop().create_future()

    async def overtaken(issuer, function):
        """Her invite has passed the gate, and reaches the roster only after the revocation."""
        if admitted.is_set():
            return await change(issuer, function)
        admitted.set()
        await revoked.wait()
        with refused("forbidden", "revoked") as refusal:
            await change(issuer, function)
        outcome.set_result(True)
        raise refusal.value

    monkeypatch.setattr(Issuer, "change", overtaken)
    racing = asyncio.create_task(second.bus(patience=1).invite("way-back", person="alice"))
    await admitted.wait()
    result = await hub.cli("revoke", "--person", "Alice", "--yes")
    revoked.set()
    assert await outcome
    with suppress(BusError):
        await racing
    assert (result["machines"], sorted(result["withdrawn"])) == (["laptop", "second", "ci"], ["ci", "third"])
    assert await has_left(hub, team) and not (await hub.bus().claims(team)).claims
    with refused("forbidden", "withdrawn"):
        await enrol(machines("third").settings, unused.invite)
    for name in ("olga", "nobody"):
        with refused("invalid"):
            await hub.bus().revoke(person=name)

    await hub.restart_coordinator()
    assert await has_left(hub, team) and "way-back" not in await rows(hub.bus())
    with pytest.raises(BusError):
        await laptop.bus(patience=1).ping()
    builder = hub.bus("mine")
    await builder.next_task(team, "builder")
    await builder.handoff(team, "builder", "done", "user")
    assert await kinds(hub.bus()) == [("handed", "olga")], "her work is not lost"


@pytest.mark.slow
async def test_a_revocation_a_hold_and_an_allowance_outlast_a_restore_and_a_failover(machines):
    hub = await whole_hub(machines, "home", person="olga")
    laptop, _, _, team = await settle_in(hub, machines)
    await hub.bus("kept").announce()
    bob, _ = [(await enrolled(hub, machines(name), person=name)).bus(name) for name in ("bob", "carl")]
    await hub.bus().allow("carl")
    assert (await bob.ask("olga/kept", "From bob")).status == "held"
    await hub.cli("backup", "before")
    await hub.bus().revoke(person="alice")
    assert "error" not in await hub.cli("restore", "before", "--yes")
    await until(lambda: has_left(hub, team))

    cluster = await Cluster.start(machines, hub)
    await cluster.whole()
    active = await cluster.active()
    await active.cli("down")
    survivor = next(node for node in cluster.nodes if node is not active)
    await until(lambda: answers(survivor), 90)
    assert await has_left(survivor, team) and await rights(survivor) == ("olga", True, True)
    with pytest.raises(BusError):
        await laptop.bus(patience=1).ping()
    olga = survivor.bus()
    assert [need.body for need in (await olga.needs()).needs if need.kind == "held"] == ["From bob"]
    assert [row.who for row in (await olga.allow()).allowances] == ["carl"]
    assert (await olga.allow("bob", once=True)).released == 1


async def answers(machine):
    with suppress(BusError):
        return await machine.bus().ping()


async def test_an_earlier_roster_gets_people_and_an_unknown_machine_gets_nothing(hubs, machines):
    hub = await hubs(person="olga")
    olga = hub.bus()
    room, _ = await gather_in(hub, "a")
    laptop, boss = hub.admit(machines("laptop")), hub.admit(machines("boss"), owner=True)
    await laptop.bus("b").join(room)
    for name in ("carl", "olga"):
        await olga.invite(name, rooms=[room], person="guest")
    await olga.token("ci")
    await olga.token("scoped", rooms=[room])
    store = RosterStore(hub.hub, hub.store)

    def as_earlier(roster):
        earlier = {
            name: replace(grant, person="", all_rooms=False) for name, grant in roster.machines.items()
        }
        roster.machines.update(earlier)
        del roster.machines["laptop"], roster.machines["boss"]
        roster.former.clear()
        force_setattr(roster, "first_person", "")

    await hub.stop_coordinator()
    await store.update(as_earlier)
    await hub.start_coordinator()
    grants = (await store.read()).machines
    assert [grants[name].person for name in ("carl", "ci", "scoped")] == ["carl", "olga", "olga"]
    assert grants["olga"].person.startswith("guest-"), "a guest never becomes the first person by its name"
    assert grants["ci"].all_rooms and (await rows(olga))["scoped"].rooms == [room]
    assert await rights(laptop) == ("olga", False, False), "a room names it, so it was the one person's"
    assert await rights(boss) == ("?boss", False, False)
    with refused("forbidden"):
        await boss.bus().invite("x")


@pytest.mark.parametrize(
    ("login", "name"), [("Ann.Lee", "ann-lee"), ("CORP\\ann", "corp-ann"), ("user", "owner"), ("李", "owner")]
)
async def test_the_first_person_is_named_after_the_os_user(monkeypatch, login, name):
    monkeypatch.setenv("LOGNAME", login)
    assert os_user() == name


async def test_who_forgets_the_option_person_is_told_the_command_that_was_meant(hubs, machines):
    hub = await hubs(person="olga")
    owner, laptop = hub.bus(), hub.admit(machines("laptop"))
    with refused("forbidden", "runs only agents") as caught:
        await laptop.bus().allow("olga")
    assert "`natsbus machines laptop --person WHO`" in caught.value.next
    await hub.cli("machines", "laptop", "--person", "alice")
    await laptop.bus().allow("olga")
    with refused("invalid", "alice is a person") as caught:
        await owner.revoke("Alice")
    assert "`natsbus revoke --person alice`" in caught.value.next
