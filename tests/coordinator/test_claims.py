"""Claims at their limits, through the Python API and a real server."""

import asyncio
from collections import Counter
from itertools import count

from natsbus.coordinator.gate import pacing
from natsbus.protocol.limits import CLAIMS
from natsbus.rules import globs
from tests.support.rooms import gather_in, refused
from tests.support.waiting import until


async def test_wide_globs_are_compared_with_a_full_room(hub):
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    for hundred in range(9):
        await a.claim(room, [f"src/pkg{hundred}/file{n}.py" for n in range(100)])
    assert len((await b.claim(room, [f"**/m{n}.py" for n in range(98)])).claims) == 98
    with refused("conflict", "src/pkg0/file7.py"):
        await b.claim(room, ["**/file7.py"])
    with refused("too_large", str(CLAIMS)):
        await b.claim(room, ["{x,y,z}.md"])
    await b.claim(room, ["{x,y}.md"])
    assert len((await b.claims(room, [f"src/pkg8/file{n}.py" for n in range(1000)])).claims) == 100


async def test_no_mix_of_claims_and_checks_holds_the_loop_for_more_than_a_slice(hub, monkeypatch):
    """The clock counts comparisons, so the test shows how many can come between two turns of the loop."""
    rooms = [await gather_in(hub, "a", "b", "c", kind="topic", subject=f"room {n}") for n in range(6)]
    for room, a, *_ in rooms:
        await a.claim(room, [f"**/*part{n}*.py" for n in range(10)])
    ticks, turn, compared = count(), 0, Counter()

    def counting(compare):
        def counted(*pair):
            compared[turn] += 1
            return compare(*pair)

        return counted

    monkeypatch.setattr(pacing, "monotonic", lambda: next(ticks) * pacing.SLICE / 20)
    monkeypatch.setattr(globs, "covers", counting(globs.covers))
    monkeypatch.setattr(globs, "overlap", counting(globs.overlap))
    requests = []
    for room, _, b, c in rooms:
        requests += [b.claims(room, [f"src/file{n}.py" for n in range(50)]) for _ in range(10)]
        requests += [bus.claim(room, [f"*.{bus.name}{n}" for n in range(50)]) for bus in (b, c)]
    flood = asyncio.gather(*requests)
    while not flood.done():
        turn += 1
        await asyncio.sleep(0)
    await flood
    assert compared.total() > 50_000 and max(compared.values()) <= 2 * 20


async def test_the_site_serves_others_during_a_flood_of_checks_at_the_limits(hub, monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST", 600)
    room, a, b = await gather_in(hub, "a", "b", kind="topic")
    await a.claim(room, [f"**/*{'a' * 200}{n}*.py" for n in range(100)])
    flood = [asyncio.create_task(b.claims(room, ["a" * 250 + ".py"] * 1000)) for _ in range(60)]
    await until(lambda: len(pacing._locks))
    await a.send(room, "still here")
    assert (await a.claims(room, ["a.py"])).claims == []
    assert not any(check.done() for check in flood)
    monkeypatch.setattr(pacing, "LONGEST", 0)
    assert {refusal.code for refusal in await asyncio.gather(*flood, return_exceptions=True)} == {"too_large"}


async def test_a_plain_claim_is_not_called_too_large_because_the_hub_stalled(hub, monkeypatch):
    monkeypatch.setattr("natsbus.coordinator.gate.pacing.LONGEST", -1)
    room, a, b = await gather_in(hub, "a", "b", kind="pair")
    await a.claim(room, ["src/**"])
    assert [claim.holder for claim in (await b.claims(room, ["src/a.py"])).claims] == ["a"]
