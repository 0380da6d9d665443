"""What the gate learns from the roster: which rooms each guest has, and which machines are shut out.

The roster's earlier values cannot be erased, so it holds the rooms' keys and not their ids.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, caller_check, now
from natsbus.coordinator.gate.lookup import find_room
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.supervision import service
from natsbus.hub.auth import accounts
from natsbus.hub.auth.roster import Grant, Roster, RosterStore, load_copy
from natsbus.hub.layout import Hub
from natsbus.jobs import without_job
from natsbus.rules.state import Room


class _GuestRooms:
    """Room ids by guest. Each set is changed in place, so that open waits follow it."""

    def __init__(self) -> None:
        self.by_machine: defaultdict[str, set[str]] = defaultdict(set)
        self.current = False
        self.lock = asyncio.Lock()

    async def load(self, rooms: RoomRegistry) -> None:
        await _migrate_grants(rooms)
        machines = (await RosterStore(Hub(rooms.settings.home), rooms.store).read()).machines
        for ids in self.by_machine.values():
            ids.clear()
        for name, grant in machines.items():
            if grant.guest and not grant.revoked:
                self.by_machine[name].update(room.id for room in _granted(rooms, grant))
        self.current = True


_TABLES: WeakKeyDictionary[RoomRegistry, _GuestRooms] = WeakKeyDictionary()  # one for each term


@caller_check
async def give_guest_its_rooms(call: Call) -> None:
    if call.guest_rooms is None or call.linked:
        return
    table = _TABLES.setdefault(call.rooms, _GuestRooms())
    if not table.current:
        async with table.lock:
            if not table.current:
                await table.load(call.rooms)
    call.guest_rooms = table.by_machine[call.machine]


@asynccontextmanager
async def changing(rooms: RoomRegistry) -> AsyncIterator[None]:
    """Around a change to the roster. If its outcome is unknown, the next guest's request reads it again."""
    table = _TABLES.setdefault(rooms, _GuestRooms())
    async with table.lock:
        if not table.current:
            await _migrate_grants(rooms)
        table.current = False
        yield
        await table.load(rooms)


def room_ids(call: Call, grant: Grant) -> list[str] | None:
    """Those of a guest's rooms that still exist, or None for a machine that has every room."""
    return None if grant.rooms is None else [room.id for room in _granted(call.rooms, grant)]


def _granted(rooms: RoomRegistry, grant: Grant) -> list[Room]:
    found = map(rooms.by_key.get, grant.rooms or ())
    return [live.room for live in found if live and not live.room.deleted]


async def _migrate_grants(rooms: RoomRegistry) -> None:
    """Give keys to the grants of format 1, which hold ids. The bucket is made anew, as its files do too."""

    def is_id(name: str) -> bool:
        return not re.fullmatch("[0-9a-f]{20}", name)

    def by_key(roster: Roster) -> None:
        for machine, known in roster.machines.items():
            if known.rooms:
                named = (rooms.get(name) if is_id(name) else rooms.by_key.get(name) for name in known.rooms)
                roster.machines[machine] = replace(
                    known, rooms=tuple(live.room.key for live in named if live)
                )

    roster_store = RosterStore(Hub(rooms.settings.home), rooms.store)
    roster = await roster_store.read()
    granted = [known.rooms for known in roster.machines.values() if known.rooms is not None]
    if granted and (roster.format == 1 or any(is_id(name) for names in granted for name in names)):
        await roster_store.update(by_key)
        await roster_store.renew()


def room_keys(call: Call, references: list[str]) -> tuple[str, ...] | None:
    """The rooms for a new guest, or None if none was named."""
    return tuple(dict.fromkeys(find_room(call, reference).room.key for reference in references)) or None


@service
async def enforce_roster(rooms: RoomRegistry) -> None:
    """Give the servers the roster at each start: a coordinator may have died before it told them."""
    if not rooms.settings.url:
        hub = Hub(rooms.settings.home)
        tell_judge(rooms, load_copy(hub))  # at once, so that no request finds a revoked machine live
        async with changing(rooms):  # which migrates an earlier release's grants
            await accounts.enforce(hub, rooms.store)
        tell_judge(rooms, await RosterStore(hub, rooms.store).read())


def tell_judge(rooms: RoomRegistry, roster: Roster) -> None:
    """Call this after each change that shuts a machine out or lets it in."""

    def is_shut_out(machine: str) -> bool:
        grant = roster.machines.get(without_job(machine))
        return bool(grant and grant.state(now()) != "enrolled")

    rooms.judge.note_roster(is_shut_out)
