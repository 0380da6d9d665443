"""Allowing and declining what other people's agents, and tokens' jobs, ask of one's own agents."""

from datetime import timedelta

import structlog

from natsbus.coordinator.consent import Grantee
from natsbus.coordinator.gate.access import Call, RoomAccess, handler, now
from natsbus.coordinator.gate.agents import find_agent
from natsbus.coordinator.gate.holds import held_for, release_allowed
from natsbus.coordinator.gate.room_access import new_token
from natsbus.hub.auth.inviting import Issuer
from natsbus.hub.auth.roster import Allowance, Roster
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import ALLOWANCES
from natsbus.protocol.ops.consent import Allow, Allowed
from natsbus.protocol.text import some_of
from natsbus.rules import declining, holds
from natsbus.rules.state import Hold

TOKEN = "token:"
TO_NARROW = "End that with --stop and no --agent, and then allow the agents that you mean."

log = structlog.get_logger()

Held = list[tuple[RoomAccess, Hold]]


@handler
async def allow(call: Call, op: Allow) -> Allowed:
    if not op.is_write:
        some = call.consent.given_by(call.person)
        step = "End one with `natsbus allow WHO --stop`." if some else "You allow nobody."
        return Allowed(some, next=f"{step} Any other person's ask is held for you: see `natsbus needs`.")
    held = held_for(call, call.person)
    if op.seq:
        named = call.named_room and call.named_room.id, op.seq
        held = [(access, hold) for access, hold in held if (access.id, hold.seq) == named]
        if not held:
            return _no_longer_held(call, f"Entry {op.seq} there does not await your consent, or no longer.")
    sender = _sender(call, op.who) if op.who.strip() else call.consent.sender(held[0][1].machine)
    agent = _own_agent(call, op.agent, held) if op.agent.strip() else ""
    held = [
        (access, hold)
        for access, hold in held
        if call.consent.sender(hold.machine) == sender and agent in ("", hold.agent)
    ]
    if op.seq and not held:
        raise BusError("invalid", f"Entry {op.seq} has another sender or agent.", "Name it alone.")
    if op.once:
        return await _allow_once(call, sender, held)
    if op.stop:
        return await _stop(call, op, sender, agent, held)
    return await _allow_always(call, sender, agent)


def _no_longer_held(call: Call, problem: str) -> Allowed:
    """A request that is tried again may find that its first try has done the work."""
    if not call.request.age:
        raise BusError("conflict", problem, "`natsbus needs` shows what does.")
    return Allowed(call.consent.given_by(call.person), next="It is no longer held.")


def _sender(call: Call, written: str) -> Grantee:
    text, people = written.strip().lower(), call.people
    name = text.removeprefix(TOKEN)
    rights = people.rights_of(name)
    if text in people.names and text != call.person:
        return Grantee(text)
    if rights.token and not rights.revoked and "/" not in name:
        return Grantee(name, token=True)
    if text == call.person:
        raise BusError("invalid", "Your own agents need no consent.", "Name another person, or a token.")
    step = f"People: {some_of(sorted(people.names - {call.person}))}. `natsbus machines` lists the tokens."
    if people.has_roster and people.knows(name) and not rights.revoked:
        step = f"That is a machine of {rights.person}'s. {step}"
    raise BusError("invalid", f"There is no person or token called {written.strip()[:60]!r}.", step)


def _own_agent(call: Call, written: str, held: Held) -> str:
    """An agent of the caller's person. It may be unlisted by now, if something is held or allowed for it."""
    known = [hold.agent for _, hold in held] + [each.agent for each in call.consent.given_by(call.person)]
    if written.strip() in known:
        return written.strip()
    try:
        agent = find_agent(call, written)
    except BusError as error:  # its next step is for one who asks
        step = "Give --agent the name of one of your own, or leave it out to mean all."
        raise BusError(error.code, error.message, step, **error.details) from None
    if (person := call.consent.decider(agent.machine)) != call.person:
        raise BusError("forbidden", f"{agent.name} is {person}'s agent.", "Only they can allow that.")
    return agent.name


