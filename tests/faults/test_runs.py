"""Short forms of `make faults` and of the soak."""

import asyncio

import pytest

from tests.faults import nemesis, soak
from tests.faults.run import run
from tests.faults.topologies import TOPOLOGIES, Single
from tests.support.rooms import bodies, gather_in, refused
from tests.support.slow_disk import slow_server

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("topology", TOPOLOGIES)
async def test_no_promise_breaks_under_each_kind_of_fault(tmp_path, topology):
    report = await run(TOPOLOGIES[topology], tmp_path, seed=6, faults=12, messages=500, say=print)
    assert report.broken == []
    assert report.history.confirmed.keys() == {"send", "vote", "claim", "handoff"}
    assert report.history.backups and report.history.erasures
    noted = report.history.confidences  # an allowed ask did reach its agent, so the looking can find one
    assert noted.allowed.keys() & {text for viewer, text in noted.sightings if viewer == "guarded"}


@pytest.mark.server
@pytest.mark.parametrize("milliseconds", [2, 10])
async def test_erasing_backups_and_restores_outlast_kills_on_a_slow_disk(tmp_path, monkeypatch, milliseconds):
    monkeypatch.setenv("NATSBUS_SERVER_BIN", slow_server(tmp_path, milliseconds))
    only = ["backup", "kill server", "kill coordinator"]
    report = await run(Single, tmp_path, seed=milliseconds, faults=6, messages=200, only=only, say=print)
    assert report.broken == []
    assert report.history.operations["restore succeeded"] == 2
    assert {bool(erasure.seq) for erasure in report.history.erasures} == {True, False}


@pytest.mark.parametrize("restart", [False, True])
async def test_a_full_disk_refuses_messages_until_there_is_space_again(tmp_path, restart):
    async with Single(tmp_path) as topology:
        if not topology.disks:
            pytest.skip("needs leave to mount a tmpfs")
        hub = topology.nodes[0]
        room, a, b = await gather_in(hub, "a", "b", kind="topic")
        await a.send(room, "before")
        async with nemesis.fill_disk(topology.disks[0]):
            with refused("unavailable", "disk is full"):
                await a.send(room, "refused")
            for _ in range(10):  # cursors and presence keep changing, and so fill the last of their blocks
                assert bodies(await b.wait(room, 0)) == ["before"]
                await asyncio.sleep(0.5)
            if restart:
                async with nemesis.kill(hub.pid("server")):
                    await asyncio.sleep(3)
        await a.send(room, "after " + "x" * 200_000)
        assert [body[:6] for body in bodies(await b.wait(room, 0))] == ["before", "after "]
        assert (await b.ack(room, 2)).seen == 2


async def test_descriptors_tasks_and_consumers_stay_flat(tmp_path):
    """Memory needs the full 20 minutes, since the caches take some to fill."""
    figures = await soak.soak(tmp_path, 30)
    assert soak.grown(figures, ("descriptors", "tasks", "consumers")) == [], figures
