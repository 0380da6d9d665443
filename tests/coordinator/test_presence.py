"""An agent that is known to be gone is offline in every view, and the rules act on that."""

import asyncio

import pytest

from tests.support.agents import listed, state_of, until_state
from tests.support.rooms import bodies, gather_in, is_, member, refused
from tests.support.sites import enrolled, quick_linked_sites
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_presence")


async def team_with_task(hub, kind="pair"):
    user = hub.bus("")
    room = (await user.open("work", kind)).room
    await user.task(room, "Build it.")
    return user, room


async def views(user, room, name):
    """What each view says of the member that holds a team's only task."""
    status = await user.status(room)
    (task,) = (await user.board(room)).active
    (recipient,) = (await user.say(room, "Are you there?", to=name)).recipients
    return {
        "presence": {
            next(row.presence for row in status.members if row.name == name),
            next(row.presence for row in (await user.who()).members if row.name == name),
            task.holder_state,
            recipient.presence,
        },
        "counted_offline": 'natsbus_agents{presence="offline"} 1.0' in (await user.metrics()).text,
        "role_present": next(role.present for role in status.team.roles if name in role.members),
        "ready": status.team.ready,
        "stuck": task.stuck,
        "needs": [need.kind for need in (await user.needs()).needs],
    }


async def assert_there(user, room, name):
    assert await views(user, room, name) == {
        "presence": {"live"},
        "counted_offline": False,
        "role_present": True,
        "ready": True,
        "stuck": "",
        "needs": [],
    }


async def assert_goes_offline(user, room, name):
    await until(lambda: is_(user, room, name, "offline"))
    assert await views(user, room, name) == {
        "presence": {"offline"},
        "counted_offline": True,
        "role_present": False,
        "ready": False,
        "stuck": f"{name} is offline",
        "needs": ["stuck"],
    }


async def test_a_holder_whose_mcp_server_ends_is_offline_until_it_starts_again(hub):
    user, room = await team_with_task(hub)
    host = await hub.mcp("--as", "b")
    await until_state(user, "b", "unreachable")
    await hub.bus("b").next_task(room, "builder")
    await assert_there(user, room, "b")
    await host.kill()
    await assert_goes_offline(user, room, "b")
    assert await state_of(user, "b") == "offline"
    await listed(hub, "b")
    await assert_there(user, room, "b")


async def test_an_offline_holder_stays_so_when_it_is_unlisted(hub):
    user, room = await team_with_task(hub)
    b = await listed(hub, "b")
    await b.next_task(room, "builder")
    b.announcing.cancel()
    await until_state(user, "b", "offline")
    await user.unlist("b")
    await hub.restart_coordinator()
    await assert_goes_offline(user, room, "b")
    await b.status(room)
    await assert_there(user, room, "b")


async def test_a_holder_whose_machine_is_revoked_is_offline_at_once_and_after_a_restart(hub, machines):
    user, room = await team_with_task(hub)
    laptop = await enrolled(hub, machines("laptop"))
    await laptop.bus("b").next_task(room, "builder")
    await assert_there(user, room, "b")
    await user.revoke("laptop")
    assert await is_(user, room, "b", "offline")
    await hub.restart_coordinator()
    assert await is_(user, room, "b", "offline")
    await assert_goes_offline(user, room, "b")
    assert (await user.prune(room)).members == ["b"], "it will never come for its mail"


async def test_a_holder_is_offline_while_its_link_is_down(hubs):
    home, lab, proxy = await quick_linked_sites(hubs)
    user, room = await team_with_task(home)
    await user.share(room, "lab")
    await lab.bus("b").next_task(f"{room}@home", "builder")
    await assert_there(user, room, "b@lab")
    proxy.cut()
    await assert_goes_offline(user, room, "b@lab")
    proxy.heal()
    await until(lambda: is_(user, room, "b@lab", "live"))
    await assert_there(user, room, "b@lab")


