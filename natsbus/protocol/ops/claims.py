"""Path claims."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from natsbus.protocol import limits
from natsbus.protocol.ops import Line, Op, Result, RoomRef
from natsbus.protocol.views import AsCommand


class Repository(Struct, frozen=True, omit_defaults=True):
    """What a machine knows of a repository. A shallow clone has no first commit, and a new one no remote."""

    name: Line = ""
    first_commit: Line = ""
    remote: Line = ""  # a digest of its address, which may hold a password
    checkout: Line = ""  # a digest of the machine and the working tree

    def may_be(self, other: "Repository") -> bool:
        """Two that have nothing to compare count as one, since a missed conflict is the worse mistake."""
        if self.checkout and self.checkout == other.checkout:  # its first commit may have been amended
            return True
        pairs = (self.first_commit, other.first_commit), (self.remote, other.remote)
        agreements = [ours == theirs for ours, theirs in pairs if ours and theirs]
        return any(agreements) or not agreements


class PathClaim(Struct, frozen=True, omit_defaults=True):
    glob: str  # from the repository's root
    holder: str
    expires_at: datetime
    shared: bool = False
    reason: str = ""
    repository: Repository | None = None  # none: it covers the room
    unnamed: bool = False  # it was claimed with no name given
    task: str = ""  # the task with which it came to its holder

    def applies_in(self, repository: Repository | None) -> bool:
        return not (self.repository and repository) or self.repository.may_be(repository)


class ClaimList(Result):
    room: str
    claims: list[PathClaim]


Ttl = Annotated[float, Meta(gt=0, le=limits.CLAIM_TTL_MAX, description="Seconds until it expires.")]
Shared = Annotated[bool, Meta(description="Allow other shared claims on the same paths.")]
Reason = Annotated[Line, Meta(description="What you are doing there.")]
Globs = Annotated[
    list[Annotated[str, Meta(max_length=limits.GLOB_CHARS)]],
    Meta(max_length=limits.GLOBS_PER_CLAIM, description="Paths or globs, from your working directory."),
]
InRepository = Annotated[
    Repository | None, Meta(description="Default: the one around you. If given, paths start at its root.")
]


class Claim(Op[ClaimList], frozen=True):
    """Take or renew a claim on paths. All are granted or none."""

    verb = "claim"
    access = "member"
    writes = True
    command = AsCommand(
        "claim",
        "Teams",
        "claim ROOM 'src/auth/**' --as builder",
        arguments="room globs",
        options="ttl shared reason",
        team=True,
    )

    room: RoomRef
    globs: Globs
    ttl: Ttl = 3600
    shared: Shared = False
    reason: Reason = ""
    repository: InRepository = None
    unnamed: bool = False  # the caller gave no name


class Release(Op[ClaimList], frozen=True):
    """Give up some of your claims, or all of them."""

    verb = "release"
    access = "member"
    writes = True
    command = AsCommand("release", "Teams", "release ROOM --as builder", arguments="room globs", team=True)

    room: RoomRef
    globs: Globs = []  # noqa: RUF012
    repository: InRepository = None


class Claims(Op[ClaimList], frozen=True):
    """List a room's claims, or only other members' claims on the given paths."""

    verb = "claims"
    access = "reader"

    room: RoomRef = ""  # none: those on the repository, in any room
    paths: Annotated[
        list[Annotated[str, Meta(max_length=4096)]],
        Meta(max_length=1000, description="Files, from your working directory."),
    ] = []  # noqa: RUF012
    repository: InRepository = None
    committing: bool = False  # the paths are a commit's, whose author may be known only by its working tree
