"""Revoking a machine, a token or a whole person."""

import structlog

from natsbus.coordinator.gate.access import Call, handler, now
from natsbus.hub.auth.inviting import Issuer, require_own, withdraw_invites
from natsbus.hub.auth.roster import Roster
from natsbus.hub.leavers import remove_leavers_for
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import machines as ops
from natsbus.protocol.people import person_name
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import token

log = structlog.get_logger()


@handler
async def revoke(call: Call, op: ops.Revoke) -> ops.Revoked:
    if op.person:
        return await _revoke_person(call, person_name(op.person))
    return await _revoke_machine(call, token(op.machine.strip(), "machine"))


async def _revoke_machine(call: Call, name: str) -> ops.Revoked:
    issuer = Issuer(call)

    def mark_revoked(roster: Roster) -> list[str]:
        if name not in issuer.machines(roster) and name in call.people.names - {call.people.first}:
            step = f"`natsbus revoke --person {name}` cuts off all their machines."
            step += " `natsbus machines` lists them."
            raise BusError("invalid", f"{name} is a person, not a machine.", step)
        grant = issuer.machine(roster, name)
        require_own(call, name, grant)
        if grant.hub:
            problem = f"{name} is a hub of this site and holds its signing keys, so it cannot be revoked."
            raise BusError("invalid", problem, "To shut it out, start a new site.")
        if name == call.machine:
            raise BusError("invalid", "A machine cannot revoke itself.", "Run this on the hub.")
        roster.revoke(name, now())
        return withdraw_invites(roster, name)

    withdrawn = await issuer.change(mark_revoked)
    if withdrawn is not None:
        log.info("revoked", by=call.person, on=call.machine, machine=name, withdrawn=withdrawn)
    await issuer.enforce()
    rights = call.people.rights_of(name)
    if rights.revoked:  # else this try is late
        await call.directory.forget_machine(name)
    step = "It is cut off. Its members stay in their rooms until `natsbus evict ROOM NAME` or a prune."
    if rights.token:
        step = "Its jobs are cut off, and leave their rooms within seconds."
    return ops.Revoked(name, withdrawn or [], next=step)


async def _revoke_person(call: Call, person: str) -> ops.Revoked:
    """One write shuts out all that is theirs, so no machine of theirs can act between two steps."""
    issuer = Issuer(call)

    def mark_left(roster: Roster) -> list[str]:
        if person == roster.first_person:
            problem = f"{person} has the hub, which holds the site's signing keys, so they cannot be revoked."
            raise BusError("invalid", problem, "Revoke their other machines by name.")
        if person == call.person:
            raise BusError("invalid", "A person cannot revoke themselves.", "Run this on the hub.")
        theirs = roster.machines_of(person)
        if not (theirs or person in roster.left):
            raise BusError(
                "invalid", f"There is no person called {person}.", "`natsbus machines` lists them."
            )
        withdrawn = [name for machine in theirs for name in withdraw_invites(roster, machine)]
        roster.revoke_person(person, now())
        return withdrawn

    withdrawn = await issuer.change(mark_left)
    roster = await issuer.roster_store.read()
    theirs = roster.machines_of(person)
    if withdrawn is not None:
        log.info(
            "revoked", by=call.person, on=call.machine, person=person, machines=theirs, withdrawn=withdrawn
        )
    await issuer.enforce()
    await remove_leavers_for(call)
    step = "All their machines and tokens are cut off, and their agents have left every room."
    invited = [name for name, grant in roster.dialling_in().items() if grant.invited_by in theirs]
    if invited:
        step += f" What they invited for others stays, so check it: {some_of(invited)}."
    return ops.Revoked("", withdrawn or [], person=person, machines=theirs, next=step)
