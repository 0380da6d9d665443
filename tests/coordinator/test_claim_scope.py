"""What a claim stands against, and whom it stays with."""

from natsbus.protocol.ops.claims import Repository
from tests.support.rooms import refused

SHOP = Repository("shop", first_commit="1")


async def test_a_path_has_one_holder_in_all_of_a_repositorys_rooms(hub):
    a, b = hub.bus("a"), hub.bus("b")
    one, two = [(await a.open(name, "topic")).room for name in ("one", "two")]
    for bus, room in ((a, one), (a, two), (b, two)):
        await bus.join(room)
    await a.claim(one, ["Src/**"], repository=SHOP)
    with refused("conflict", f", in {one}"):
        await b.claim(two, ["src/cart.py"], repository=SHOP)
    await b.claim(two, ["src/cart.py"], repository=Repository("site", first_commit="2"))
    await a.claim(two, ["src/own.py"], repository=SHOP)
    assert (await a.release(one, ["sRC/**"], repository=SHOP)).claims == []
    await b.claim(two, ["src/cart.py"], repository=SHOP)


async def test_claims_follow_their_task_through_an_agent_that_holds_another(hub):
    person = hub.bus()
    room = (await person.open("work", "pair")).room
    tasks = {}
    for name in ("one", "two"):
        await person.task(room, f"for {name}", role="builder", now=True)
        tasks[name] = (await hub.bus(name).next_task(room, "builder", timeout=0)).task.id
        await hub.bus(name).claim(room, [f"{name}.py"])
    await hub.bus("spare").next_task(room, "builder", timeout=0)

    async def holders():
        return {lease.glob: lease.holder for lease in (await person.claims(room)).claims}

    await person.reassign(room, tasks["one"], agent="two")
    await person.reassign(room, tasks["one"], agent="spare")
    assert await holders() == {"one.py": "spare", "two.py": "two"}
    await person.reassign(room, tasks["one"], agent="two")
    await person.dismiss(room, tasks["two"])
    assert await holders() == {"one.py": "two"}
