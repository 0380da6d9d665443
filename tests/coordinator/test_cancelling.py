"""A term ends even where a background job swallows its cancellation, or replaces it with an error."""

import asyncio
from contextlib import suppress

from natsbus.coordinator import supervision
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.coordinator.supervision import SERVICES


async def replaces_it_with_a_fault():
    try:
        await asyncio.Future()
    finally:
        raise ValueError("the cleanup failed")


async def replaces_it_with_a_failure_of_the_store():
    try:
        await asyncio.Future()
    finally:
        raise StoreError("the connection is closed")


async def swallows_it():
    with suppress(asyncio.CancelledError):
        await asyncio.Future()
    await asyncio.Future()


async def test_a_coordinator_outlives_its_server_and_stops_whatever_its_jobs_do(hubs, monkeypatch):
    monkeypatch.setattr(supervision, "CLEANUP_SECONDS", 0.01)
    running = []

    def services_that_run(work):
        async def counted():
            running.append(work)
            try:
                await work()
            finally:
                running.remove(work)

        async def alone(rooms):
            await counted()

        async def retry(rooms):
            while not await supervision.attempt(rooms, "test", "room", counted()):
                await asyncio.sleep(0.01)

        async def in_a_group(rooms):
            async with asyncio.TaskGroup() as group:
                group.create_task(retry(rooms))

        return [alone, retry, in_a_group]

    kinds = (replaces_it_with_a_fault, replaces_it_with_a_failure_of_the_store, swallows_it)
    jobs = [job for work in kinds for job in services_that_run(work)]
    monkeypatch.setattr("natsbus.coordinator.service.main.SERVICES", [*SERVICES, *jobs])
    hub = await hubs()
    hub.server.kill()
    await hub.server.wait()
    await hub.start_server()
    assert (await hub.bus(start_hub=False).ping()).ok
    assert len(running) == len(jobs)
    await hub.stop_coordinator()
    assert not running
