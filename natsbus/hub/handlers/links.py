"""Linking sites."""

from msgspec.structs import replace

from natsbus.coordinator.gate.access import Call, handler, now
from natsbus.coordinator.gate.unseen import every_room
from natsbus.hub.auth import accounts
from natsbus.hub.auth.invites import read_invitation
from natsbus.hub.auth.inviting import Issuer
from natsbus.hub.auth.roster import Remote, Roster
from natsbus.hub.layout import LINK_OFFSET, HubIdentity, listen
from natsbus.hub.links.redeem import redeem_link
from natsbus.hub.links.status import link_statuses
from natsbus.hub.server_config import uses_link_port
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import links as ops
from natsbus.protocol.ops.machines import Invited
from natsbus.protocol.ops.rooms import Share
from natsbus.protocol.wire import token
from natsbus.rules import members
from natsbus.sites import is_websocket

MAX_LINKS = 64


def _clear_for_link(roster: Roster, site: str) -> None:
    """Remove an unused invite for that site. Refuse if it is linked, or if no more links fit."""
    inbound = roster.inbound.get(site)
    if site in roster.remotes or (inbound and inbound.key):
        fix = f"To link it anew, first run `natsbus link remove {site}` on both sides."
        raise BusError("conflict", f"Site {site} is linked already.", fix)
    roster.unlink(site)
    if len(roster.inbound) + len(roster.remotes) >= MAX_LINKS:
        raise BusError("too_large", f"A site has at most {MAX_LINKS} links.", "Remove some.")


def _require_link_port(identity: HubIdentity) -> None:
    try:
        listen(identity.host, identity.link_port)
    except OSError as error:
        problem = f"Links need port {identity.link_port}, {LINK_OFFSET} from the hub's: {error.strerror}."
        raise BusError("conflict", problem, "Free it, or let the other site invite this one.") from None


@handler
async def link_invite(call: Call, op: ops.LinkInvite) -> Invited:
    issuer = Issuer(call)
    site = token(op.site.strip(), "site")
    identity = issuer.identity
    if site == identity.site:
        raise BusError("invalid", f"{site} is this site's own name.", "Name the other site.")
    urls = issuer.urls(op.url, identity.link_port)
    if len(set(map(is_websocket, urls))) > 1:
        raise BusError("invalid", "A link cannot mix wss:// and plain addresses.", "Give one kind.")
    if is_websocket(urls[0]) and not identity.websocket:
        fix = "First run `natsbus up --websocket HOST:PORT`."
        raise BusError("invalid", "This hub does not listen for WebSockets.", fix)
    call.require_space()

    def add(roster: Roster) -> None:
        may_hold_it = uses_link_port(roster) or roster.unlinked  # our own server may
        if not (is_websocket(urls[0]) or may_hold_it):
            _require_link_port(identity)
        _clear_for_link(roster, site)
        roster.inbound[site] = replace(issuer.new_grant(op.ttl), urls=tuple(urls))

    grant = await issuer.store_grant(add)
    await issuer.enforce()
    step = (
        f"At site {site}, run `natsbus link join` with this line. It works once, and is a secret until then."
    )
    return issuer.invited("link", site, grant, urls, step + issuer.loopback_warning(op.url))


@handler
async def link_join(call: Call, op: ops.LinkJoin) -> ops.Linked:
    issuer = Issuer(call)
    invitation = read_invitation(op.invite, "link")
    site = invitation.site
    here = call.site
    if invitation.name != here:
        problem = f"That invite is for a site called {invitation.name}, and this one is {here}."
        raise BusError("invalid", problem, f"At site {site}, run `natsbus link invite {here}`.")
    linked = ops.Linked(site, next="Either side shares a room with `natsbus link share ROOM SITE`.")
    roster = await issuer.roster_store.read()
    if (known := roster.remotes.get(site)) and known.invite == invitation.id:
        return linked  # an earlier try did it
    _clear_for_link(roster, site)  # on a copy, before the invite is spent
    call.require_space()
    redeemed = await redeem_link(invitation, accounts.link_key(issuer.authority, invitation.id))
    alike = [url for url in invitation.urls if is_websocket(url) == is_websocket(redeemed.url)]
    urls = tuple(dict.fromkeys([redeemed.url, *alike]))

    def add(roster: Roster) -> None:
        if site not in roster.remotes or roster.remotes[site].invite != invitation.id:
            _clear_for_link(roster, site)
        roster.remotes[site] = Remote(
            since=now(),
            invite=invitation.id,
            urls=urls,
            ca=invitation.ca if redeemed.pinned else "",
            jwt=redeemed.jwt,
        )

    await issuer.change(add)
    await issuer.enforce()
    return linked


@handler
async def links(call: Call, op: ops.Links) -> ops.LinkList:
    rows = await link_statuses(call, await Issuer(call).roster_store.read())
    step = (
        "Share a room with `natsbus link share ROOM SITE`."
        if rows
        else "Start with `natsbus link invite SITE`."
    )
    return ops.LinkList(call.site, rows, next=step)


@handler
async def unlink(call: Call, op: ops.Unlink) -> ops.Unlinked:
    issuer = Issuer(call)
    site = token(op.site.strip(), "site")
    shared = [access for access in every_room(call) if site in access.room.shared_with]
    known = await issuer.change(lambda roster: roster.unlink(site))
    if known is False and not any(call.room_with_id(access.id) for access in shared):
        raise BusError("invalid", f"No site called {site} is linked.", "`natsbus link list` shows them.")
    await issuer.enforce()
    roster = await issuer.roster_store.read()
    if site in roster.inbound or site in roster.remotes:  # this try is late, and the site is linked anew
        shared = []
    else:
        await call.directory.stop_sharing_with(site)
    for access in shared:  # so that a later site of that name inherits nothing
        await access.commit(members.share, Share(access.id, site, stop=True))
    step = f"It is cut. Site {site} tidies its side with `natsbus link remove {call.site}`."
    return ops.Unlinked(site, [access.id for access in shared], next=step)
