"""Finding the room that a caller named, among those that it may see."""

import unicodedata
from difflib import get_close_matches
from heapq import nlargest
from operator import attrgetter

from natsbus.coordinator.gate.agents import address_of, agents_called
from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.rooms.room import LiveRoom
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import split_room


def find_room(call: Call, reference: str) -> LiveRoom:
    """By id, else by a topic's name, else, where that is allowed, by the start of one room's id."""
    rooms = call.rooms
    name, site = split_room(reference)
    if site in ("", call.site):
        if (live := rooms.get(name)) and call.may_see(live):
            return live
        for live in (*rooms.topics(unicodedata.normalize("NFC", name)), rooms.get(name.lower())):
            if live and call.may_see(live):
                return live
        if name and call.request.room_prefix and not call.op.destroys and (live := _by_prefix(call, name)):
            return live
    for_you = " for you" if call.linked else ""
    problem = f"Site {call.site} has no room called {reference!r}{for_you}."
    step = f"{call.hint('list')} shows the rooms."
    if agents := agents_called(call, name):
        shown = call.shown(address_of(call, agents[0]))
        step = f"{shown} is an agent: write to it with {call.hint.ask(shown)}. {step}"
    elif meant := _similar_name(call, name):
        step = f"Did you mean {meant!r}? {step}"
    elif call.rights.token and not call.rights.all_rooms:
        grant = f"natsbus grant {without_job(call.machine)} ROOM"
        step += f" This token has only some, and whoever made it can add one with `{grant}`."
    raise BusError("room_not_found", problem, step)


def _by_prefix(call: Call, prefix: str) -> LiveRoom | None:
    found = [access.id for access in call.visible_rooms() if access.id.startswith(prefix.lower())]
    if len(found) > 1:
        problem = f"{len(found)} rooms start with {prefix!r}: {some_of(found, 5)}."
        raise BusError("room_not_found", problem, "Give more of the id.")
    return call.rooms.get(found[0]) if found else None


def _similar_name(call: Call, name: str) -> str:
    """Suggest a room for a mistyped or cut name. Only few and short ones are compared, to stay cheap."""
    if not 2 < len(name) <= 80:
        return ""
    recent = nlargest(50, (access.room for access in call.unarchived_rooms()), key=attrgetter("active_at"))
    names = [room.subject if room.kind.named else room.id for room in recent]
    longer = [other for other in names if other.startswith(name)]
    similar = longer or get_close_matches(name, names, n=1, cutoff=0.8)
    return similar[0] if similar else ""
