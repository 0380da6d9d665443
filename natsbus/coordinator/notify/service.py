"""The coordinator's job that sends each need once it has stood for a minute."""

import asyncio
from collections import Counter
from time import monotonic

import structlog
from msgspec import DecodeError, json

from natsbus.coordinator.gate.access import Call, now
from natsbus.coordinator.notify.note import RoomNeed, note_for
from natsbus.coordinator.notify.sender import Sender, destinations, send_test, service_name
from natsbus.coordinator.replies.needs import room_needs
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.storage.jetstream import StoreError, bucket
from natsbus.coordinator.storage.layout import NOTIFIED
from natsbus.coordinator.supervision import service
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.person import Needs
from natsbus.rules.audience import has_person
from natsbus.rules.needs import STALLED_AFTER

DESCRIPTION = "natsbus: the needs that each notification URL has been sent"

# All in seconds.
LOOK_EVERY = 2.0
STANDING = 60.0  # a need that is answered sooner is never sent
BURST = 10.0  # needs that came this soon after the first wait to share its note
PAUSE = 30.0  # between two notes to one service; it doubles with each failure
LONGEST_PAUSE = 1800.0
LAST_CHANCE = 2.0  # for a try that is under way when the coordinator stops

log = structlog.get_logger()


class StandingNeeds:
    """The site's needs, and since when this coordinator has seen each."""

    def __init__(self, rooms: RoomRegistry) -> None:
        self._rooms = rooms
        self.by_key: dict[str, RoomNeed] = {}
        self.since: dict[str, float] = {}

    async def look(self) -> None:
        found = {}
        moment = now()
        for access in Call.internal(self._rooms, Needs()).unended_rooms():
            for need in await room_needs(access, moment, everyones=True):
                each = RoomNeed(access.id, access.room.subject, need, access.room.key)
                if has_person(self._rooms.people, access.room, need.person):  # a note holds its text
                    found[each.key] = each
            await asyncio.sleep(0)
        self.by_key = found
        self.since = {key: self.since.get(key, monotonic()) for key in found}

    def due(self, person: str, sent: set[str]) -> list[RoomNeed]:
        """The needs for a person's next note, the questions first, or none if it is not time yet."""
        theirs = (key for key, each in self.by_key.items() if each.need.person == person and key not in sent)
        ages = {key: monotonic() - self.since[key] for key in theirs}
        oldest = max(ages.values(), default=0)
        if any(oldest - BURST <= age < STANDING for age in ages.values()):
            return []
        ripe = [self.by_key[key] for key, age in ages.items() if age >= STANDING]
        return sorted(ripe, key=lambda each: each.need.kind != "question")


class Destination:
    """A person's URL, and the needs sent to it. They are stored, so that a failover sends none again."""

    def __init__(self, rooms: RoomRegistry, person: str, number: int, url: str) -> None:
        self._rooms = rooms
        self._person = person
        self._number = number
        self._url = url
        key = str(number) if person == rooms.people.first else f"{person}.{number}"
        self._stream, self._subject = bucket(NOTIFIED, key)
        self._sent: set[str] = set()
        # What an earlier coordinator sent. A need that comes of silence takes time to show again.
        self._inherited: set[str] = set()
        self._inherited_until = monotonic() + rooms.settings.stale_after + STALLED_AFTER.total_seconds()

    async def serve(self, needs: StandingNeeds) -> None:
        loaded = False
        pause = PAUSE
        while True:
            await asyncio.sleep(LOOK_EVERY)
            try:
                if not loaded:
                    await self._load()
                    loaded = True
                await self._forget_settled(needs)
                if not (due := needs.due(self._person, self._sent)):
                    continue
                failure = await self._send_to_the_end(due)
            except (StoreError, OSError) as error:
                failure = str(error)
            if failure:
                log.warning(
                    "note not sent",
                    person=self._person,
                    url=self._number,
                    service=service_name(self._url),
                    why=failure,
                )
            await asyncio.sleep(pause if failure else PAUSE)
            pause = min(2 * pause, LONGEST_PAUSE) if failure else PAUSE

    async def _send_to_the_end(self, due: list[RoomNeed]) -> str:
        """If the coordinator stops, let a try finish, so that the next repeats no note that arrived."""
        sending = asyncio.create_task(self._send(due))
        try:
            return await asyncio.shield(sending)
        finally:
            await asyncio.wait([sending], timeout=LAST_CHANCE)
            sending.cancel()

    async def _send(self, due: list[RoomNeed]) -> str:
        """Needs count as sent only once the service has taken them, so a crash loses no note."""
        with Sender() as sender:
            failure = await sender.send(self._url, note_for(self._rooms.site, due))
        _note_outcome(self._rooms, self._person, self._url, failure)
        if not failure:
            self._sent |= {each.key for each in due}  # even if the store then fails
            await self._store(self._sent)
        return failure

    async def _forget_settled(self, needs: StandingNeeds) -> None:
        """A need that comes again after it was settled, such as a second pause, is a new one."""
        self._inherited -= needs.by_key.keys()
        if monotonic() > self._inherited_until:
            self._inherited.clear()
        kept = {key for key in self._sent if key in needs.by_key or key in self._inherited}
        if kept != self._sent:
            await self._store(kept)

    async def _load(self) -> None:
        await self._rooms.store.ensure_bucket(NOTIFIED, DESCRIPTION)
        stored = await self._rooms.store.last(self._stream, self._subject)
        try:
            self._sent = json.decode(stored.data, type=set[str]) if stored else set()
        except DecodeError:  # deleted or damaged, which costs one repeated note
            self._sent = set()
        self._inherited = set(self._sent)

    async def _store(self, sent: set[str]) -> None:
        await self._rooms.store.ensure_bucket(NOTIFIED, DESCRIPTION)
        await self._rooms.store.write(self._subject, json.encode(sorted(sent)))
        self._sent = sent


def _note_outcome(rooms: RoomRegistry, person: str, url: str, failure: str) -> None:
    rooms.health.last_notes[person or rooms.people.first, url] = failure


async def try_destinations(call: Call) -> list[str]:
    """Send a test to each of the hub's URLs, and give for each why it failed, or ""."""
    urls = destinations(call.settings.notify)
    failures = await send_test(urls)
    for (person, url), failure in zip(urls, failures, strict=True):
        _note_outcome(call.rooms, person, url, failure)
    return failures


@service
async def send_notes(rooms: RoomRegistry) -> None:
    """Each URL has a task of its own, so that a dead service delays no other."""
    urls = destinations(rooms.settings.notify)
    numbers: Counter[str] = Counter()  # by person, so that another's new URL renumbers none of theirs
    needs = StandingNeeds(rooms)
    async with asyncio.TaskGroup() as group:
        for named, url in urls:
            numbers[person := named or rooms.people.first] += 1
            group.create_task(Destination(rooms, person, numbers[person], url).serve(needs))
        while urls:
            try:
                await needs.look()
            except (StoreError, BusError) as error:  # such as a room that was deleted meanwhile
                log.warning("needs not read", error=type(error).__name__, code=error.code)  # and no room's id
            await asyncio.sleep(LOOK_EVERY)
