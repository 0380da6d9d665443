"""The machines that belong to a site, and the sites that are linked to it."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from natsbus.protocol.durations import IN_SECONDS
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Line, Op, Result, RoomRef
from natsbus.protocol.views import AsCommand

MachineState = Literal["enrolled", "invited", "expired", "revoked"]
Addresses = Annotated[
    list[Line],
    Meta(
        max_length=16,
        description="HOST:PORT or wss://HOST/PATH, as the other side reaches it; may be repeated.",
    ),
]
Life = Annotated[int, Meta(ge=1, le=30 * 86400, description="Seconds until the invite expires."), IN_SECONDS]
INVITE_LIFE = 86400
GuestRooms = Annotated[
    list[RoomRef], Meta(max_length=100, description="Allow only this room, as a guest; may be repeated.")
]


class Invited(Result):
    invite: str
    site: str
    name: str
    urls: list[str]
    expires_at: datetime
    person: str = ""  # whose the machine will be


class Invite(Op[Invited], frozen=True):
    """Make the line that enrols one machine. It works once."""

    verb = "invite"
    access = "person"
    writes = True
    command = AsCommand(
        "invite",
        "Machines and sites",
        "invite laptop",
        arguments="machine",
        options="person url owner ttl rooms:room",
    )

    machine: Annotated[Line, Meta(description="The name that the machine will have.")]
    url: Addresses = field(default_factory=list)
    owner: Annotated[bool, Meta(description="Also give it the owner's rights.")] = False
    ttl: Life = INVITE_LIFE
    rooms: GuestRooms = field(default_factory=list)
    person: Annotated[Line, Meta(description="Who sits at it: a colleague, or you.")] = ""

    @property
    def as_owner(self) -> bool:
        return self.owner or bool(self.rooms)  # a guest is a new person


class IssuedToken(Result):
    token: str
    site: str
    name: str
    urls: list[str]
    expires_at: datetime
    rooms: list[str] | None  # none: all of the site's


class Token(Op[IssuedToken], frozen=True):
    """Make the line that any number of jobs can use as NATSBUS_TOKEN. It is shown once."""

    verb = "token"
    access = "person"
    writes = True
    machine: Annotated[Line, Meta(description="Its name, under which it is listed and revoked.")]
    rooms: GuestRooms = field(default_factory=list)
    ttl: Annotated[int, Meta(ge=1, le=366 * 86400, description="Time until it expires."), IN_SECONDS] = (
        30 * 86400
    )
    url: Addresses = field(default_factory=list)
    all_rooms: Annotated[bool, Meta(description="Let it see every chat, topic and team.")] = False
    command = AsCommand(
        "token",
        "Machines and sites",
        "token ci --ttl 30d",
        arguments="machine",
        options="all_rooms rooms:room ttl url",
    )

    def __post_init__(self) -> None:
        if self.all_rooms and self.rooms:
            raise BusError(
                "invalid", "A token has all rooms or some.", "Give --all-rooms or --room, not both."
            )


class Granted(Result):
    machine: str
    rooms: list[str]  # all that it has now


class GrantRoom(Op[Granted], frozen=True):
    """Give a guest or a token one more room."""

    verb = "grant"
    access = "person"
    writes = True
    command = AsCommand(
        "grant", "Machines and sites", "grant contractor ROOM", arguments="machine room", options="stop"
    )
    machine: Annotated[Line, Meta(description="The guest's or the token's name.")]
    room: RoomRef
    stop: Annotated[bool, Meta(description="Take the room away, and remove its agents from it.")] = False


class Admitted(Result):
    jwt: str
    owner: bool
    guest: bool = False
    person: str = ""


class Redeem(Op[Admitted], frozen=True):
    """Trade an invite for a credential. It is all that an invite may ask."""

    verb = "redeem"
    access = "reader"
    local_only = writes = idempotent = True
    public_key: Annotated[str, Meta(pattern=r"\AU[A-Z2-7]{55}\Z")]
    proof: Annotated[bytes, Meta(max_length=64)]  # that key's signature of the invite's id


class Renew(Op[Admitted], frozen=True):
    """Issue this machine's credential again, for the same key. A machine asks when its own is outdated."""

    verb = "renew"
    access = "reader"
    local_only = True


