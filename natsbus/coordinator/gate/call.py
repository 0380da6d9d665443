"""One request being served: who asks, how things are spelled for them, and their wait."""

import os
from collections.abc import Hashable, Iterable, Set
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from time import monotonic
from typing import Any

from msgspec.structs import replace

from natsbus import disk
from natsbus.coordinator.directory import ListedAgent
from natsbus.coordinator.files.store import FileStore
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.rooms.audiences import Selection
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.waits import ANYTHING, Waiter, mail_key, party_key
from natsbus.protocol.entries import COLLEAGUE, PERSON, SYSTEM, Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import AgentId, FullName
from natsbus.protocol.ops import Op
from natsbus.protocol.wire import Request
from natsbus.rules.audience import Viewer, audience_of, is_private, token_of, viewer
from natsbus.rules.decision import Actor
from natsbus.rules.names import member_name
from natsbus.rules.people import MachineRights

ENVELOPE = 640  # bytes kept for a result's other fields


class Call:
    def __init__(self, rooms: RoomRegistry, request: Request, op: Op[Any], origin: str, machine: str) -> None:
        self.rooms = rooms  # not for handlers, which get only the next six
        self.site = rooms.site
        self.settings = rooms.settings
        self.directory = rooms.directory
        self.services = rooms.services
        self.people = rooms.people
        self.consent = rooms.consent
        self.request = request
        self.op = op
        self.origin = origin  # the caller's site
        self.machine = machine  # with "@site" where that is a linked site
        self.as_person = op.as_person  # it acts as its person, and not as an agent
        self.identity = request.agent or AgentId(request.name, fixed=bool(request.name))
        self.gave_name = bool(request.name) and not getattr(op, "unnamed", False)
        self.sliced = request.view == "mcp" if request.sliced is None else request.sliced
        self.named_room: RoomAccess | None = None  # the one in `op.room`, once the gate has admitted the call
        self.guest_rooms: Set[str] | None = None  # the ids of the only rooms that a guest has
        self.waiter = Waiter()
        self.deadline = monotonic() + op.wait_seconds
        self.cleanup = ExitStack()  # closed when the handler has returned
        self._viewer: tuple[Hashable, Viewer] | None = None

    @classmethod
    def internal(cls, rooms: RoomRegistry, op: Op[Any]) -> "Call":
        """A call by the coordinator itself, through which a background job sees rooms as a handler does."""
        return cls(rooms, Request(os.urandom(8).hex()), op, origin=rooms.site, machine="")

    @property
    def linked(self) -> bool:
        return self.origin != self.site

    @property
    def outsider(self) -> bool:
        """Whether the caller sees only some rooms: a guest, or a linked site."""
        return self.linked or self.guest_rooms is not None

    # Who asks

    @property
    def rights(self) -> MachineRights:
        """What the roster says of its machine now. A parked call thus follows a change."""
        return self.people.rights_of(self.machine)

    @property
    def person(self) -> str:
        """The person whose machine it comes from, or "" for the coordinator's own call."""
        return self.rights.person if self.machine else ""

    @property
    def is_owner(self) -> bool:
        return self.rights.owner

    @property
    def is_token(self) -> bool:
        return self.rights.token

    @property
    def may_act_as_person(self) -> bool:
        return self.rights.as_person

    @property
    def name(self) -> str:
        """The name that it gave, or else its agent's own, as its own site writes it."""
        return self.request.name or self.identity.name

    @property
    def unnamed(self) -> bool:
        """Whether no name was given, with this call or for its agent. In a team it then goes by its role."""
        return not (self.gave_name or self.identity.fixed) or getattr(self.op, "unnamed", False)

    @cached_property
    def actor(self) -> Actor:
        """Whom it acts as outside a room. In one, `RoomAccess.actor` says which member that is."""
        return self._actor(self.name)

    @cached_property
    def agent(self) -> Actor:
        """The agent itself, whatever alias it gave."""
        return self.actor if self.name == self.identity.name else self._actor(self.identity.name)

    def _actor(self, written: str) -> Actor:
        if self.as_person:
            return Actor(PERSON, self.machine, self.person)
        name = member_name(str(FullName.parse(written).seen_from(self.origin)))
        if not name:
            raise BusError("invalid", "No name was given.", f"Pass one with {self.hint.option('as')}.")
        return Actor(str(FullName(name, self.origin).seen_from(self.site)), self.machine)

    @property
    def command_id(self) -> str:
        """The same on every try of this request."""
        return f"{self.machine}/{self.request.id}"

    # The rooms that it may see

    @property
    def viewer(self) -> Viewer:
        """What its machine counts as now. A parked call thus follows a move to another person."""
        known_as = self.rooms.audiences.version, self.machine
        if not self._viewer or self._viewer[0] != known_as:
            self._viewer = known_as, viewer(self.people, self.machine)
        return self._viewer[1]

    @property
    def has_whole_site(self) -> bool:
        """Whether it may learn figures that cover every room, as a site's only person may."""
        is_alone = self.person == self.people.first and not self.people.is_team
        return not self.machine or (is_alone and not self.outsider and not self.is_token)

    def may_see(self, live: LiveRoom) -> bool:
        """The one test of visibility."""
        room = live.room
        if room.deleted or (self.linked and self.origin not in room.shared_with):
            return False
        if self.guest_rooms is not None:
            return live.id in self.guest_rooms
        return not self.machine or not self.viewer.sees.isdisjoint(audience_of(room))

    def may_see_agent(self, agent: ListedAgent) -> bool:
        if self.guest_rooms is not None:
            return False
        return not self.linked or self.origin in agent.listing.shared_with

    def room_with_id(self, room_id: str) -> RoomAccess | None:
        live = self.rooms.get(room_id)
        return RoomAccess(self, live) if live and self.may_see(live) else None

    def visible_rooms(self) -> list[RoomAccess]:
        """All that it may see. Except for a guest this grows with history, so prefer the two below."""
        if self.guest_rooms is not None:
            return self._visible(filter(None, map(self.rooms.get, sorted(self.guest_rooms))))
        return self._selected(self.rooms, "existing")

    def unended_rooms(self) -> list[RoomAccess]:
        return self._selected(self.rooms.unended.values(), "unended")

    def unarchived_rooms(self) -> list[RoomAccess]:
        everyones = chain(self.rooms.unended.values(), self.rooms.closed.values())
        return self._selected(everyones, "unended", "closed")

    def rooms_brought_into(self) -> list[RoomAccess]:
        """Those that it sees although they were opened for others."""
        return self._visible(self.rooms.audiences.rooms(self.viewer.sees, "brought_in").values())

    def count_rooms(self) -> int:
        if self.outsider or self.is_token:
            return len(self.visible_rooms())
        return self.rooms.audiences.count(self.viewer.sees)

    def _selected(self, everyones: Iterable[LiveRoom], *selections: Selection) -> list[RoomAccess]:
        """The index by party spares a caller a walk through other people's conversations."""
        if self.guest_rooms is not None or not self.machine:
            return self._visible(everyones)
        return self._visible(self.rooms.audiences.rooms(self.viewer.sees, *selections).values())

    def _visible(self, rooms: Iterable[LiveRoom]) -> list[RoomAccess]:
        return [RoomAccess(self, live) for live in rooms if self.may_see(live)]

    def own_rooms(self) -> list[RoomAccess]:
        """An access for the caller under each of its names, the least recently active room first.

        Where a name that it gave is a member's, its later calls can reach no other member of that room.
        """
        own = self.actor.name
        return [
            RoomAccess(self, live, member=name)
            for live, name in self.rooms.memberships.of(self.machine, own)
            if self.may_see(live) and (name == own or not (self.gave_name and own in live.room.members))
        ]

    # Spelling things for the caller

    @property
    def hint(self) -> Hints:
        """Spells next steps that concern no room."""
        return Hints(self.request.view)

    @property
    def budget(self) -> int:
        """The bytes that a result has for its rows or its text."""
        return self.request.page - ENVELOPE - len(self.name.encode())

    def shown(self, name: str) -> str:
        """A linked site sees this site's members and machines with their site."""
        if self.linked and name not in ("", SYSTEM) and not FullName.parse(name).site:
            return str(FullName(name, self.site))
        return name

    def shown_entry(self, entry: Entry, works_for: str = "") -> Entry:
        """Only the caller's own person, and one whose task it holds, is shown as its user."""
        if entry.person:
            by = self.people.author_of(entry)
            is_own = not self.machine or by in (self.person, works_for)
            entry = replace(
                entry, person=is_own, by=self.shown(by), sender=PERSON if is_own else by + COLLEAGUE
            )
        if not self.linked:
            return entry
        return replace(entry, sender=self.shown(entry.sender), machine=self.shown(entry.machine))

    # Waiting

    def listen_for_mail(self) -> None:
        """Be woken when something may await the caller in any room, also in one that it joins later."""
        self.listen(mail_key(self.machine, self.actor.name))

    def listen_for_changes(self) -> None:
        """Be woken by any change in the named room, or else in any room that it may see."""
        if self.named_room:
            self.listen(self.named_room.id)
        elif self.guest_rooms is not None:  # which may be granted any room while it waits
            self.listen(ANYTHING)
        else:
            for party in self.viewer.sees:
                self.listen(party_key(party))

    def listen(self, key: Hashable) -> None:
        self.cleanup.enter_context(self.rooms.wakeups.listening(self.waiter, key))

    async def sleep(self) -> bool:
        """Sleep until woken, and say whether to look again: not when the time is up or the wait was ended.

        The room may have been deleted or the member removed meanwhile, so its access is checked again.
        """
        if self.waiter.ended or not await self.waiter.sleep(self.deadline) or self.waiter.ended:
            return False
        if self.named_room:
            self.named_room.check()
        return True

    # Storing

    @property
    def files(self) -> FileStore:
        return self.services[FileStore]

    def pays_for(self, live: LiveRoom) -> bool:
        """Whether a room's files count towards its quota: all but the conversations of others do.

        All of a token's jobs have one quota, and so have all of a linked site's machines.
        """
        room, token = live.room, self.viewer.token
        if not is_private(room) or self.may_see(live) or self.origin in room.shared_with:
            return True
        return bool(token) and token in map(token_of, audience_of(room))

    def require_space(self) -> None:
        """Refuse a write when the disk is nearly full. A retry passes: its first try may be stored."""
        if self.rooms.disk and not self.request.age and not disk.LOG.is_kept(self.rooms.disk):
            raise disk_full()


def disk_full() -> BusError:
    problem = "The hub's disk is full, so nothing was stored. Nothing older was dropped."
    return BusError("unavailable", problem, "Free some space on the hub, or delete rooms.", cause="disk_full")
