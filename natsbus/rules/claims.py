"""Claims on paths."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import CLAIMS, GLOBS_PER_CLAIM
from natsbus.protocol.ops.claims import Claim, PathClaim, Repository
from natsbus.rules import globs
from natsbus.rules.decision import Decision
from natsbus.rules.glob_syntax import alternatives, clean, clean_path
from natsbus.rules.names import checked_label
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room
from natsbus.rules.team_events import ClaimsChanged
from natsbus.rules.team_state import Task

# Costly work that yields after each small step, so that the coordinator can serve others in between.
Steps = Iterator[None]


class Wanted:
    """The globs of one request, and what is known of how they compare with others."""

    def __init__(self) -> None:
        self.globs: dict[str, None] = {}
        self._overlapping: dict[str, str] = {}  # by another's glob: one of these that overlaps it, or ""

    def read(self, written: Iterable[str]) -> Steps:
        for text in written:
            self.globs[clean(text)] = None
            if _count(self.globs) > GLOBS_PER_CLAIM:
                problem = f"A request holds at most {GLOBS_PER_CLAIM} globs, counting alternatives in braces."
                raise BusError("too_large", problem, "Use wider globs.")
            yield

    def compare(self, claims: Iterable[PathClaim]) -> Steps:
        own = [(glob, alternative) for glob in self.globs for alternative in alternatives(glob)]
        for claim in claims:
            if claim.glob not in self._overlapping:
                found = ""
                for other in alternatives(claim.glob):
                    for glob, alternative in own:
                        if not found and globs.overlap(alternative, other):
                            found = glob
                        yield
                self._overlapping[claim.glob] = found

    def overlapping(self, claim: PathClaim) -> str:
        if claim.glob not in self._overlapping:
            list(self.compare([claim]))
        return self._overlapping[claim.glob]


def in_force(room: Room, now: datetime) -> list[PathClaim]:
    return [claim for claim in room.claims if claim.expires_at > now]


def held_by(room: Room, name: str, now: datetime) -> list[PathClaim]:
    return [claim for claim in in_force(room, now) if claim.holder == name]


def in_repository(claims: Iterable[PathClaim], repository: Repository | None) -> list[PathClaim]:
    return [claim for claim in claims if claim.applies_in(repository)]


def rivals(claims: Iterable[PathClaim], op: Claim) -> list[PathClaim]:
    """Those of other agents' claims that this request must not overlap."""
    return [claim for claim in in_repository(claims, op.repository) if not (claim.shared and op.shared)]


def of_others(room: Room, name: str, now: datetime) -> list[PathClaim]:
    return [claim for claim in in_force(room, now) if claim.holder != name]


def claim(decision: Decision, op: Claim, wanted: Wanted, elsewhere: dict[str, list[PathClaim]]) -> None:
    """`elsewhere` has other agents' claims on the repository in other rooms, by room."""
    name, now = decision.member().name, decision.now
    decision.require_not_ended()
    if not wanted.globs:
        raise BusError("invalid", "No path was given.", "Name a path or a glob, such as src/**.")
    reason = checked_label(op.reason, "reason")
    refuse_secrets(reason, *wanted.globs)
    for room, claims in {decision.room.id: of_others(decision.room, name, now), **elsewhere}.items():
        for held in rivals(claims, op):
            if glob := wanted.overlapping(held):
                until = f"{held.expires_at:%FT%TZ}"
                problem = f"{glob} overlaps {held.glob}, which {held.holder} holds until {until}, in {room}."
                fix = "Nothing was granted. Ask the holder, or wait."
                raise BusError("conflict", problem, fix, claims=[held])
    granted = tuple(
        PathClaim(
            glob=glob,
            holder=name,
            expires_at=now + timedelta(seconds=op.ttl),
            shared=op.shared,
            reason=reason,
            repository=op.repository,
            unnamed=op.unnamed,
        )
        for glob in wanted.globs
    )
    decision.emit(ClaimsChanged(name, now, granted))
    if _count(claim.glob for claim in decision.room.claims) > CLAIMS:
        fix = "Release some, or use wider globs."
        raise BusError("too_large", f"A room holds at most {CLAIMS} claims.", fix)


def release(decision: Decision, named: list[str], repository: Repository | None) -> None:
    """Give up these globs in one repository, or with none named, all claims everywhere."""
    name = decision.member().name
    own = held_by(decision.room, name, decision.now)
    if named:
        paths = {clean_path(glob).lower() for glob in named}
        own = [claim for claim in in_repository(own, repository) if claim.glob.lower() in paths]
    free(decision, name, own)


def pass_on(decision: Decision, task: Task, heir: str = "") -> None:
    """Give the claims that a task's holder has for it to another member, or free them.

    Those are the ones that came with it. If it is being worked on, so are all that came with no other.
    """
    if task.holder == heir:
        return
    active = decision.room.work.active
    moving = [
        claim
        for claim in held_by(decision.room, task.holder, decision.now)
        if claim.task == task.id or (task.status == "working" and claim.task not in active)
    ]
    free(decision, task.holder, moving)
    if heir and moving:
        granted = tuple(_inherited(claim, heir, task) for claim in moving)
        decision.emit(ClaimsChanged(heir, decision.now, granted))


def free(decision: Decision, holder: str, claims: list[PathClaim]) -> None:
    for repository in dict.fromkeys(claim.repository for claim in claims):
        released = tuple(claim.glob for claim in claims if claim.repository == repository)
        decision.emit(ClaimsChanged(holder, decision.now, released=released, repository=repository))


def find_covering(claims: Iterable[PathClaim], paths: list[str], found: list[PathClaim]) -> Steps:
    """Add to `found` each claim that covers one of the files."""
    files = []
    for path in paths:
        files.append(clean_path(path))
        yield
    for claim in claims:
        for covered in (globs.covers(glob, file) for glob in alternatives(claim.glob) for file in files):
            yield
            if covered:
                found.append(claim)
                break


def _inherited(claim: PathClaim, heir: str, task: Task) -> PathClaim:
    """The heir may work in another working tree."""
    repository = claim.repository and replace(claim.repository, checkout="")
    return replace(claim, holder=heir, repository=repository, unnamed=True, task=task.id)


def _count(written: Iterable[str]) -> int:
    return sum(len(alternatives(glob)) for glob in written)
