"""All that a handler may do with a room: commit a rule, read entries and facts, and use its own cursor."""

import os
import secrets
import unicodedata
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, get_type_hints

import msgspec
from msgspec.structs import replace

from natsbus.coordinator.directory import Program
from natsbus.coordinator.rooms.cursors import MemberCursor
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.coordinator.rooms.seats import ParkedAsk, Seat, WaitKind
from natsbus.jobs import share_a_token
from natsbus.protocol.entries import COLLEAGUE, PERSON, Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.files import Upload
from natsbus.protocol.ops.steering import RoleOp
from natsbus.protocol.seqs import before_last
from natsbus.rules import aliases, audience, members, tasks
from natsbus.rules.decision import Actor, Attendance, Decision, member_of, require_own_name
from natsbus.rules.events import RoomOpened
from natsbus.rules.keys import Posted
from natsbus.rules.same_content import require_same_content
from natsbus.rules.state import Room

if TYPE_CHECKING:
    from natsbus.coordinator.gate.call import Call

LATEST = 20  # the most entries that a joiner is shown from a room's end

P = ParamSpec("P")
T = TypeVar("T")


def new_token() -> str:
    """A reclaim token for a new member. Rules draw no random numbers."""
    return secrets.token_hex(16)


class RoomAccess:
    """One caller's view of one room that it may see."""

    __slots__ = ("_actor", "_live", "_opening", "_seat", "call")

    def __init__(
        self, call: "Call", live: LiveRoom, opening: RoomOpened | None = None, *, member: str = ""
    ) -> None:
        """With `opening`, the room need not exist: the first commit opens it."""
        self.call = call
        self._opening = opening
        self._live = live
        self._actor = Actor(member, call.machine) if member else None
        self._seat: Seat | None = None

    @property
    def id(self) -> str:
        return self._live.id

    @property
    def room(self) -> Room:
        """Its state now."""
        if self._opening and not self._live.log.room:
            return self._opening.room()
        return self._live.room

    @property
    def attendance(self) -> Attendance:
        return self._live.attendance

    @property
    def seats(self) -> Mapping[str, Seat]:
        """Each member's presence and cursor, to look at."""
        return self._live.seats

    @property
    def version(self) -> int:
        """A number that grows with each record in its log."""
        return self._live.log.length

    @property
    def redactions(self) -> int:
        return self._live.redactions

    @property
    def floor(self) -> int:
        return self.call.rooms.numbering.floor_of(self.room)

    # The caller

    @property
    def actor(self) -> Actor:
        """The member that the caller is here, or would join as. It is found once, and then never changes."""
        if not self._actor:
            member = self._find_member()
            self._actor = Actor(member, self.call.machine) if member else self.call.actor
        return self._actor

    def _find_member(self) -> str:
        """A name that was given is taken as it is, if it is a member's or is joining a room with no roles."""
        call, op, room = self.call, self.call.op, self.room
        joins_by_name = op.access == "joiner" and not room.kind.roles
        if call.as_person or (call.gave_name and (call.actor.name in room.members or joins_by_name)):
            return ""
        role = op.role.strip().lower() if isinstance(op, RoleOp) and not call.gave_name else ""
        if role and call.unnamed and op.access == "member":
            return aliases.name_to_act_as(room, call.actor, role)
        return aliases.name_of(room, call.actor, role)

    def as_member(self, name: str) -> "RoomAccess":
        return RoomAccess(self.call, self._live, member=name)

    async def choose(self) -> None:
        """Record that the caller's agent goes by this member here, also in calls that give no name."""
        if self.is_member and aliases.name_of(self.room, self.call.agent) != self.name:
            await self._live.apply(partial(aliases.choose, name=self.name, agent=self.call.agent))

    @property
    def name(self) -> str:
        return self.actor.name

    @property
    def own_name(self) -> str:
        """The caller's name here as its own site writes it, or "" for the person or a caller with none."""
        return "" if self.call.as_person or not self.call.name else FullName.parse(self.name).name

    @property
    def is_member(self) -> bool:
        if self.call.as_person or not self.call.name:
            return False
        member = self.room.members.get(self.name)
        return bool(member and member.machine == self.call.machine)

    @property
    def joins(self) -> bool:
        """Whether a commit makes the caller a member."""
        call = self.call
        if call.as_person:
            return False
        return call.op.access == "joiner" or (call.op.admits_opener and self._is_unjoined_opener())

    def _is_unjoined_opener(self) -> bool:
        return self.call.request.joins_opened and self.room.opener == (self.name, self.call.machine)

    @property
    def has_cursor(self) -> bool:
        return bool(self._seat) or self.is_member

    @property
    def cursor(self) -> MemberCursor:
        """The caller's own. Once taken it is kept, so it outlasts a leave that lands beside this call."""
        return (self._seat or self._take_seat()).cursor

    def check(self) -> None:
        """Refuse a caller that lacks the access which its operation declares."""
        call, op = self.call, self.call.op
        if not call.may_see(self._live):
            raise BusError("room_not_found", f"{self.ref} is gone.", "Open another room.")
        if call.as_person:
            return
        exempt = self.joins or (op.open_in_topics and self.room.kind.named)
        if self._seat or (op.access == "member" and not exempt):
            self._take_seat()
        elif (op.is_write or exempt) and not op.joining.reclaim_token:  # the rule checks a token
            self._require_own_name(self.room)

    def _require_own_name(self, room: Room) -> None:
        """Refuse a name that another machine holds. A token's jobs may all post to a topic under one name."""
        holder = room.members.get(self.name)
        is_post = self.call.op.open_in_topics and room.kind.named
        if not (holder and is_post and share_a_token(holder.machine, self.call.machine)):
            require_own_name(room, self.actor)

    def touch(self) -> None:
        """Count this call as a sign of life, if the caller is a member."""
        if self.is_member:
            self._live.touch(self.name)

    def _take_seat(self) -> Seat:
        member_of(self.room, self.actor, self.hint)
        seat = self._live.seats[self.name]
        if seat is not self._seat:
            self._seat = seat
            room, received = self.call.request.handed or ("", 0)
            if room == self.ref:
                seat.cursor.note_report(received)
        return seat

    # Spelling things for the caller

    @property
    def ref(self) -> str:
        """Its id, with the site where the caller needs that."""
        call = self.call
        return str(FullName(self.id, call.site)) if call.linked or call.request.qualify else self.id

    @property
    def hint(self) -> Hints:
        """Spells the caller's own next steps here."""
        return self.hint_for(self.own_name)

    def hint_for(self, name: str = "") -> Hints:
        return Hints(self.call.request.view, self.ref, name)

    def member_name(self, written: str) -> str:
        """The room's own spelling of a name that the caller gave."""
        name = str(FullName.parse(unicodedata.normalize("NFC", written.strip())).seen_from(self.call.site))
        if name.endswith(COLLEAGUE):  # as a person's post showed its sender
            return PERSON
        at_callers_site = str(FullName(name, self.call.origin))
        known = self.room.members
        return at_callers_site if name not in known and at_callers_site in known else name

    # Reading

    @property
    def budget(self) -> int:
        """The bytes for a page's entries. `next` may name the room five times, and seqs may be long."""
        return self.call.budget - 5 * len(self.ref) - 8 * (len(str(self.room.head)) - 1)

    async def read(self, after: int, through: int | None = None) -> AsyncIterator[Entry]:
        """The entries after a seq, as the caller is shown them."""
        async for entry in self._live.entries(after, through):
            yield self._shown(entry)

    async def entry(self, seq: int, *, unmasked: bool = False) -> Entry:
        """`unmasked` is for a need, whose person must read what is hidden from their agents."""
        return self._shown(await self._live.entry(seq), unmasked=unmasked)

    async def first_unread(self, name: str) -> Entry | None:
        async for entry in self._live.entries(self.seats[name].cursor.seq):
            if entry.is_for(name):
                return self._shown(entry)
        return None

    def _shown(self, entry: Entry, *, unmasked: bool = False) -> Entry:
        if entry.hidden_from and not unmasked:
            entry = self.call.consent.masked(entry, self.call.machine)
        in_team = entry.person and self.room.work.active and self.is_member
        task = tasks.held_by(self.room, self.name) if in_team else None
        return self.call.shown_entry(entry, (task.person or self.call.people.first) if task else "")

    def agent_state(self, name: str) -> str:
        """A member's state in the directory, or "" where the caller sees no listing of it."""
        agent = self._live.listed_agent(name)
        if not (agent and self.call.may_see_agent(agent)):
            return ""
        return self.call.rooms.judge.state(agent)

    async def fact(self, key: str) -> Any:
        return await self._live.log.facts.get(key)

    def walk(self, key: str, depth: int, *, backward: bool = False) -> AsyncIterator[int]:
        """The seqs in a list that `rules.seq_index` keeps."""
        return self._live.log.facts.walk(key, depth, backward=backward)

    # Waiting

    def park(self, kind: WaitKind | ParkedAsk) -> None:
        """Wait at the caller's seat until the call ends. An older wait of that kind is superseded."""
        seat, waiter = self._take_seat(), self.call.waiter
        older = seat.waits.get(kind)
        if older is waiter or waiter.ended:
            return
        if older:
            older.end("superseded")
        seat.waits[kind] = waiter
        self.call.cleanup.callback(self._unpark, seat, kind)

    def park_ask(self, question: int) -> None:
        self.park(ParkedAsk(question))

    def attend(self) -> None:
        """Count the caller as its seat's runner, which runs until the call ends."""
        seat = self._take_seat()
        seat.runner = seat.runner or Program(running=True)
        self.call.cleanup.enter_context(seat.runner.calling(self.call.waiter))
        self.call.cleanup.callback(self.touch)
        if agent := self._live.listed_agent(self.name):
            agent.last_command = -inf  # those commands were the runner's, which says by itself when it ends

    def _unpark(self, seat: Seat, kind: WaitKind | ParkedAsk) -> None:
        if seat.waits.get(kind) is self.call.waiter:
            del seat.waits[kind]
            self.touch()

    # Writing

    async def commit(
        self, rule: Callable[Concatenate[Decision, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Apply a rule in one record, at most once however often the request is tried, and give its outcome.

        A `joiner` joins in that same record, so a refusal leaves it outside. The rule of a keyed operation
        takes that operation first, and gives `Posted`.
        """
        call, op = self.call, self.call.op
        if not call.as_person:  # the owner must still be able to delete rooms to make space
            call.require_space()
        joins = self.joins
        was_member = self.is_member
        start = await self._start_of_reading() if joins else None

        upload: Upload | None = getattr(op, "upload", None)
        if upload:
            await call.files.prepare(call.machine, upload, self.id)

        def decide(decision: Decision) -> T:
            if joins:
                if not call.outsider:  # to whom one of its people has shown the room
                    audience.require_asked(decision, call.agent)
                first = decision.room.head if start is None else start
                members.join(decision, op.joining, new_token(), first)
                if call.gave_name:
                    aliases.choose(decision, self.name, call.agent)
            elif not call.as_person:
                self._require_own_name(decision.room)
            decision.upload = upload
            outcome = rule(decision, *args, **kwargs)
            if upload and decision.attached:
                call.files.require_prepared(call.machine, upload, self.id)
            return outcome

        decider = self._live.decider(self.actor, decide, self.hint, self._opening)
        if op.idempotent:
            done = await self._live.log.commit(os.urandom(8).hex(), decider)
        else:
            done = await self._live.log.commit(call.command_id, decider, call.request.age)
        if upload:
            call.files.note_committed(call.machine, upload)
        if joins and self.is_member:
            cursor = self.cursor
            self.touch()
            if not was_member:
                await cursor.recount()
        outcome: T = await self._replayed(done.outcome, rule, args) if done.replayed else done.outcome
        return outcome

    async def _replayed(self, stored: object, rule: Callable[..., object], args: tuple[Any, ...]) -> Any:
        """The outcome that an earlier try stored as plain JSON, in the type that its rule returns."""
        outcome = msgspec.convert(msgspec.to_builtins(stored), get_type_hints(rule)["return"])
        if isinstance(outcome, Posted) and self._has_retry_key():
            require_same_content(args[0], await self.entry(outcome.seq), getattr(args[0], "upload", None))
            return replace(outcome, duplicate=True)
        return outcome

    def _has_retry_key(self) -> bool:
        """Whether the key is one that an `unconfirmed` gave, which stands for the first try's request id."""
        op = self.call.op
        return op.keyed and getattr(op, "key", "").endswith(self.call.request.id)

    async def _start_of_reading(self) -> int | None:
        """The seq after which a new member reads, or None for the room's head as it joins.

        By default a chat is read whole, and other kinds from their latest page.
        """
        start = self.call.op.joining.start
        if start == "next" or self.name in self.seats:
            return None
        if start == "first" or self.room.kind.read_whole:
            return 0
        head, gaps, bytes_left = self.room.head, self.room.gaps, self.budget
        earliest = before_last(LATEST, head, gaps)
        for entry in reversed([entry async for entry in self.read(earliest, head)]):
            bytes_left -= len(msgspec.json.encode(entry)) + 1
            if bytes_left < 0:
                return min(entry.seq, before_last(1, head, gaps))
        return earliest
