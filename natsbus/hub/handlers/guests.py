"""Which rooms each guest has. The roster stores that, and the gate enforces it.

The roster's earlier values cannot be erased, so it holds the rooms' keys and not their ids.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, RoomAccess, caller_check, handler
from natsbus.coordinator.gate.lookup import find_room
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.hub.auth.inviting import Issuer
from natsbus.hub.auth.roster import Grant, Roster, RosterStore
from natsbus.hub.layout import Hub
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import machines as ops
from natsbus.protocol.wire import token
from natsbus.rules import members
from natsbus.rules.decision import Decision

MAX_ROOMS = 100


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
                self.by_machine[name].update(room_ids(rooms, grant) or ())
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


def room_ids(rooms: RoomRegistry, grant: Grant) -> list[str] | None:
    """Those of a guest's rooms that still exist, or None for a machine that has every room."""
    return None if grant.rooms is None else [live.id for live in _granted(rooms, grant)]


def _granted(rooms: RoomRegistry, grant: Grant) -> list[LiveRoom]:
    found = map(rooms.by_key.get, grant.rooms or ())
    return [live for live in found if live and not live.room.deleted]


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


def _remove_guest(decision: Decision, guest: str) -> list[str]:
    seated = decision.room.members.values()
    return members.remove(decision, [one.name for one in seated if without_job(one.machine) == guest])


@handler
async def grant(access: RoomAccess, op: ops.GrantRoom) -> ops.Granted:
    call = access.call
    issuer = Issuer(call)
    name = token(op.machine.strip(), "machine")

    def change(roster: Roster) -> None:
        known = roster.machines.get(name)
        if not known or known.revoked:
            raise BusError("invalid", f"There is no guest called {name}.", "`natsbus machines` lists them.")
        if known.rooms is None:
            fix = "To limit it, revoke it, and make its invite or token again with --room."
            raise BusError("invalid", f"{name} is no guest: it has every room.", fix)
        keys = [live.room.key for live in _granted(call.rooms, known) if live.id != access.id]
        if not op.stop:
            keys.append(access.room.key)
        if len(keys) > MAX_ROOMS:
            raise BusError(
                "too_large", f"A guest has at most {MAX_ROOMS} rooms.", "Take some away with --stop."
            )
        roster.machines[name] = replace(known, rooms=tuple(keys))

    async with changing(call.rooms):
        await issuer.roster_store.update_once(issuer.request, change)
    known = (await issuer.roster_store.read()).machines.get(name)
    ids = (room_ids(call.rooms, known) if known else None) or []
    if access.id in ids:
        return ops.Granted(name, ids, next=f"Its agents can now join {access.id}.")
    await access.commit(_remove_guest, name)
    return ops.Granted(name, ids, next=f"It can no longer see {access.id}.")
