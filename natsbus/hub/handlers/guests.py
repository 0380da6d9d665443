"""Giving a guest a room, and taking it away."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import RoomAccess, handler
from natsbus.hub.auth import admission
from natsbus.hub.auth.inviting import Issuer, require_own
from natsbus.hub.auth.roster import Roster
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import machines as ops
from natsbus.protocol.wire import token
from natsbus.rules import members
from natsbus.rules.decision import Decision

MAX_ROOMS = 100


def _remove_guest(decision: Decision, guest: str) -> list[str]:
    joined = decision.room.members.values()
    return members.remove(decision, [one.name for one in joined if without_job(one.machine) == guest])


@handler
async def grant(access: RoomAccess, op: ops.GrantRoom) -> ops.Granted:
    call = access.call
    issuer = Issuer(call)
    name = token(op.machine.strip(), "machine")

    def change(roster: Roster) -> None:
        known = roster.machines.get(name)
        if not known or known.revoked:
            raise BusError("invalid", f"There is no guest called {name}.", "`natsbus machines` lists them.")
        require_own(call, name, known)
        if known.rooms is None:
            fix = "To limit it, revoke it, and make its invite or token again with --room."
            raise BusError("invalid", f"{name} is no guest: it has every room.", fix)
        kept = [room for room in admission.room_ids(call, known) or () if room != access.id]
        keys = list(admission.room_keys(call, kept) or ())
        if not op.stop:
            keys.append(access.room.key)
        if len(keys) > MAX_ROOMS:
            raise BusError(
                "too_large", f"A guest has at most {MAX_ROOMS} rooms.", "Take some away with --stop."
            )
        roster.machines[name] = replace(known, rooms=tuple(keys))

    await issuer.change(change)
    known = (await issuer.roster_store.read()).machines.get(name)
    ids = (admission.room_ids(call, known) if known else None) or []
    if access.id in ids:
        return ops.Granted(name, ids, next=f"Its agents can now join {access.id}.")
    await access.commit(_remove_guest, name)
    return ops.Granted(name, ids, next=f"It can no longer see {access.id}.")
