"""Searching."""

import unicodedata

from msgspec import json
from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, RoomAccess, handler
from natsbus.coordinator.replies import paging
from natsbus.coordinator.search import indexing
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.search import Found, Hit, Search


@handler
async def search(call: Call, op: Search) -> Found:
    found = await indexing.query(call, op, _senders(call, op.sender))
    hits = [  # a room may have been deleted or unshared while the index was asked
        await _shown(access, hit, details=op.details)
        for hit in found.results
        if (access := call.room_with_id(hit.room))
    ]
    found.results, more = paging.fitting(call, hits)
    found.more |= more
    found.next = _next(call, found)
    if found.results:
        found.results[-1] = _cut(found.results[-1], call.request.page - len(json.encode(found)))
    return found


def _senders(call: Call, name: str) -> list[str] | None:
    """The spellings under which the log may have a name that the caller gave."""
    name = unicodedata.normalize("NFC", name.strip())
    if not name:
        return None
    return [str(FullName.parse(name).seen_from(call.site)), str(FullName(name, call.origin))]


async def _shown(access: RoomAccess, hit: Hit, *, details: bool) -> Hit:
    subject = access.room.subject if details else ""
    hit = replace(hit, room=access.ref, sender=access.call.shown(hit.sender), subject=subject)
    if not hit.person:
        return hit
    entry = await access.entry(hit.seq)  # the index knows that a person posted it, but not who
    return replace(hit, sender=entry.sender, person=entry.person, by=entry.by)


def _cut(hit: Hit, spare: int) -> Hit:
    """A lone hit may be larger than the page."""
    if spare >= 0 or not hit.body:
        return hit
    size = len(json.encode(hit.body)) + spare - len(',"truncated":true')
    return replace(hit, body=paging.cut(hit.body, size), truncated=True)


def _next(call: Call, found: Found) -> str:
    steps = []
    if found.fell_back:
        steps.append("It fell back to words.")
    if found.partial:
        steps.append("Not everything was searched: ask again shortly, or narrow it by room or date.")
    if found.results:
        best = found.results[0]
        recap = Hints(call.request.view, best.room)("recap", after=best.seq - 1)
        steps.append(f"Read on from the first hit with {recap}.")
        if found.more:
            steps.append("Add words to narrow it.")
    elif not found.partial:
        steps.append("Nothing matched. Try fewer or other words; they match whole.")
    return " ".join(steps)
