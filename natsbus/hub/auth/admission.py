"""What the gate learns from the roster: whose each machine is, a guest's rooms, and who is shut out.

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
from natsbus.coordinator.supervision import before_serving, service
from natsbus.hub.auth import accounts
from natsbus.hub.auth.roster import Allowance, Grant, Roster, RosterStore
from natsbus.hub.layout import Hub
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.consent import AllowanceRow
from natsbus.protocol.wire import TOKEN
from natsbus.rules.audience import viewer
from natsbus.rules.people import MachineRights, opened_on
from natsbus.rules.state import Room

GUEST_ROOMS = 100


class _Admitted:
    """The roster as this term's gate knows it."""

    def __init__(self) -> None:
        # Room ids by guest. Each set is changed in place, so that open waits follow it.
        self.guest_rooms: defaultdict[str, set[str]] = defaultdict(set)
        self.granted: set[str] = set()  # the machines that have a grant which is not revoked
        self.version = 0  # of the roster that was loaded
        self.in_doubt = False  # a change may or may not have been stored
        self.lock = asyncio.Lock()

    async def load(self, rooms: RoomRegistry) -> None:
        hub = Hub(rooms.settings.home)
        roster = await RosterStore(hub, rooms.store).read()
        if roster.version != self.version:
            for ids in self.guest_rooms.values():
                ids.clear()
            for name, grant in roster.machines.items():
                if grant.guest and not grant.revoked:
                    self.guest_rooms[name].update(room.id for room in _granted(rooms, grant))
            grants = roster.with_hub(hub.require().machine, now())
            self.granted = {name for name, grant in grants.items() if not grant.revoked}
            rooms.consent.load(map(_for_gate, roster.allowances))
            rooms.people.load(roster.first_person, _rights_by_machine(roster, grants), roster.left)
            dialling = (grant.state(now()) == "enrolled" for grant in roster.inbound.values())
            rooms.people.has_links = bool(roster.remotes) or any(dialling)
            _tell_judge(rooms, roster)
        self.version, self.in_doubt = roster.version, False


_TABLES: WeakKeyDictionary[RoomRegistry, _Admitted] = WeakKeyDictionary()  # one for each term


def _rights_by_machine(roster: Roster, grants: dict[str, Grant]) -> dict[str, MachineRights]:
    # An invite counts, so that a person who is moving to a new machine keeps their questions.
    can_answer = {one.person for one in grants.values() if (one.as_person or one.owner) and not one.revoked}

    def answerer(grant: Grant) -> str:
        inviter = grants.get(grant.invited_by, grant)
        return next((one for one in (grant.person, inviter.person) if one in can_answer), roster.first_person)

    former = {  # the first person's may be an earlier hub, which nobody revoked
        name: MachineRights(person, roster.first_person, revoked=person != roster.first_person)
        for name, person in roster.former.items()
    }
    return former | {
        name: MachineRights(
            grant.person,
            answerer(grant),
            as_person=grant.as_person or grant.owner,
            owner=grant.owner,
            token=grant.token,
            all_rooms=grant.all_rooms,
            guest=grant.guest,
            invite=grant.invite,
            revoked=grant.revoked,
        )
        for name, grant in grants.items()
    }


def _for_gate(given: Allowance) -> tuple[str, AllowanceRow]:
    token = bool(given.token)
    return given.person, AllowanceRow(who=given.who, token=token, agent=given.agent, since=given.since)


@before_serving
async def load_roster(rooms: RoomRegistry) -> None:
    """Bring an earlier release's roster, or a new one, up to date, and give it to the gate."""
    if rooms.settings.url:
        return
    await _migrate_grants(rooms)
    roster_store = RosterStore(Hub(rooms.settings.home), rooms.store)

    def name_people(roster: Roster) -> None:
        # Rooms may name machines that have no grant, such as the hub from before a restore.
        roster.former.update(dict.fromkeys(_machines_in(rooms) - roster.machines.keys(), rooms.people.first))
        roster.name_people(rooms.people.first)

    if not (await roster_store.read()).first_person:
        await roster_store.update(name_people)
    await _TABLES.setdefault(rooms, _Admitted()).load(rooms)


def _machines_in(rooms: RoomRegistry) -> set[str]:
    """This site's machines that the rooms and the directory name."""
    named = {member.machine for live in rooms for member in live.room.members.values()}
    named |= {opened_on(live.room) for live in rooms} | {agent.listing.machine for agent in rooms.directory}
    return {without_job(machine) for machine in named if re.fullmatch(TOKEN, without_job(machine))}


@caller_check
async def know_caller(call: Call) -> None:
    """Read the roster again where it may have changed. A restored hub adds itself to it, for one."""
    if call.linked or call.settings.url:
        return
    table = _TABLES[call.rooms]
    if table.in_doubt or call.machine not in table.granted:
        async with table.lock:
            await table.load(call.rooms)
    if call.guest_rooms is not None:
        call.guest_rooms = table.guest_rooms[call.machine]


@asynccontextmanager
async def changing(rooms: RoomRegistry) -> AsyncIterator[None]:
    """Around a change to the roster. If its outcome is unknown, the next request reads the roster again."""
    table = _TABLES[rooms]
    async with table.lock:
        try:
            yield
            await table.load(rooms)
        except BaseException as error:
            table.in_doubt |= not isinstance(error, BusError)
            raise


def room_ids(call: Call, name: str, grant: Grant) -> list[str] | None:
    """Those of a guest's or a token's rooms that the caller may see, or None if it has every room."""
    if grant.guest:
        ids = [room.id for room in _granted(call.rooms, grant)]
    elif grant.token and not grant.all_rooms:  # it may have opened any number, so only the latest count
        ids = list(call.rooms.audiences.rooms([viewer(call.people, name).token], "closed", "unended"))
    else:
        return None
    return [room for room in ids if call.room_with_id(room)][-GUEST_ROOMS:]


def existing_keys(call: Call, grant: Grant) -> list[str]:
    return [room.key for room in _granted(call.rooms, grant)]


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
        await accounts.enforce(Hub(rooms.settings.home), rooms.store)


def _tell_judge(rooms: RoomRegistry, roster: Roster) -> None:
    def is_shut_out(machine: str) -> bool:
        grant = roster.machines.get(without_job(machine))
        return bool(grant and grant.state(now()) != "enrolled")

    rooms.judge.note_roster(is_shut_out)
