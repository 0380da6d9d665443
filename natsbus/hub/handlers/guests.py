"""Giving a guest or a token a room, and taking it away."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, RoomAccess, handler
from natsbus.hub.auth import admission
from natsbus.hub.auth.inviting import Issuer, require_own
from natsbus.hub.auth.roster import Grant, Roster
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import machines as ops
from natsbus.protocol.wire import token
from natsbus.rules import audience, members
from natsbus.rules.decision import Decision


def _remove_members(decision: Decision, machine: str) -> None:
    joined = decision.room.members.values()
    members.remove(decision, [one.name for one in joined if without_job(one.machine) == machine])


def _grantee(call: Call, roster: Roster, name: str) -> Grant:
    known = roster.machines.get(name)
    if not known or known.revoked:
        raise BusError(
            "invalid", f"There is no guest or token called {name}.", "`natsbus machines` lists them."
        )
    require_own(call, name, known)
    if not known.guest and (known.all_rooms or not known.token):
        fix = "To limit it, revoke it, and make its invite or token again with --room."
        raise BusError("invalid", f"{name} is no guest: it has every room.", fix)
    return known


@handler
async def grant(access: RoomAccess, op: ops.GrantRoom) -> ops.Granted:
    """A guest's rooms are in the roster. A token's are in the rooms' own logs, since it also opens some."""
    call = access.call
    issuer = Issuer(call)
    name = token(op.machine.strip(), "machine")

    def change(roster: Roster) -> None:
        known = _grantee(call, roster, name)
        keys = [key for key in admission.existing_keys(call, known) if key != access.room.key]
        if not op.stop:
            keys.append(access.room.key)
        if len(keys) > admission.GUEST_ROOMS:
            problem = f"A guest has at most {admission.GUEST_ROOMS} rooms."
            raise BusError("too_large", problem, "Take some away with --stop.")
        roster.machines[name] = replace(known, rooms=tuple(keys))

    def grant_to_token(decision: Decision) -> None:
        party = audience.viewer(decision.people, name).token
        if op.stop:
            audience.hide_from(decision, party)
            _remove_members(decision, name)
        else:
            audience.show_to(decision, party)

    known = _grantee(call, await issuer.roster_store.read(), name)
    if known.guest:
        await issuer.change(change)
        known = (await issuer.roster_store.read()).machines.get(name, known)
        has_room = access.room.key in (known.rooms or ())  # which a later command may have changed
        if not has_room:
            await access.commit(_remove_members, name)
    else:
        await access.commit(grant_to_token)
        has_room = not op.stop
    step = f"Its agents can now join {access.id}." if has_room else f"It can no longer see {access.id}."
    return ops.Granted(name, admission.room_ids(call, name, known) or [], next=step)
