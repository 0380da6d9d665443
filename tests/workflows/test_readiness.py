"""The readiness handshake, and each cause that it names."""

import asyncio
import json
import shutil

import pytest

from natsbus.checks.doctor import diagnose
from natsbus.checks.readiness import READY, STEPS, TOPIC, ready
from natsbus.client.enrol import enrol
from natsbus.protocol.ops.machines import Invite, Revoke
from natsbus.sites import site_folder
from tests.support.rooms import bodies, gather_in, refused
from tests.support.sites import linked_sites
from tests.support.waiting import until


async def posted(bus, count):
    await bus.open(TOPIC, "topic")

    async def reached():
        return (await bus.status(TOPIC)).messages >= count

    await until(reached)


async def failure(bus, peer="grok", code="unavailable", **options):
    with refused(code) as caught:
        await ready(bus, peer, **{"timeout": 0} | options)
    assert caught.value.details["ready"] is False
    assert not caught.value.details["steps"][-1].ok
    return caught.value


@pytest.mark.parametrize("order", [("codex", "grok"), ("grok", "codex")])
async def test_two_machines_sign_off_in_either_order(hub, machines, order):
    early, late = hub.bus(order[0]), hub.admit(machines("laptop")).bus(order[1])
    waiting = asyncio.create_task(ready(early, late.name, path="src/early.py"))
    await posted(early, 1)
    results = [await ready(late, early.name), await waiting]

    log = {entry.seq: entry for entry in (await early.recap(TOPIC)).entries}
    for result in results:
        assert result.ready and [step.step for step in result.steps if step.ok] == list(STEPS)
        assert [step.seq for step in result.steps[:4]] == [2, 3, 4, 5]
        assert all(step.ms is not None for step in result.steps[1:])
    assert [log[seq].sender for seq in (2, 3, 4, 5)] == [late.name, early.name, early.name, late.name]
    assert [log[seq].reply_to for seq in (3, 4, 5)] == [2, 3, 4]
    assert "src/early.py" in log[4].body and "## Claim" in log[4].body
    signed = {(entry.sender, entry.machine) for entry in log.values() if entry.body == READY}
    assert signed == {(early.name, "hub"), (late.name, "laptop")}
    assert READY == "READY: Agent Bus MCP usable for peer coordination."
    assert (await early.inbox()).rooms == (await late.inbox()).rooms == []


async def test_two_pairs_that_start_at_once_share_the_topic(hub):
    pairs = [("a", "b"), ("b", "a"), ("c", "d"), ("d", "c")]
    bus = hub.bus()
    results = await asyncio.gather(*(ready(bus.named(name), peer) for name, peer in pairs))
    assert [(result.name, result.peer) for result in results] == pairs


async def test_a_finished_run_does_not_count_again(hub):
    codex, grok = hub.bus("codex"), hub.bus("grok")
    await asyncio.gather(ready(codex, "grok"), ready(grok, "codex"))
    for bus, peer in ((codex, "grok"), (grok, "codex")):
        error = await failure(bus, peer)
        assert error.details["cause"] == "no_peer"
        assert [step.ok for step in error.details["steps"]] == [True, False, False, False, False]
        assert hub.identity.site in error.message


@pytest.mark.parametrize("survivor_is_first", [True, False])
@pytest.mark.parametrize("posts", [1, 2])
async def test_a_run_that_dies_half_way_counts_for_nothing_and_the_next_one_works(
    hub, posts, survivor_is_first
):
    codex, grok = hub.bus("codex"), hub.bus("grok")
    dying, left = grok.named("grok"), iter(range(posts))

    async def send(*arguments, **options):
        if next(left, None) is None:
            raise SystemError("killed")
        return await grok.send(*arguments, **options)

    dying.send = send
    runs = [(codex, "grok"), (dying, "codex")][:: 1 if survivor_is_first else -1]
    tasks = {}
    for count, (bus, peer) in enumerate(runs, 1):
        tasks[bus.name] = asyncio.create_task(ready(bus, peer))
        await posted(codex, count)
    with pytest.raises(SystemError):
        await tasks["grok"]
    assert not tasks["codex"].done()

    head = (await codex.status(TOPIC)).head
    for result in (await ready(grok, "codex"), await tasks["codex"]):
        assert min(step.seq for step in result.steps) > head


async def test_a_third_agent_cannot_answer_for_the_peer(hub):
    waiting = asyncio.create_task(failure(hub.bus("codex"), timeout=0.5))
    await failure(hub.bus("other"), "codex", timeout=0.5)
    assert "Other members: other" in (await waiting).message


