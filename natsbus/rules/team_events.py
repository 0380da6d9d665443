"""What can happen to a team's tasks and claims."""

from datetime import datetime

from msgspec.structs import replace

from natsbus.protocol.ops.claims import PathClaim, Repository
from natsbus.protocol.ops.teams import TaskStatus
from natsbus.rules.change import Change, Facts, without
from natsbus.rules.state import Room
from natsbus.rules.team_state import Task


class TaskMoved(Change, frozen=True, tag="moved"):
    """A task is new, or has changed."""

    task: Task
    was: str = ""  # its status before

    def apply(self, room: Room) -> Room:
        task, work = self.task, room.work
        work = replace(
            work,
            active=self._updated(work.active, "pending", "working"),
            blocked=self._updated(work.blocked, "blocked"),
            enqueued=work.enqueued + 1 if task.status == "queued" else work.enqueued,
            queued=self._recounted(work.queued, "queued"),
            needs_user=self._recounted(work.needs_user, "needs_user"),
            latest=task.id
            if task.status in ("pending", "needs_user") and self.was != task.status
            else work.latest,
        )
        return replace(room, work=work)

    def facts(self) -> Facts:
        return {f"task.{self.task.id}": self.task}

    def _updated(self, table: dict[str, Task], *statuses: TaskStatus) -> dict[str, Task]:
        """The tasks that have one of these statuses after the move."""
        task = self.task
        return table | {task.id: task} if task.status in statuses else without(table, task.id)

    def _recounted(self, count: int, status: TaskStatus) -> int:
        """How many tasks have this status after the move."""
        if self.was == status:
            count -= 1
        if self.task.status == status:
            count += 1
        return count


class TaskDequeued(Change, frozen=True, tag="dequeued"):
    places: int = 1

    def apply(self, room: Room) -> Room:
        return replace(room, work=replace(room.work, dequeued=room.work.dequeued + self.places))


class ClaimsChanged(Change, frozen=True, tag="claimed"):
    """Claims granted and given up. It also clears those that had expired by `at`."""

    holder: str
    at: datetime
    granted: tuple[PathClaim, ...] = ()
    released: tuple[str, ...] = ()
    repository: Repository | None = None  # in which they were released; none: in all

    def apply(self, room: Room) -> Room:
        gone: dict[str, list[Repository | None]] = {glob: [self.repository] for glob in self.released}
        for claim in self.granted:  # which renews it
            gone.setdefault(claim.glob, []).append(claim.repository)
        kept = (
            claim
            for claim in room.claims
            if claim.expires_at > self.at
            and not (claim.holder == self.holder and any(map(claim.applies_in, gone.get(claim.glob, ()))))
        )
        return replace(room, claims=(*kept, *self.granted))


TeamEvent = TaskMoved | TaskDequeued | ClaimsChanged
