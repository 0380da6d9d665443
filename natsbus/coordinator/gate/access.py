"""The gate: every request passes here, and reaches its handler only with the access that it declares."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar, get_type_hints

from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.gate.lookup import find_room
from natsbus.coordinator.gate.ownership import require_own
from natsbus.coordinator.gate.roles import require_role
from natsbus.coordinator.gate.room_access import RoomAccess
from natsbus.coordinator.gate.unseen import room_to_erase_unread
from natsbus.coordinator.rooms.room import now
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result

__all__ = [
    "HANDLERS",
    "Call",
    "RoomAccess",
    "caller_check",
    "handler",
    "if_gone",
    "now",
    "serve",
]

H = TypeVar("H", bound=Callable[[Any, Any], Awaitable[Result]])
G = TypeVar("G", bound=Callable[[Call, Any], Result | Awaitable[Result]])
CallerCheck = Callable[[Call], Awaitable[None]]


class Handler(NamedTuple):
    op: type[Op[Any]]
    function: Callable[[Any, Any], Awaitable[Result]]
    needs_room: bool


HANDLERS: dict[str, Handler] = {}
_CALLER_CHECKS: list[CallerCheck] = []
_IF_GONE: dict[str, Callable[[Call, Any], Result | Awaitable[Result]]] = {}


def handler(function: H) -> H:
    """Serve the operation that the function's `op` is annotated with.

    Its first parameter is `access`, a `RoomAccess` to the room that the operation names. Where the
    operation needs no room it is `call`, and any room that was named is `call.named_room`.
    """
    parameters = get_type_hints(function)
    HANDLERS[parameters["op"].verb] = Handler(parameters["op"], function, "access" in parameters)
    return function


def if_gone(function: G) -> G:
    """Answer a retry whose first try may have removed the very room or member that the gate looks for."""
    _IF_GONE[get_type_hints(function)["op"].verb] = function
    return function


def caller_check(function: CallerCheck) -> CallerCheck:
    """Run this before the rights of any call are checked. The hub knows who the callers are."""
    _CALLER_CHECKS.append(function)
    return function


async def serve(call: Call, *, by_owner_subject: bool) -> Result:
    """Check a call's access, and run its handler."""
    with call.cleanup:
        for check in _CALLER_CHECKS:
            await check(call)
        _check_rights(call, by_owner_subject=by_owner_subject)
        if call.op.attaches_paths:
            raise BusError(
                "invalid", "The hub cannot read `files` by their paths.", "Upload them, and give `upload`."
            )
        return await _run_handler(call)


async def _run_handler(call: Call) -> Result:
    op = call.op
    _, function, needs_room = HANDLERS[op.verb]
    reference = op.room_ref
    if needs_room or reference.strip():
        try:
            call.named_room = _admit(call, reference)
        except BusError as refusal:
            gone = refusal.code in ("room_not_found", "not_a_member")
            if gone and call.request.age and op.verb in _IF_GONE:
                answer = _IF_GONE[op.verb](call, op)
                return answer if isinstance(answer, Result) else await answer
            raise
    await require_own(call)
    result = await function(call.named_room if needs_room else call, op)
    if call.named_room and call.gave_name and op.is_presence and not op.only_reads:
        await call.named_room.choose()  # only now, since a refusal must change nothing
    return result


def _check_rights(call: Call, *, by_owner_subject: bool) -> None:
    if call.rights.revoked:  # its request was on the way as the server cut it off
        raise BusError(
            "forbidden", "This machine has been revoked.", "Ask the site's owner.", cause="revoked"
        )
    if call.linked and (call.as_person or call.op.local_only):
        raise BusError("forbidden", "A linked site may not do that.", "Ask someone at the room's own site.")
    if call.guest_rooms is not None and not call.op.guests:
        raise BusError(
            "forbidden",
            f"A guest has only its rooms, so it may not use `{call.op.verb}`.",
            "Ask the site's owner.",
        )
    # An owner's credential with no grant gets an error that the client retries, since a restored node adds
    # itself to the roster only a moment after its cluster serves.
    if by_owner_subject and call.settings.replicas > 1 and not (call.is_owner or call.rights.invite):
        fix = "On a node, run `natsbus up`. Any other machine needs a new invite."
        raise BusError("unavailable", f"The site does not list {call.machine} among its machines.", fix)
    # With no roster, only the subject shows that the user's own server lets this machine act as the person.
    if call.op.as_owner and not (call.is_owner and by_owner_subject):
        fix = "Run it on the hub, or on a machine invited with --owner."
        raise BusError("forbidden", f"That needs the owner's credential of site {call.site}.", fix)
    if call.as_person and not (call.may_act_as_person and (by_owner_subject or call.people.has_roster)):
        fix = "Run it on the hub, or on a machine that was invited with --person."
        if call.people.has_roster and not (call.rights.token or call.rights.guest):
            fix += f" Or an owner can run `natsbus machines {call.machine} --person WHO`."
        raise BusError("forbidden", "This machine runs only agents, and may not act as a person.", fix)


def _admit(call: Call, reference: str) -> RoomAccess:
    op = call.op
    if unread := room_to_erase_unread(call):
        return unread
    access = RoomAccess(call, find_room(call, reference))
    require_role(access)
    access.check()
    if op.is_presence and not (op.only_reads and call.request.onlooker) and op.access != "joiner":
        access.touch()  # a join counts once it is accepted
    return access
