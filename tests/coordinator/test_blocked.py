"""An agent whose window is at a dialog."""

import asyncio

from tests.support.agents import listed, until_state
from tests.support.rooms import bodies


async def test_an_ask_says_that_a_window_is_blocked_and_its_person_is_needed_until_it_goes_on(hub, machines):
    laptop = hub.admit(machines("laptop"))
    backend, asker, person = laptop.bus("backend"), hub.bus("frontend"), hub.bus()

    async def report(state):
        await listed(laptop, "backend", state=state)
        await until_state(person, "backend", state)

    await report("blocked")
    assert not (await person.needs()).needs  # nobody waits for it
    await report("busy")
    asking = asyncio.create_task(asker.ask("backend", "Which key?", timeout=60))
    heard = await backend.wait()
    await backend.ack(heard.room, heard.seen)
    known = {row.summary.room: row.mark for row in (await person.changes()).changed}
    watching = asyncio.create_task(person.changes(known=known, timeout=60))
    await report("blocked")
    asked = await asking
    assert (asked.status, asked.entries) == ("blocked", []) and "at a dialog" in asked.next
    assert (await watching).changed
    (need,) = (await person.needs()).needs
    assert (need.kind, need.title, need.next) == ("blocked", "backend is at a dialog on laptop", "")
    shown = (await hub.run("needs")).out
    assert "A question waits for it" in shown and "Next: \n" not in shown and "Run the command" not in shown
    assert (await hub.bus("late").ask("backend", "And me?", timeout=60)).status == "blocked"

    await report("busy")
    assert not (await person.needs()).needs
    await backend.send(heard.room, "The blue one.", seen=heard.seen)
    assert bodies(await asker.wait(asked.room, seen=asked.seen)) == ["The blue one."]


async def test_a_task_that_waits_for_a_blocked_window_is_a_need_of_that_agents_person(hub, machines):
    desk = hub.admit(machines("alice-laptop"), person="alice")
    builder, owner = desk.bus("builder-1"), hub.bus()
    room = (await owner.open("work", kind="pair")).room
    role = next(kind for kind in (await owner.kinds()).kinds if kind.name == "pair").roles[0]
    await builder.next_task(room, role, timeout=0)
    await owner.task(room, "Build it.")
    for _ in ("offered", "held"):
        await listed(desk, "builder-1", state="blocked")
        (need,) = [need for need in (await desk.bus().needs()).needs if need.kind == "blocked"]
        assert need.person == "alice" and need.body.startswith("Task ")
        assert "blocked" not in [need.kind for need in (await owner.needs()).needs]
        await builder.next_task(room, role, timeout=0)
    assert [task.holder_state for task in (await owner.board(room)).active] == ["blocked"]