async def test_a_runner_that_is_terminated_is_offline_also_after_a_restart(hub):
    user, room = await team_with_task(hub)
    runner = await hub.spawn("run", room, "--role", "builder", "--", "sh", "-c", "touch begun; exec sleep 60")
    await until((hub.cwd / "begun").exists)
    await assert_there(user, room, "builder")
    runner.terminate()
    await runner.wait()
    await assert_goes_offline(user, room, "builder")
    await hub.restart_coordinator()
    await assert_goes_offline(user, room, "builder")


async def test_a_worker_that_goes_on_from_the_command_line_is_there_across_a_restart(hub):
    user, room = await team_with_task(hub)
    (await listed(hub, "b")).announcing.cancel()
    await until_state(user, "b", "offline")
    await hub.cli("get-next-task", room, "--role", "builder", "--as", "b")
    await hub.restart_coordinator()
    await assert_there(user, room, "b")
    assert await state_of(user, "b") == "unreachable"


async def test_a_worker_with_no_server_and_no_task_is_offline_once_it_is_silent(hubs):
    hub = await hubs(stale_after=1)
    (await listed(hub, "b")).announcing.cancel()
    await until_state(hub.bus(), "b", "offline")
    room, _ = await gather_in(hub, "b")
    await until(lambda: is_(hub.bus(), room, "b", "offline"))
    assert await state_of(hub.bus(), "b") == "offline"


async def test_work_stays_stuck_when_given_to_an_agent_that_cannot_do_it(hub):
    user, room = await team_with_task(hub, "squad")
    manager = user.named("manager")
    await manager.next_task(room, "manager")
    part = (await manager.delegate(room, "manager", "A part.", "builder")).task
    (await listed(hub, "gone")).announcing.cancel()
    await until_state(user, "gone", "offline")

    async def stuck():
        return (await user.board(room)).parts[0].stuck

    assert "offline" in (await user.assign(room, "builder", "gone")).next
    assert await stuck() == "nobody who is here has the role builder"
    await user.assign(room, "builder", "manager")
    assert "waiting for parts" in await stuck()
    assert (await user.reassign(room, part.id, "gone")).task.stuck == "gone is offline"
    with refused("conflict", "would never take it"):
        await user.reassign(room, part.id, "manager")
    assert await stuck() == "gone is offline"


async def test_pruning_frees_an_offline_agents_work_and_keeps_its_mail(hub):
    user, room = await team_with_task(hub)
    b = await listed(hub, "b")
    await b.next_task(room, "builder")
    await b.claim(room, ["src/**"])
    b.announcing.cancel()
    await until_state(user, "b", "offline")
    assert "will get it later" in (await user.say(room, "For when you are back.")).next
    pruned = await user.prune(room)
    assert pruned.members == [] and "unread mail" in pruned.next
    assert [task.holder for task in (await user.board(room)).active] == [""]
    assert (await user.claims(room)).claims == []
    assert (await member(user, room, "b")).unread == 1

    b = await listed(hub, "b")
    heard = await b.wait()
    assert bodies(heard) == ["For when you are back."]
    await b.ack(room, heard.seen)
    b.announcing.cancel()

    async def removed():
        return (await user.prune(room)).members

    assert await until(removed) == ["b"]


async def test_a_vote_waits_for_an_offline_member_only_as_long_as_a_restart_takes(hub, monkeypatch):
    monkeypatch.setattr("natsbus.rules.decision.GRACE", 60)
    gone = await listed(hub, "gone")
    room, a, _ = await gather_in(hub, "a", "gone")
    gone.announcing.cancel()
    await until(lambda: is_(a, room, "gone", "offline"))
    voted = await a.vote(room, "close")
    assert (voted.passed, voted.needed) == (False, 2)
    waiting = asyncio.create_task(a.wait(room, voted.seen))
    monkeypatch.setattr("natsbus.rules.decision.GRACE", 0.01)
    assert (await waiting).status == "closed"
