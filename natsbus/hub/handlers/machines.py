"""Inviting, enrolling and listing machines and tokens."""

from collections import Counter

import structlog
from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, handler, now
from natsbus.hub.auth import accounts, admission, moving
from natsbus.hub.auth.credentials import link_rights, machine_rights, signed_by
from natsbus.hub.auth.inviting import INVITE_PREFIX, Issuer, no_such_machine, require_not_left, require_own
from natsbus.hub.auth.roster import Grant, Roster
from natsbus.hub.layout import url_of
from natsbus.hub.links.status import link_statuses
from natsbus.jobs import without_job
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.protocol.ops import machines as ops
from natsbus.protocol.people import person_name
from natsbus.protocol.wire import token

MAX_MACHINES = 1000

log = structlog.get_logger()


def _new_name(given: str) -> str:
    name = token(given.strip(), "machine")
    if name.startswith(INVITE_PREFIX):
        raise BusError("invalid", f"Names that start with {INVITE_PREFIX} are reserved.", "Choose another.")
    return name


async def _admit(call: Call, issuer: Issuer, name: str, new: Grant) -> Grant:
    """Store a grant under a name that no machine or token is using."""

    def add(roster: Roster) -> None:
        known = issuer.machines(roster).get(name)
        if known and known.state(now()) == "enrolled":
            fix = "Choose another name" + ("." if known.hub else f", or first run `natsbus revoke {name}`.")
            taken = f"A token called {name} exists" if known.token else f"A machine called {name} is enrolled"
            raise BusError("conflict", f"{taken} already.", fix)
        if known and known.state(now()) == "invited":  # a new invite takes the place of an unused one
            require_own(call, name, known)
        require_not_left(roster, new.person)
        if roster.former.get(name, new.person) != new.person:
            problem = (
                f"{name} was {roster.former[name]}'s, and its name would give access to their conversations."
            )
            raise BusError("conflict", problem, "Choose another name.")
        if known and known.token:  # expired, unless the clock is wrong
            roster.revoke(name, now())
        for other, grant in list(roster.machines.items()):
            if grant.state(now()) == "expired" and not grant.token:
                del roster.machines[other]
        current = [
            other for other, grant in roster.machines.items() if grant.state(now()) in ("enrolled", "invited")
        ]
        if len(current) >= MAX_MACHINES and name not in current:
            raise BusError("too_large", f"A site has at most {MAX_MACHINES} machines.", "Revoke some.")
        roster.machines[name] = new

    call.require_space()
    grant = await issuer.store_grant(add)
    log.info(
        "invited",
        by=call.person,
        on=call.machine,
        machine=name,
        person=grant.person,
        owner=grant.owner,
        token=grant.token,
    )
    return grant


def _invitee(call: Call, op: ops.Invite, machine: str) -> str:
    """Whose a new machine is. A guest is a person of its own, named after its machine."""
    if op.person:
        person = person_name(op.person)
    elif op.rooms:
        person = person_name(machine)
        earlier = call.people.rights_of(machine)  # the same guest may be invited again
        if call.people.knows_person(person) and not (earlier.guest and earlier.person == person):
            fix = "Give the guest another name, or say whose it is with --person."
            raise BusError("conflict", f"The site has a person called {person} already.", fix)
    else:
        person = call.person
    if person != call.person and not call.is_owner:
        problem = "Only an owner adds a person, or invites a machine for someone else."
        raise BusError("forbidden", problem, f"For one of your own, give --person {call.person}.")
    return person


def _whose(call: Call, grant: Grant) -> str:
    """Tell the inviter what the machine will be."""
    if grant.guest:
        return f"It will be a guest, and {grant.person}'s."
    if grant.as_person or grant.owner:
        return f"It will be {grant.person}'s, and can post and answer as them."
    return (
        f"It will be one more of your own ({call.person}), whose agents see your conversations."
        f" To post and answer from it, add `--person {call.person}`; for a colleague, `--person WHO`."
    )


@handler
async def invite(call: Call, op: ops.Invite) -> ops.Invited:
    issuer = Issuer(call)
    name = _new_name(op.machine)
    if op.owner and op.rooms:
        raise BusError("invalid", "A guest cannot be an owner.", "Give --owner or --room, not both.")
    urls = issuer.client_urls(op.url)
    rooms = admission.room_keys(call, op.rooms)
    new = issuer.new_grant(op.ttl, owner=op.owner, rooms=rooms, person=_invitee(call, op, name))
    grant = await _admit(call, issuer, name, replace(new, as_person=bool(op.person) and not rooms))
    step = f"On {name}, run `natsbus enroll` with this line. It works once, and is a secret until then. "
    step += _whose(call, grant)
    return issuer.invited("invite", name, grant, urls, step + issuer.loopback_warning(op.url))


