"""Operations that name no room, on a machine that belongs to several sites."""

import pytest

from tests.support.rooms import gather_in
from tests.support.sites import enrolled


@pytest.mark.slow
async def test_needs_lists_every_site_of_the_machine_but_one_where_it_is_a_guest(hubs, machines):
    laptop, rooms = machines("laptop"), []
    for site in ("home", "work", "client"):
        hub = await hubs(site, site=site)
        room, agent = await gather_in(hub, "a")
        for number in (1, 2):
            await agent.signal(room, "waiting_user", text=f"{site} {number}? " + "x" * 1900)
        await enrolled(hub, laptop, rooms=[room] if site == "client" else [])
        rooms.append(room)
    bus = laptop.bus()
    bus.page = 2048  # which holds one need
    listed = await bus.needs()
    assert [need.body[:6] for need in listed.needs] == ["home 1", "home 2", "work 1", "work 2"]
    assert f"{rooms[1]}@work" in listed.needs[-1].next
    assert not listed.more and "could not be asked" not in listed.next
    assert (await bus.needs(skip=3)).needs == listed.needs[3:]
