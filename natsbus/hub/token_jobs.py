"""The jobs that share a token. Each counts as a machine of its own, and leaves its rooms once it has ended.

A job says no goodbye, so its end is inferred. One that turns out to be alive gets its seats back.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from weakref import WeakKeyDictionary

from natsbus.coordinator.gate.access import Call, caller_check, now
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.supervision import service
from natsbus.hub.auth import accounts
from natsbus.hub.layout import Hub
from natsbus.jobs import connection_name, is_job, job_machine
from natsbus.protocol.ops.overview import Ping
from natsbus.rules.job_members import (
    FormerMember,
    holds_work,
    is_settled_conversation,
    remove_member,
    restore_member,
)

SWEEP_SECONDS = 5
GONE_SECONDS = 60  # with no connection, after which a job is not merely reconnecting
REMEMBER_SECONDS = 24 * 3600  # for which a job can come back to its seats


@dataclass(slots=True)
class _Job:
    open_calls: int = 0
    active: float = field(default_factory=monotonic)  # when it last called, or was seen connected
    stays_connected: bool = False  # it runs an MCP server, whose connection ends only with it
    former_members: list[FormerMember] = field(default_factory=list)
    moving: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while it loses or regains seats

    @property
    def silence(self) -> float:
        return 0 if self.open_calls else monotonic() - self.active

    def call_ended(self) -> None:
        self.open_calls -= 1
        self.active = monotonic()


_JOBS: WeakKeyDictionary[RoomRegistry, defaultdict[str, _Job]] = WeakKeyDictionary()


def _jobs_of(rooms: RoomRegistry) -> defaultdict[str, _Job]:
    """This term's jobs, by machine."""
    return _JOBS.setdefault(rooms, defaultdict(_Job))


@caller_check
async def admit_job(call: Call) -> None:
    """Give a job its own machine name. The rules then keep its names, mail and conversations apart."""
    if not call.request.job or call.as_person or isinstance(call.op, Ping):
        return
    call.machine = job_machine(call.machine, call.request.job)
    job = _jobs_of(call.rooms)[call.machine]
    job.stays_connected |= call.request.stays_connected and not call.linked
    job.open_calls += 1
    call.cleanup.callback(job.call_ended)
    async with job.moving:
        while job.former_members:
            await _give_back(call, job.former_members[-1])
            job.former_members.pop()


async def _give_back(call: Call, former: FormerMember) -> None:
    live = call.rooms.get(former.room)
    if live and call.may_see(live):
        await live.apply(partial(restore_member, former=former))
        if seat := live.seats.get(former.member.name):
            await seat.cursor.recount()


@service
async def remove_ended_jobs(rooms: RoomRegistry) -> None:
    while not rooms.settings.url:
        await asyncio.sleep(min(SWEEP_SECONDS, rooms.settings.stale_after / 2))
        await _sweep(rooms)


async def _sweep(rooms: RoomRegistry) -> None:
    jobs = _jobs_of(rooms)
    seats = [
        (seat.machine, live, name)
        for live in rooms.unended.values()
        for name, seat in live.seats.items()
        if is_job(seat.machine)
    ]
    seated = {machine: jobs[machine] for machine, _, _ in seats}
    for machine, job in list(jobs.items()):
        if machine not in seated and job.silence > (REMEMBER_SECONDS if job.former_members else 0):
            del jobs[machine]
    for agent in rooms.directory:
        if is_job(agent.listing.machine) and not agent.running:
            await rooms.directory.forget(agent)
    if not any(job.silence for job in seated.values()):
        return

    hub = Hub(rooms.settings.home)
    connected = {client.get("name") for client in await accounts.clients(hub, rooms.store.replicas)}
    for machine, live, name in seats:
        job = seated[machine]
        if connection_name(machine) in connected:
            job.active = monotonic()
            continue
        async with job.moving:
            seat = live.seats.get(name)
            patience = 0 if rooms.judge.is_shut_out(machine) else _patience(job, live, name)
            if seat and seat.machine == machine and job.silence > patience:
                former = FormerMember(live.id, live.room.members[name], seat.cursor.seq, live.room.head)
                job.former_members.append(former)
                await live.apply(partial(remove_member, former=former))


def _patience(job: _Job, live: LiveRoom, name: str) -> float:
    """How long a job keeps a seat with no connection. A script has none between two of its commands."""
    attendance = live.attendance
    if job.stays_connected or is_settled_conversation(live.room):
        return min(GONE_SECONDS, attendance.stale_after)
    if holds_work(live.room, name, now()):
        return max(attendance.task_lease, attendance.stale_after)
    return attendance.stale_after
