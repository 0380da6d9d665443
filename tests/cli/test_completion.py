"""What the shell is offered after Tab."""

import pytest

from tests.support.rooms import gather_in
from tests.support.waiting import until


async def offered(machine, line):
    words = f"natsbus {line}"
    asking = {"_NATSBUS_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    ran = await machine.run(env=asking)
    assert (ran.status, ran.err) == (0, "")
    return ran.out.split()


async def offers(machine, line):
    """Press Tab until something is offered, since on a busy machine one press gives up."""
    return await until(lambda: offered(machine, line))


@pytest.mark.slow
async def test_rooms_and_agents_are_offered_but_no_name_that_a_shell_would_run(hub):
    room, *_ = await gather_in(hub, "backend", "b$(date)", "frontend", subject="plan", kind="topic")
    await hub.bus().open("other")
    assert await offers(hub, "recap pl") == ["plan"]
    assert await offers(hub, f"status {room[:4]}") == [room]
    assert await offers(hub, f"send {room} --to b") == ["backend"]
    assert sorted(await offers(hub, f"wait {room} --as ")) == ["backend", "frontend"]


@pytest.mark.slow
async def test_machines_are_offered_and_no_hub_is_started_for_it(machine):
    assert await offered(machine, "revoke ") == []
    assert not machine.pid("supervisor")
    await machine.cli("invite", "laptop", "--url", machine.settings.listen)
    assert await offers(machine, "revoke l") == ["laptop"]
