"""Giving a machine or a token to another person."""

import structlog
from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, now
from natsbus.coordinator.gate.unseen import every_room
from natsbus.hub.auth.inviting import Issuer, require_not_left, withdraw_unused
from natsbus.hub.auth.roster import Roster
from natsbus.hub.leavers import remove_leavers_for
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops.machines import Machines
from natsbus.protocol.people import person_name
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import token
from natsbus.rules import audience

log = structlog.get_logger()


async def _hand_over_conversations(call: Call, machine: str, before: str) -> None:
    """Let the new person see the conversations that the machine's agents had as the first person's.

    That is how a colleague keeps hers after an upgrade. Any other person's conversations stay theirs alone.
    A retry has no `before`, so it hands over only what an earlier release stored.
    """
    for access in every_room(call):
        room = access.room
        takes_part = any(member.machine == machine for member in room.members.values())
        if (
            takes_part
            and room.is_conversation
            and (before == call.people.first or not (before or room.parties))
        ):
            await access.commit(audience.bring_in, machine)


async def move(call: Call, op: Machines) -> str:
    """Move it with the tokens that it made, whose secrets its user knows. Gives what to tell the owner."""
    issuer = Issuer(call)
    name, person = token(op.machine.strip(), "machine"), person_name(op.person)

    def change(roster: Roster) -> tuple[str, list[str], list[str]]:
        grant = issuer.machine(roster, name)
        if grant.hub:
            problem = f"{name} is a hub of this site, so it stays {grant.person}'s."
            raise BusError("invalid", problem, "Move another machine.")
        if name == call.machine:
            raise BusError("invalid", "A machine cannot move itself.", "Run this on the hub.")
        if op.owner and not grant.owner:
            fix = "To make it one, revoke it and invite it again with --owner."
            raise BusError("invalid", f"{name} is no owner, and --owner only keeps that right.", fix)
        for each in (person, grant.person):
            require_not_left(roster, each)
        stays = person == grant.person
        owner = op.owner or (grant.owner and stays and not op.agents_only)
        as_person = not (op.agents_only or grant.token or grant.guest)
        # An invite that it made could otherwise enrol a machine with the rights that it loses.
        withdrawn = [] if stays and owner == grant.owner else withdraw_unused(roster, name)
        made = [other for other, its in roster.machines.items() if its.token and its.invited_by == name]
        tokens = [other for other in made if not stays and roster.machines[other].person == grant.person]
        roster.machines[name] = replace(grant, owner=owner, as_person=as_person)
        for each in (name, *tokens):
            roster.give(each, person)
        return grant.person, tokens, withdrawn

    before, tokens, withdrawn = await issuer.change(change) or ("", [], [])
    if before:
        log.info(
            "moved", by=call.person, on=call.machine, machine=name, was=before, person=person, tokens=tokens
        )
    if withdrawn:
        await issuer.enforce()
    await _hand_over_conversations(call, name, before)
    await remove_leavers_for(call)
    rights = call.people.rights_of(name)
    may = "It can post and answer as them" if rights.as_person else "It runs only agents"
    notes = [f"{name} is {rights.person}'s. {may}, and is {'an' if rights.owner else 'no'} owner."]
    if before == call.people.first != person:
        notes.append(f"{person} now sees the conversations that its agents are in.")
    elif before not in ("", person):
        notes.append(f"Its agents' conversations so far stay {before}'s.")
    if tokens:
        notes.append(f"Its tokens moved with it: {some_of(tokens)}.")
    if withdrawn:
        notes.append(f"Its unused invites are withdrawn: {some_of(withdrawn)}.")
    others = (await issuer.roster_store.read()).machines.items()
    if invited := [
        other
        for other, its in others
        if its.invited_by == name and its.person == before != person and its.state(now()) == "enrolled"
    ]:
        notes.append(f"The machines that it invited are still {before}'s: {some_of(invited)}.")
    return " ".join(notes)