async def test_other_mail_in_the_topic_stays_unread(hub):
    room, codex, grok = await gather_in(hub, "codex", "grok", subject="work", kind="topic")
    await grok.send(room, "real work")
    await asyncio.gather(ready(codex, "grok", "work"), ready(grok, "codex", "work"))
    assert bodies(await codex.wait(room))[0] == "real work"


async def test_peers_on_different_buses_are_each_told_their_site(hubs):
    for hub, name, peer in ((await hubs("one"), "codex", "grok"), (await hubs("two"), "grok", "codex")):
        error = await failure(hub.bus(name), peer)
        assert error.details["site"] == hub.identity.site
        assert hub.identity.site in error.next


async def test_no_configuration(machine):
    assert (await failure(machine.bus(start_hub=False))).details["cause"] == "no_configuration"


@pytest.mark.slow
async def test_each_broken_link_is_named_by_ready_and_by_doctor(hub, hubs, machines):
    laptop, other = machines("laptop"), await hubs("other")
    await enrol(laptop.settings, (await hub.bus().call(Invite("laptop"))).invite)
    folder = site_folder(laptop.home, hub.identity.site)

    async def named(cause, code="unavailable", room=""):
        assert (await failure(laptop.bus("codex", patience=0.5), code=code, room=room)).details[
            "cause"
        ] == cause
        checks = await diagnose(laptop.bus("codex").settings, room)
        assert [(check.cause, bool(check.fix)) for check in checks if not check.ok] == [(cause, True)]

    await named("no_topic", "room_not_found", room="misspelt")
    await failure(hub.bus("codex"))
    await named("name_taken", "name_taken")
    await hub.stop_coordinator()
    await named("no_coordinator")
    await hub.start_coordinator()
    await hub.bus().call(Revoke("laptop"))
    await named("revoked")
    shutil.copy(other.hub.keys / "ca.pem", folder)
    await named("wrong_ca")
    hub.server.kill()
    await hub.server.wait()
    await named("unreachable")
    (folder / "ca.pem").unlink()
    await named("no_configuration")


@pytest.mark.parametrize("wrong", [{"peer": "tester"}, {"peer": " "}, {"path": "a\nb"}, {"timeout": -1}])
async def test_wrong_arguments_are_refused_before_anything_starts(machine, wrong):
    with refused("invalid"):
        await ready(machine.bus(), **{"peer": "grok"} | wrong)
    assert not machine.hub.folder.exists()


async def test_the_command_and_the_tool_sign_off_with_each_other(hub, machines):
    laptop = hub.admit(machines("laptop"))
    host = await laptop.mcp("--as", "grok")
    alone = await hub.run("ready", "--as", "codex", "--with", "grok", "--timeout", 0)
    assert alone.status == 1 and "✗ 2. acknowledgement" in alone.out and hub.identity.site in alone.err
    error = (await host.call("ready", **{"with": "codex", "timeout": "0"}))["error"]
    assert (error["cause"], error["site"]) == ("no_peer", hub.identity.site)

    ran, called = await asyncio.gather(
        hub.run("ready", "--as", "codex", "--with", "grok"), host.call("ready", **{"with": "codex"})
    )
    assert ran.status == 0 and ran.out.count("✓") == 5 and " ms" in ran.out
    assert called["ready"] and len(called["steps"]) == 5

    tools = (await host.request("tools/list"))["result"]["tools"]
    ours = [tool for tool in tools if tool["name"] in ("ready", "packet")]
    assert len(ours) == 2 and len(json.dumps(ours, separators=(",", ":"))) <= 1700


@pytest.mark.slow
async def test_two_sites_sign_off_over_a_link(machines):
    home, lab, _ = await linked_sites(machines)
    codex, grok = home.bus("codex"), lab.bus("grok")
    await codex.share((await codex.open(TOPIC, "topic")).room, "lab")
    for names in (("grok", "codex"), ("grok@lab", "codex@home")):
        results = await asyncio.gather(
            ready(codex, names[0], timeout=30), ready(grok, names[1], f"{TOPIC}@home", timeout=30)
        )
        assert [(r.site, r.peer) for r in results] == [("home", "grok@lab"), ("home", "codex@home")]
    checks = await diagnose(grok.settings, f"{TOPIC}@home", "codex")
    assert [check for check in checks if not check.ok] == []