async def _allow_once(call: Call, sender: Grantee, held: Held) -> Allowed:
    """It never takes several, since one of them may have come after the person looked."""
    first_try = now() - timedelta(seconds=call.request.age)
    held = [(access, hold) for access, hold in held if hold.at <= first_try or not call.request.age]
    if not held:
        return _no_longer_held(call, f"Nothing from {sender} awaits your consent.")
    if len(held) > 1:
        problem = f"{len(held)} asks from {sender} are held, and --once allows one."
        raise BusError("conflict", problem, "`natsbus needs` shows each, with the command that allows it.")
    ((access, hold),) = held
    released = await access.commit(holds.release, hold.seq, new_token)
    log.info("allowed", by=call.person, on=call.machine, who=sender.name, token=sender.token, once=True)
    step = f"It is delivered to {hold.agent}. The next one is held again."
    if not released:
        step = f"It could no longer be delivered: {access.hint('recap', after=hold.seq)} says why."
    return Allowed(call.consent.given_by(call.person), released=int(released), next=step)


async def _allow_always(call: Call, sender: Grantee, agent: str) -> Allowed:
    covers_all = False

    def add(roster: Roster) -> None:
        nonlocal covers_all
        grant = roster.machines.get(sender.name)
        token = grant.invite if sender.token and grant else ""
        new = Allowance(person=call.person, who=sender.name, token=token, agent=agent, since=now())
        if not roster.in_force([new]):
            raise BusError("conflict", f"{sender} has just been revoked.", "Nothing was changed.")
        earlier = [each for each in roster.allowances if _is_between(each, call.person, sender)]
        covers_all = any(not each.agent for each in earlier)
        if covers_all or any(each.agent == agent for each in earlier):
            return
        kept = [each for each in roster.allowances if agent or each not in earlier]
        if sum(each.person == call.person for each in kept) >= ALLOWANCES:
            problem = f"A person gives at most {ALLOWANCES} allowances."
            raise BusError("too_large", problem, "End some with --stop.")
        roster.allowances[:] = [*kept, new]

    call.require_space()
    await Issuer(call).change(add)
    log.info("allowed", by=call.person, on=call.machine, who=sender.name, token=sender.token, agent=agent)
    released = await release_allowed(call)
    step = f"What {sender} sends now reaches {agent or 'all of your agents'}, until you add --stop."
    if agent and covers_all:
        step = f"Nothing has changed: you allow {sender} to reach all of your agents. {TO_NARROW}"
    return Allowed(call.consent.given_by(call.person), released=released, next=step)


async def _stop(call: Call, op: Allow, sender: Grantee, agent: str, held: Held) -> Allowed:
    """Declining one ask by its seq leaves the allowances, none of which covers it."""

    def remove(roster: Roster) -> None:
        given = [each for each in roster.allowances if _is_between(each, call.person, sender)]
        if agent and any(not each.agent for each in given):
            raise BusError("conflict", f"You allow {sender} to reach all of your agents.", TO_NARROW)
        ended = [each for each in given if agent in ("", each.agent)]
        roster.allowances[:] = [each for each in roster.allowances if each not in ended]

    if not op.seq:
        await Issuer(call).change(remove)
    how = f"was declined by {call.person}."
    declined = sum([await access.commit(declining.decline, hold.seq, how) for access, hold in held])
    event = "declined" if op.seq else "stopped allowing"
    log.info(event, by=call.person, on=call.machine, who=sender.name, token=sender.token, agent=agent)
    step = "The sender is told. " if declined else ""
    step += f"The next ask from {sender}{f' to {agent}' if agent else ''} is held for you."
    return Allowed(call.consent.given_by(call.person), declined=declined, next=step)


def _is_between(allowance: Allowance, person: str, sender: Grantee) -> bool:
    return (allowance.person, allowance.who, bool(allowance.token)) == (person, *sender)
