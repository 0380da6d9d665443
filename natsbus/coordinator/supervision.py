"""Running background jobs, so that a fault in one stops neither the others nor the site."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from nats import errors

from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.coordinator.storage.records import NewerFormat

LONGEST_PAUSE = 10  # seconds before a service that has failed is started again
CLEANUP_SECONDS = 1  # that cancelled work has before it is cancelled again

Service = Callable[[RoomRegistry], Coroutine[Any, Any, None]]

SERVICES: list[Service] = []
PREPARATIONS: list[Service] = []


def before_serving(function: Service) -> Service:
    """Run this in each term once the rooms are loaded, and before any service or request."""
    PREPARATIONS.append(function)
    return function


def service(function: Service) -> Service:
    """Run this for as long as the coordinator serves. See `keep_running` for what a fault does."""
    SERVICES.append(function)
    return function


async def cancellable(work: Awaitable[None]) -> None:
    """Await work in such a way that it can neither swallow a cancellation nor replace it with an error.

    A `finally` that awaits can do either, and so can nats-py. A task group cancels only once, and would
    then wait for good. So the work runs in a task of its own, which is cancelled until it has ended.
    """
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    finally:
        await end(task, CLEANUP_SECONDS)
    task.result()


async def end(task: "asyncio.Future[None]", grace: float) -> None:
    """Cancel a task every `grace` seconds until it has ended, even if the caller is cancelled meanwhile."""
    try:
        while task.cancel():
            await asyncio.wait([task], timeout=grace)
    except asyncio.CancelledError:
        await end(task, grace)
        raise
    if not task.cancelled():
        task.exception()  # whoever cares asks for it


async def keep_running(job: Service, rooms: RoomRegistry) -> None:
    """Start a service again after a fault of its own. Only a failure of the store ends the term."""
    name = job.__name__
    while True:
        try:
            await cancellable(job(rooms))
        except (StoreError, errors.Error, NewerFormat):
            raise
        except Exception as error:
            failures = rooms.health.note_failure(name, error)
        else:
            rooms.health.note_success(name)
            return
        await asyncio.sleep(min(failures / 4, LONGEST_PAUSE))


async def attempt(rooms: RoomRegistry, job: str, room: str, work: Awaitable[None]) -> bool:
    """Do a job's work for one room, note how that went, and say whether it succeeded."""
    try:
        await cancellable(work)
    except NewerFormat:
        raise
    except Exception as error:
        rooms.health.note_failure(job, error, room)
        if isinstance(error, StoreError):
            rooms.store_failed.set()
        return False
    rooms.health.note_success(job, room)
    return True
