"""Path claims."""

from itertools import chain

from msgspec.structs import replace

from natsbus.coordinator.rooms.access import Call, RoomAccess, handler, now
from natsbus.coordinator.rooms.pacing import paced, site_lock
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import claims as ops
from natsbus.rules import claims, role_seats
from natsbus.rules.state import Member


@handler
async def claim(access: RoomAccess, op: ops.Claim) -> ops.ClaimList:
    """Compare the globs before the rule runs, since a rule cannot pause."""
    call, wanted = access.call, claims.Wanted()
    op = replace(op, unnamed=op.unnamed or not call.identity.fixed)

    def comparing() -> claims.Steps:
        leases = chain(claims.of_others(access.room, access.name, now()), *_elsewhere(access, op).values())
        return wanted.compare(claims.rivals(leases, op))

    await paced(call, wanted.read(op.globs))
    await paced(call, comparing())
    async with site_lock(call, "claims"):  # now no new claim can come before this one
        await paced(call, comparing())
        await access.commit(claims.claim, op, wanted, _elsewhere(access, op))
    own = claims.held_by(access.room, access.name, now())
    return ops.ClaimList(access.ref, own, next="Claim them again to renew, and release them when done.")


def _elsewhere(access: RoomAccess, op: ops.Claim) -> dict[str, list[ops.PathClaim]]:
    """Other agents' claims in the other rooms, by room. A claim outside any repository stays in its room."""
    own = access.room.members.get(access.name)
    if not (own and op.repository):
        return {}

    def is_another(holder: Member) -> bool:
        return (holder.machine, holder.agent or holder.name) != (own.machine, own.agent or own.name)

    return {
        other.ref: [
            lease
            for lease in claims.in_force(other.room, now())
            if lease.repository and is_another(other.room.members[lease.holder])
        ]
        for other in access.call.unended_rooms()
        if other.room.claims and other.id != access.id
    }


@handler
async def release(access: RoomAccess, op: ops.Release) -> ops.ClaimList:
    await access.commit(claims.release, op.globs, op.repository)
    own = claims.held_by(access.room, access.name, now())
    return ops.ClaimList(access.ref, own, next="You still hold these." if own else "You hold nothing here.")


@handler
async def list_claims(call: Call, op: ops.Claims) -> ops.ClaimList:
    leases = [lease for access in _rooms(call, op) for lease in _listed(access, op)]
    room = call.named_room.ref if call.named_room else ""
    if not op.paths:
        return ops.ClaimList(room, leases, next="Claim paths before you edit them.")
    held: list[ops.PathClaim] = []
    await paced(call, claims.find_covering(leases, op.paths, held))
    return ops.ClaimList(room, held, next="Ask the holders, or wait." if held else "Nobody else holds these.")


def _rooms(call: Call, op: ops.Claims) -> list[RoomAccess]:
    if call.named_room:
        return [call.named_room]
    if not op.repository:
        raise BusError("invalid", "No room was given, and this is no repository.", "Name the room.")
    return [access for access in call.unended_rooms() if access.room.claims]


def _listed(access: RoomAccess, op: ops.Claims) -> list[ops.PathClaim]:
    leases = claims.in_force(access.room, now())
    if not access.call.named_room:  # a claim from outside any repository concerns its own room alone
        leases = claims.in_repository([lease for lease in leases if lease.repository], op.repository)
    if not op.paths:
        return leases
    seat = access.name if access.is_member else ""
    leases = claims.in_repository(leases, op.repository)
    return [lease for lease in leases if not _is_own(access, op, lease, seat)]


def _is_own(access: RoomAccess, op: ops.Claims, lease: ops.PathClaim, seat: str) -> bool:
    """A command with no name may be a person's, so it owns what a role claimed by name only in a commit."""
    if not access.call.request.onlooker:
        return lease.holder == seat
    by_role = role_seats.is_role_seat(access.room.members[lease.holder])
    if not op.committing:
        return lease.holder == seat and (lease.unnamed or not by_role)
    if seat or not (lease.repository and op.repository):
        return lease.holder == seat
    return (lease.unnamed or by_role) and lease.repository.checkout == op.repository.checkout