@handler
async def issue_token(call: Call, op: ops.Token) -> ops.IssuedToken:
    issuer = Issuer(call)
    name = _new_name(op.machine)
    urls = issuer.client_urls(op.url)
    key = issuer.authority.derived("user", "token", issuer.request)  # so that a retry gives the same one
    new = issuer.new_grant(op.ttl, rooms=admission.room_keys(call, op.rooms), person=call.person)
    grant = await _admit(call, issuer, name, replace(new, token=True, key=key.public, all_rooms=op.all_rooms))
    rights = machine_rights(call.site, name, guest=grant.guest, links=grant.all_rooms)
    issued = issuer.invitation(name, grant, urls, key=key, rights=rights, account=issuer.authority.bus)
    step = f"Keep it as a secret, and give it to jobs as NATSBUS_TOKEN. `natsbus revoke {name}` ends it."
    if not (grant.all_rooms or grant.guest):
        step += f" It can ask your agents. `natsbus grant {name} ROOM` gives it a room."
    return ops.IssuedToken(
        token=issued.line("token"),
        site=call.site,
        name=name,
        urls=urls,
        expires_at=issued.expires_at,
        rooms=admission.room_ids(call, name, grant),
        next=step + issuer.loopback_warning(op.url, "make another token"),
    )


@handler
async def redeem(call: Call, op: ops.Redeem) -> ops.Admitted:
    issuer = Issuer(call)
    site = call.site
    authority = issuer.authority
    # Check that the caller holds the key. It could otherwise name another's, and have that revoked.
    if not signed_by(op.public_key, call.machine.encode(), op.proof):
        raise BusError("forbidden", "The key does not match its proof.", "Use `natsbus enroll`.")

    def admit(roster: Roster) -> ops.Admitted:
        again = "Ask the site's owner for a new one."
        for table in (roster.machines, roster.inbound):
            for name, grant in table.items():
                if (
                    grant.token
                    or grant.invite != call.machine
                    or grant.state(now()) in ("expired", "revoked")
                ):
                    continue
                if grant.key not in ("", op.public_key):  # the same key is a retry
                    raise BusError("forbidden", "This invite has been used already.", again, cause="used")
                table[name] = replace(grant, key=op.public_key, since=now())
                if table is roster.inbound:
                    rights, account = link_rights(site, name), accounts.bridge_key(authority, grant.invite)
                else:
                    rights = machine_rights(site, name, owner=grant.owner, guest=grant.guest)
                    account = authority.bus
                jwt = authority.user_jwt(name, op.public_key, rights, account)
                return ops.Admitted(jwt=jwt, owner=grant.owner, guest=grant.guest, person=grant.person)
        raise BusError("forbidden", "This invite was withdrawn or replaced.", again, cause="withdrawn")

    async with issuer.changing():
        return await issuer.roster_store.update(admit)


@handler
async def renew(call: Call, op: ops.Renew) -> ops.Admitted:
    issuer = Issuer(call)
    grant = (await issuer.roster_store.read()).machines.get(call.machine)
    if not (grant and grant.key and grant.invite) or grant.revoked or grant.token or grant.guest:
        raise BusError("forbidden", "This credential cannot be renewed.", "Ask for a new invite.")
    rights = machine_rights(call.site, call.machine, owner=grant.owner)
    return ops.Admitted(issuer.authority.user_jwt(call.machine, grant.key, rights), grant.owner)


@handler
async def nodes(call: Call, op: ops.Nodes) -> ops.NodeList:
    return ops.NodeList([url_of(*node) for node in Issuer(call).identity.nodes])


@handler
async def machines(call: Call, op: ops.Machines) -> ops.MachineList:
    how = "as a user of your NATS" if call.settings.url else "with `natsbus invite NAME`"
    step = await moving.move(call, op) if op.person else f"Add one {how}."
    joined = (member for access in call.unended_rooms() for member in access.room.members.values())
    agents = {(member.machine, member.name) for member in joined}
    members = Counter(without_job(machine) for machine, _ in agents)
    if call.settings.url:  # all that is known of another server's users is who has joined a room
        names = [name for name in {call.machine, *members} if not FullName.parse(name).site]
        grants, keys, links = dict.fromkeys(names, Grant(since=now(), person=call.person)), set[str](), []
    else:
        issuer = Issuer(call)
        roster = await issuer.roster_store.read()
        grants, links = issuer.machines(roster), await link_statuses(call, roster)
        keys = await accounts.connected_keys(issuer.hub, call.settings.replicas)
    rows = [
        ops.MachineStatus(
            name=name,
            person=grant.person,
            invited_by=grant.invited_by,
            as_person=None if call.settings.url else grant.as_person or grant.owner,
            state=(state := grant.state(now())),
            connected=name == call.machine or bool(grant.key in keys if grant.key else grant.hub),
            owner=None if call.settings.url else grant.owner,
            hub=grant.hub,
            members=members[name],
            since=grant.since if grant.invite else None,
            expires_at=grant.expires_at
            if state in ("invited", "expired") or (grant.token and not grant.revoked)
            else None,
            token=grant.token,
            guest=grant.guest,
            rooms=admission.room_ids(call, name, grant),
        )
        for name, grant in sorted(grants.items(), key=lambda item: (not item[1].hub, item[0]))
    ]
    if wanted := op.machine.strip().lower():
        rows, links = [row for row in rows if row.name == wanted], []
        if not rows:
            raise no_such_machine(wanted)
    ids = set[str]().union(*(row.rooms or () for row in rows), *(link.rooms for link in links))
    shown = filter(None, map(call.room_with_id, sorted(ids)))
    topics = {access.id: access.room.subject for access in shown if access.room.kind.named}
    return ops.MachineList(call.site, rows, links, topics, next=step)
