"""Links between sites."""

from typing import Annotated

from msgspec import Meta, field

from natsbus.protocol.ops import Line, Op, Result
from natsbus.protocol.ops.machines import INVITE_LIFE, Addresses, Invited, Life, LinkStatus
from natsbus.protocol.views import AsCommand

SiteName = Annotated[Line, Meta(description="The other site's name, as `natsbus ping` shows it there.")]


class LinkInvite(Op[Invited], frozen=True):
    """Make the line that links another site to this one. That site dials. It works once."""

    verb = "link_invite"
    access = "owner"
    writes = True
    command = AsCommand(
        "link invite", "Machines and sites", "link invite lab", arguments="site", options="url ttl"
    )

    site: SiteName
    url: Addresses = field(default_factory=list)
    ttl: Life = INVITE_LIFE


class Linked(Result):
    site: str


class LinkJoin(Op[Linked], frozen=True):
    """Link this site to another, with the line that `natsbus link invite` printed there."""

    verb = "link_join"
    access = "owner"
    writes = True
    command = AsCommand("link join", "Machines and sites", "link join INVITE", arguments="invite")

    invite: Annotated[str, Meta(max_length=16384, description="The line that was printed; - is stdin.")]


class LinkList(Result):
    site: str
    links: list[LinkStatus]


class Links(Op[LinkList], frozen=True):
    """List the linked sites, and the rooms shared each way."""

    verb = "links"
    access = "reader"
    local_only = True
    command = AsCommand("link list", "Machines and sites", "link list", arguments="")


class Unlinked(Result):
    site: str
    rooms: list[str]  # that were shared with it


class Unlink(Op[Unlinked], frozen=True):
    """Cut a link at once, stop sharing rooms with that site and remove its members."""

    verb = "unlink"
    access = "owner"
    writes = True
    command = AsCommand("link remove", "Machines and sites", "link remove lab", arguments="site", asks=True)

    site: SiteName
