"""Path claims."""

from itertools import chain

from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, RoomAccess, handler, now
from natsbus.coordinator.gate.pacing import paced, site_lock
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import claims as ops
from natsbus.rules import aliases, claims
from natsbus.rules.state import Member


@handler
async def claim(access: RoomAccess, op: ops.Claim) -> ops.ClaimList:
    """Compare the globs before the rule runs, since a rule cannot pause."""
    call, wanted = access.call, claims.Wanted()
    op = replace(op, unnamed=op.unnamed or not call.identity.fixed)

    def comparing() -> claims.Steps:
        found = chain(claims.of_others(access.room, access.name, now()), *_elsewhere(access, op).values())
        return wanted.compare(claims.rivals(found, op))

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
            claim
            for claim in claims.in_force(other.room, now())
            if claim.repository and is_another(other.room.members[claim.holder])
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
    found = [claim for access in _rooms(call, op) for claim in _listed(access, op)]
    room = call.named_room.ref if call.named_room else ""
    if not op.paths:
        return ops.ClaimList(room, found, next="Claim paths before you edit them.")
    held: list[ops.PathClaim] = []
    await paced(call, claims.find_covering(found, op.paths, held))
    return ops.ClaimList(room, held, next="Ask the holders, or wait." if held else "Nobody else holds these.")


def _rooms(call: Call, op: ops.Claims) -> list[RoomAccess]:
    if call.named_room:
        return [call.named_room]
    if not op.repository:
        raise BusError("invalid", "No room was given, and this is no repository.", "Name the room.")
    return [access for access in call.unended_rooms() if access.room.claims]


def _listed(access: RoomAccess, op: ops.Claims) -> list[ops.PathClaim]:
    found = claims.in_force(access.room, now())
    if not access.call.named_room:  # a claim from outside any repository concerns its own room alone
        found = claims.in_repository([claim for claim in found if claim.repository], op.repository)
    if not op.paths:
        return found
    member = access.name if access.is_member else ""
    found = claims.in_repository(found, op.repository)
    return [claim for claim in found if not _is_own(access, op, claim, member)]


def _is_own(access: RoomAccess, op: ops.Claims, claim: ops.PathClaim, member: str) -> bool:
    """A command with no name may be a person's, so it owns what a role claimed by name only in a commit."""
    if not access.call.request.onlooker:
        return claim.holder == member
    by_role = aliases.has_role_name(access.room.members[claim.holder])
    if not op.committing:
        return claim.holder == member and (claim.unnamed or not by_role)
    if member or not (claim.repository and op.repository):
        return claim.holder == member
    return (claim.unnamed or by_role) and claim.repository.checkout == op.repository.checkout