class MachineStatus(Struct, kw_only=True):
    name: str
    state: MachineState
    person: str = ""
    connected: bool
    owner: bool | None  # not known on a NATS of the user's own
    as_person: bool | None = None  # it may post and decide as its person
    hub: bool
    members: int  # its agents in rooms that are open or paused
    since: datetime | None = None
    expires_at: datetime | None = None  # of an invite or a token
    token: bool = False
    guest: bool = False  # it can neither ask nor open a room
    rooms: list[str] | None = None  # of a guest, or of a token that has not all: those that the caller sees
    invited_by: str = ""  # the machine that made its invite, or this token


class LinkStatus(Struct, kw_only=True):
    site: str
    state: Literal["up", "down", "invited", "expired"] | str
    dials: bool  # this site opens the connection
    rooms: list[str]  # those shared with it
    their_rooms: list[str] = field(default_factory=list)  # those that it shares with this site
    since: datetime


class MachineList(Result):
    site: str
    machines: list[MachineStatus]
    links: list[LinkStatus]
    topics: dict[str, str] = field(default_factory=dict)  # the name of each topic among their rooms, by id


class Machines(Op[MachineList], frozen=True):
    """List this site's machines, invites, tokens and links, or move one to another person."""

    verb = "machines"
    access = "reader"
    local_only = True
    command = AsCommand(
        "machines", "Machines and sites", "machines", arguments="machine", options="person agents_only owner"
    )

    machine: Annotated[Line, Meta(description="Only this one.")] = ""
    person: Annotated[Line, Meta(description="Move it to this person, who then sits at it.")] = ""
    agents_only: Annotated[bool, Meta(description="With `person`: it may not act as them.")] = False
    owner: Annotated[bool, Meta(description="With `person`: it keeps the owner's rights.")] = False

    def __post_init__(self) -> None:
        if (self.person or self.agents_only or self.owner) and not (self.machine and self.person):
            raise BusError("invalid", "A move needs a machine and a person.", "Give `NAME --person WHO`.")
        if self.agents_only and self.owner:
            raise BusError("invalid", "An owner acts as its person.", "Give --owner or --agents-only.")

    @property
    def as_owner(self) -> bool:
        return bool(self.person)

    as_person = is_write = as_owner


class NodeList(Result):
    urls: list[str]


class Nodes(Op[NodeList], frozen=True):
    """List the addresses of a cluster's nodes. A machine asks when it first meets one."""

    verb = "nodes"
    access = "reader"
    guests = True
    local_only = True


class MetricsText(Result):
    text: str


class Metrics(Op[MetricsText], frozen=True):
    """Print the site's metrics in Prometheus' text format."""

    verb = "metrics"
    access = "reader"
    local_only = True


class Revoked(Result):
    machine: str
    withdrawn: list[str]  # invites and tokens that it had made
    person: str = ""  # where a whole person was revoked, in place of `machine`
    machines: list[str] = field(default_factory=list)  # that person's, with their tokens


class Revoke(Op[Revoked], frozen=True):
    """Cut a machine, a token or a whole person off at once and for good, or withdraw an invite."""

    verb = "revoke"
    access = "person"
    writes = True
    command = AsCommand(
        "revoke", "Machines and sites", "revoke laptop", arguments="machine", options="person", asks=True
    )

    machine: Annotated[Line, Meta(description="The machine's name.")] = ""
    person: Annotated[Line, Meta(description="Revoke all that is this person's.")] = ""

    def __post_init__(self) -> None:
        if bool(self.machine) == bool(self.person):
            raise BusError("invalid", "Name either a machine or a person.", "Give NAME, or `--person WHO`.")

    @property
    def as_owner(self) -> bool:
        return bool(self.person)
