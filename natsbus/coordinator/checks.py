"""What `ping` and `checkup` find out about the site."""

import asyncio

from natsbus import __version__
from natsbus.coordinator.gate.access import Call
from natsbus.coordinator.notify.sender import service_name
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.search import indexing
from natsbus.coordinator.storage.jetstream import StoreError
from natsbus.coordinator.storage.log_scan import LogScan
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.checkup import Finding
from natsbus.protocol.ops.overview import Health
from natsbus.protocol.ops.search import Search
from natsbus.protocol.text import some_of
from natsbus.transport.connect import server_version

SCAN_SECONDS = 3
SHOWN = 5
SEE_LOG = "See the coordinator's log."


def health(call: Call) -> Health:
    version = ".".join(map(str, server_version(call.rooms.store.connection)))
    return Health(
        ok=True,
        site=call.site,
        machine=call.machine,
        version=__version__,
        server_version=version,
        rooms=call.count_rooms(),
        consumer_limit=call.rooms.store.consumer_limit,
        person=call.person,
        as_person=call.may_act_as_person,
        owner=call.is_owner,
        next="The bus is up.",
    )


async def findings(call: Call) -> list[Finding]:
    """Where a site has conversations that the caller may not see, these hold no count of the whole store."""
    read, searched = await asyncio.gather(history(call.rooms, counted=call.has_whole_site), search(call))
    return [read, damage(call), jobs(call), searched, *notes(call)]


async def history(rooms: RoomRegistry, *, counted: bool) -> Finding:
    """Read old records. A log that is too long for one checkup is continued by the next."""
    if not rooms.scan or rooms.scan.finished:
        rooms.scan = LogScan(rooms.store)
    scan = rooms.scan
    lengths = {live: live.log.length for live in rooms}
    try:
        counts = await rooms.store.counts()
        await scan.run(SCAN_SECONDS)
        for live, length in lengths.items():
            if scan.finished and scan.length_of(live.id) < length:
                await live.log.catch_up()  # which notes a lost end, and mends the log
            missing = length - counts.get(live.id, 0) - len(rooms.copies.get(live.id, ()))
            if missing > 0 and live.id not in rooms.health.damage:
                rooms.health.note_loss(live.id, f"{missing:,} of its records")
    except StoreError as error:
        return Finding("history", False, f"The log cannot be read: {error}.", SEE_LOG, "history_unreadable")
    if not counted:
        return Finding("history", True, "the log can be read")
    if scan.finished:
        return Finding("history", True, f"all {scan.records:,} records of the log were read")
    return Finding("history", True, f"the oldest {scan.records:,} records were read; the next check reads on")


def damage(call: Call) -> Finding:
    health = call.rooms.health
    losses = [
        f"{room} ({some_of(lost, SHOWN)})" for room, lost in health.damage.items() if call.room_with_id(room)
    ]
    if losses:
        problem = f"Damaged records have cost these rooms part of their log: {some_of(losses, SHOWN)}."
        fix = "They work otherwise. Check the hub's disk; restore a backup, or delete them once done."
        return Finding("damage", False, problem, fix, "damaged")
    if health.rebuilt and call.has_whole_site:
        return Finding("damage", True, f"nothing is lost; damaged values made again: {health.rebuilt:,}")
    return Finding("damage", True, "none was found")


def jobs(call: Call) -> Finding:
    failing = [
        f"{each.job} ({each.count:,} times, {each.error})" if call.has_whole_site else each.job
        for each in call.rooms.health.failing_jobs()
    ]
    if failing:
        problem = f"These keep failing: {some_of(failing, SHOWN)}."
        return Finding("background jobs", False, problem, SEE_LOG, "job_failing")
    return Finding("background jobs", True, "none keeps failing")


def notes(call: Call) -> list[Finding]:
    """The URLs that did not take their last note. Only an owner hears of another person's."""
    fix = "Mend that on the hub, then run `natsbus notify --test` there."
    return [
        Finding(
            "notifications", False, f"A note for {person} by {service_name(url)} failed. {why}", fix, "notify"
        )
        for (person, url), why in call.rooms.health.last_notes.items()
        if why and (call.is_owner or person == call.person)
    ]


async def search(call: Call) -> Finding:
    try:
        found = await indexing.query(call, Search("checkup", mode="words", limit=1), None)
    except BusError as error:
        return Finding("search", False, error.message, error.next, "search_failing")
    if found.partial:
        fix = "It may still be catching up. If this lasts, free space on the hub's disk, and see its log."
        return Finding("search", False, "The search index is behind the log.", fix, "search_behind")
    return Finding("search", True, "the index has caught up with the log")
