"""Erased text also goes from where it is repeated outside its entry."""

import json

import pytest

from natsbus.coordinator.storage.jetstream import ROOMS, Store
from natsbus.coordinator.storage.layout import AGENTS
from natsbus.packets.topic import find_topic
from natsbus.protocol.ops.packets import Packet
from tests.support.rooms import gather_in
from tests.support.storage import failed_checks, holders
from tests.support.waiting import until

SECRET = "zqhunter2"


async def abouts(bus):
    return {row.name: row.about for row in (await bus.agents()).agents}


async def test_an_about_is_erased_when_it_is_replaced_or_unlisted(hub):
    a, b = hub.bus("a"), hub.bus("b")
    for bus in (a, b):
        await bus.announce(about=f"{SECRET}{bus.name}", timeout=0)
        await hub.bus().share_agent(bus.name, "lab")
    await a.describe("auth")
    assert holders(hub.home, f"{SECRET}a") == [] != holders(hub.home, f"{SECRET}b")
    await b.unlist("b")
    assert holders(hub.home, SECRET) == []


async def test_a_listing_whose_text_stays_costs_no_erase_and_survives_a_restart(hub, monkeypatch):
    a = hub.bus("a")
    await a.announce(about="auth", timeout=0)
    await a.share_agent("a", "lab")
    await a.describe("billing")
    monkeypatch.setattr(Store, "erase", None)
    for site, stop in (("home", False), ("lab", True)):
        await a.share_agent("a", site, stop=stop)
    await hub.restart_coordinator()
    assert (await a.share_agent("a", "x")).sites == ["home", "x"]
    assert await abouts(a) == {"a": "billing"}
    assert (await hub.store.state(f"KV_{AGENTS}"))["messages"] == 2


@pytest.mark.parametrize("verb", ["redact", "delete"])
async def test_reasons_labels_and_abouts_that_repeat_the_text_go(hub, verb):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.announce(about=f"knows {SECRET}", timeout=0)
    await b.announce(about="password", timeout=0)
    await b.claim(room, ["old"], reason=f"the password is {SECRET}")
    await b.release(room)
    await a.send(room, f"The password is {SECRET}.")
    await b.join(room, model=SECRET)
    await a.claim(room, ["docs"], reason="spelling")
    await a.claim(room, ["src", "tests"], reason=f"rotate {SECRET}")
    await until(lambda: any(ROOMS in str(file) for file in holders(hub.home, f"rotate {SECRET}")))
    assert (await (a.redact(room, 1) if verb == "redact" else a.delete(room))).erased
    assert holders(hub.home, SECRET) == []
    assert await abouts(a) == {"a": "", "b": "password"}
    if verb == "delete":
        return

    reasons = {claim.glob: claim.reason for claim in (await b.claims(room)).claims}
    assert reasons == {"docs": "spelling", "src": "", "tests": ""}
    await hub.stop_coordinator()
    before = json.loads((await hub.store.values(ROOMS))[room].data)["room"]
    await hub.store.api(f"STREAM.DELETE.KV_{ROOMS}")
    await hub.start_coordinator()
    assert await failed_checks(a) == {}
    await hub.stop_coordinator()
    assert json.loads((await hub.store.values(ROOMS))[room].data)["room"] == before


@pytest.mark.parametrize("named", [0, 1], ids=["in the closed topic", "in the reopened one"])
async def test_a_packet_is_redacted_in_each_topic_that_it_was_carried_to(hub, named):
    a, b = hub.bus("a"), hub.bus("b")
    closed = await find_topic(a, hub.cwd, to_write=True)
    await a.send(closed, "so that the seqs differ")
    for summary in (SECRET, "stays"):
        await a.send_packet(closed, Packet(recipient="b", task_id="t", summary=summary))
    await a.vote(closed, "close", guard=False)
    reopened = await find_topic(a, hub.cwd, to_write=True)
    result = await a.redact(*[(closed, 2), (reopened, 1)][named])
    assert result.erased and [reopened, closed][named] in result.next
    assert holders(hub.home, SECRET) == []
    for room in (closed, reopened):
        assert [each.summary for each in (await b.pending_packets(room)).packets] == ["[redacted]", "stays"]
