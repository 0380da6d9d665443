"""Who is listed, in which state, and whom a name means."""

import asyncio
import json
from datetime import timedelta
from unittest.mock import ANY

import pytest

from natsbus.coordinator import directory
from natsbus.coordinator.storage.layout import AGENTS
from natsbus.protocol import limits
from natsbus.protocol.names import digest
from tests.support.agents import listed, state_of, until_state
from tests.support.rooms import bodies, gather_in, refused


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(directory, "GRACE", 0.2)


async def test_an_agents_state_follows_what_it_says_its_waits_and_its_end(hub, short_grace):
    said = {"host": "codex", "repository": "api", "folder": "src", "branch": "main", "about": "Auth"}
    backend = await listed(hub, "backend", **said)
    (row,) = (await hub.cli("agents"))["agents"]
    assert row == {"name": "backend", "person": ANY, "machine": "hub", "state": "idle", "runner": "", **said}
    room, _ = await gather_in(hub, "backend")
    waiting = asyncio.create_task(backend.wait(room))
    await until_state(backend, "backend", "waiting")
    waiting.cancel()
    busy = asyncio.create_task(backend.announce("busy", timeout=60))
    assert (await backend.announcing).superseded
    await until_state(backend, "backend", "busy")
    busy.cancel()
    await until_state(backend, "backend", "offline")
    assert (await backend.agents()).agents[0].about == "Auth"


async def test_a_listing_outlives_a_restart_and_is_forgotten_once_long_offline(
    hubs, monkeypatch, short_grace
):
    hub = await hubs(quiet_after=0.4)  # which sets how often the coordinator looks
    running, ended = await listed(hub, "running"), await listed(hub, "ended")
    ended.announcing.cancel()
    await hub.restart_coordinator()
    await until_state(running, "ended", "offline")
    monkeypatch.setattr(directory, "FORGET_AFTER", timedelta(seconds=0.5))
    await until_state(running, "ended", None)
    await until_state(running, "running", "idle")
    assert {key.partition(".")[0] for key in await hub.store.values(AGENTS)} == {digest("hub", "running")}


async def test_a_change_of_state_writes_nothing(hub):
    agent = hub.bus("a")
    await agent.announce(repository="api")
    before = await hub.store.values(AGENTS)
    for state in ("busy", "idle", "unreachable"):
        await agent.announce(state, repository="api")
        assert await state_of(agent, "a") == state
    assert await hub.store.values(AGENTS) == before


async def test_a_listed_name_belongs_to_its_machine_until_it_is_unlisted(hub, machines):
    await hub.bus("backend").announce()
    await hub.bus("other").announce()
    laptop = hub.admit(machines("laptop"))
    impostor = laptop.bus("backend")
    for attempt in (impostor.announce, lambda: impostor.ask("other", "hi"), lambda: impostor.describe("x")):
        with refused("name_taken", "belongs to the machine hub"):
            await attempt()
    assert (await laptop.cli("unlist", "backend"))["error"]["code"] == "name_taken"
    await hub.cli("unlist", "backend")
    await impostor.announce()
    assert "error" not in await hub.cli("unlist", "backend"), "the owner frees any machine's name"


async def test_a_name_follows_its_person_to_another_machine_once_its_agent_has_ended(
    hub, machines, short_grace
):
    first, asker = await listed(hub, "backend"), hub.bus("asker")
    first.announcing.cancel()
    await until_state(asker, "backend", "offline")
    await listed(hub.admit(machines("desk"), person="alice"), "backend")  # which is another name
    second = await listed(hub.admit(machines("laptop")), "backend")
    await asker.ask("backend", "Where are you?", timeout=0)
    assert bodies(await second.wait(timeout=0)) == ["Where are you?"]
    with refused("name_taken", "belongs to the machine laptop"):
        await first.announce()


async def test_a_name_goes_before_a_repository_then_words_and_running_before_offline(hub, short_grace):
    asker = await listed(hub, "web:1", repository="web")
    await listed(hub, "api", repository="gateway", host="codex")
    await listed(hub, "api:2", repository="api", about="Billing and invoices", host="codex")
    await listed(hub, "shop:3", repository="shop")
    (await listed(hub, "shop:4", repository="shop")).announcing.cancel()
    await until_state(asker, "shop:4", "offline")
    meant = {
        "api": "api",
        "API": "api",
        "Gateway": "api",
        "invoices": "api:2",
        "shop": "shop:3",
        "shop:4": "shop:4",
    }
    assert {to: (await asker.ask(to, "hi", timeout=0)).to for to in meant} == meant
    for to, problem in (
        ("codex", "fits several"),
        ("ap", "No listed agent"),
        ("nobody", "No listed agent"),
        ("web", "is you"),
        ("WEB:1", "is you"),
        (" ", "No listed"),
    ):
        with refused("invalid", problem) as caught:
            await asker.ask(to, "hi")
        assert "api:2" in caught.value.message
        assert "web:1" not in [agent["name"] for agent in caught.value.details["agents"]]


async def test_a_host_means_the_one_beside_the_asker_and_a_refusal_tells_the_others_apart(hub):
    said = {"host": "codex", "branch": "main"}
    await listed(hub, "a", repository="mono", folder="services/backend", **said)
    await listed(hub, "b", repository="mono", folder="apps/frontend", **said)
    await listed(hub, "c", repository="shop", **said)
    for asker in (await listed(hub, "d", repository="shop"), hub.bus("shop:0a1b2c")):
        assert (await asker.ask("codex", "hi", timeout=0)).to == "c"
    with refused("invalid", "fits several") as caught:
        await asker.ask("mono", "hi")
    assert caught.value.message.endswith("a (folder services/backend), b (folder apps/frontend).")
    with refused("invalid", "No listed agent"):
        await asker.ask("backend", "hi", exact=True)


async def test_what_an_agent_says_of_itself_is_one_line_with_no_secret(hub):
    agent = hub.bus("a")
    with refused("invalid", "control character"):
        await agent.announce(branch="main\x1b[2J")
    with refused("secret_detected"):
        await agent.announce(about="ghp_" + "a1B2c3D4e" * 4)
    assert (await agent.agents()).agents == []


@pytest.mark.slow
async def test_a_full_directory_refuses_one_more_and_status_still_fits_its_page(hub):
    bus = hub.bus()
    for start in range(0, limits.AGENTS, 100):
        await asyncio.gather(
            *(bus.named(f"agent {n}").announce(about="x" * 200) for n in range(start, start + 100))
        )
    with refused("too_large"):
        await bus.announce()
    overview = await (await hub.mcp("--as", "agent 0")).call("status")
    assert overview["more"] and overview["agents"]
    assert len(json.dumps(overview, separators=(",", ":"))) <= hub.settings.page_bytes
    assert len((await hub.cli("agents"))["agents"]) == limits.AGENTS
