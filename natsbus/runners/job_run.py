"""One run: from fetching its files to storing how it ended."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

from msgspec.structs import replace

from natsbus.protocol.entries import Run, RunStatus
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import BODY_BYTES
from natsbus.protocol.names import digest
from natsbus.protocol.ops.files import Fetch
from natsbus.protocol.ops.runs import ReportRun
from natsbus.protocol.text import quoted
from natsbus.rules.secrets import secret_detected
from natsbus.runners.choosing import key_of
from natsbus.runners.environment import likely_secrets
from natsbus.runners.job import Failed, Job, Reply, Worker
from natsbus.runners.room_work import RoomWork, Work

PAUSED_SECONDS = 1  # between tries of a report while its room is paused or the hub's disk is full
LAST_REPORT_SECONDS = 1  # that a runner which is ending waits for the hub
# A report that is refused for one of these has no place to go.
REFUSALS = ("cap_reached", "room_closed", "room_not_found", "not_a_member", "name_taken", "conflict")


def scratch_prefix(home: Path, runner: str) -> str:
    """The start of the names of a runner's temporary folders."""
    return f"natsbus-run-{digest(home, runner, length=12)}-"


@dataclass
class JobRun:
    worker: Worker
    room: RoomWork
    work: Work
    folder: Path
    scratch_prefix: str
    next_role: str
    tell: Callable[[str], None]  # an offer logs the first line, so that names no room: `delete` erases ids

    async def until_reported(self, stop: asyncio.Event) -> RunStatus | str:
        """Run the job unless `stop` is set first, store how it ended, and give that status."""
        room, entry = self.room, self.work.entry
        with TemporaryDirectory(prefix=self.scratch_prefix, ignore_cleanup_errors=True) as scratch:
            job = Job(
                runner=room.name,
                room=room.row.room,
                entry=entry,
                folder=self.folder,
                scratch=Path(scratch).resolve(),
                earlier=partial(room.earlier, entry.seq),
                assignment=self.work.assignment,
                redactions=room.row.redactions,
            )
            started = monotonic()
            try:
                status, reply = await self._outcome(job, stop)
            except asyncio.CancelledError:  # the runner is ending
                await self._report_stop(job, started)
                raise
            if room.is_gone or (status == "stopped" and not job.assignment):
                await self._report_stop(job, started)
                self.tell(f"Stopped {job.subject}, since its room has ended or {room.name} has left it.")
                return "stopped"
            report = await self._store(self._report(job, started, status, reply))
        told = {"done": f"Answered {job.subject}.", "stopped": f"Stopped {job.subject}."}
        self.tell(told.get(report.run.status) or f"The run for {job.subject} failed.\n{quoted(report.body)}")
        return report.run.status

    def _report(self, job: Job, started: float, status: RunStatus, reply: Reply) -> ReportRun:
        may_run_again = job.assignment or status == "stopped"
        return ReportRun(
            job.room,
            Run(status, round(monotonic() - started, 3), job.tokens, job.cost),
            key=os.urandom(8).hex() if may_run_again else key_of(job.entry.seq),
            seq=job.entry.seq,
            body=reply.text,
            is_task=bool(job.assignment),
            next_role=self.next_role,
            files=list(map(str, reply.files)),
        )

    async def _report_stop(self, job: Job, started: float) -> None:
        """Put a run that was cut short on record, if the room still takes that and the hub answers soon."""
        with suppress(BusError, TimeoutError):
            async with asyncio.timeout(LAST_REPORT_SECONDS):
                await self.room.call(self._report(job, started, "stopped", Reply("")))

    async def _outcome(self, job: Job, stop: asyncio.Event) -> tuple[RunStatus, Reply]:
        working, stopping = asyncio.create_task(self._work(job)), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            working.cancel()
            await asyncio.wait([working])  # until its processes have ended
        if working.cancelled() and stop.is_set():
            return "stopped", Reply("")
        if working.cancelled():
            return "failed", Reply("The run was cancelled from within.")
        try:
            return "done", working.result()
        except Failed as failure:
            return "failed", Reply(str(failure))
        except OSError as fault:
            return "failed", Reply(f"The run could not be set up: {fault.strerror}.")

    async def _work(self, job: Job) -> Reply:
        await self._fetch(job)
        reply = await self.worker.run(job)
        reply.text = reply.text.encode(errors="replace").decode()
        if len(reply.text.encode()) > BODY_BYTES:
            raise Failed(f"The reply is longer than the limit of {BODY_BYTES:,} bytes.")
        return reply

    async def _fetch(self, job: Job) -> None:
        """Save the attached files where they go with the run."""
        seqs = [job.entry.seq] if job.entry.files else []
        if (given := job.assignment) and self.worker.reads_context:
            context = [*filter(None, [given.request]), *given.after, *given.parts, *given.handoffs[-1:]]
            seqs += [each.seq for each in context if each.files]  # type: ignore[attr-defined]
        for seq in dict.fromkeys(seqs):
            try:
                fetched = await self.room.call(
                    Fetch(job.room, seq, into=str(job.scratch / "files" / str(seq)))
                )
            except BusError as error:
                raise Failed(f"The attached files could not be fetched. {error.message}") from None
            job.files[seq] = [Path(file.path) for file in fetched.files]

    async def _store(self, report: ReportRun) -> ReportRun:
        """Store a report, or what can be stored in its place, and give the one that counts."""
        while True:
            try:
                await asyncio.to_thread(_refuse_own_secrets, report, self.worker.environment)
                return replace(report, run=replace(report.run, status=(await self.room.call(report)).status))
            except BusError as error:
                if error.code == "room_paused" or error.cause == "disk_full":
                    if self.room.row.state == "paused":
                        self.tell("Its room is paused; the reply waits.")
                    await asyncio.sleep(PAUSED_SECONDS)
                    while self.room.row.state == "paused" and not self.room.is_gone:
                        await asyncio.sleep(PAUSED_SECONDS / 10)
                elif error.code in REFUSALS:
                    self.tell(f"This reply was not stored.\n{error.message}\n{quoted(report.body)}")
                    self.room.note_refusal(self.work, error)
                    return report
                elif instead := _in_place_of(report, error):
                    report = instead
                else:
                    raise


def _refuse_own_secrets(report: ReportRun, environment: Mapping[str, str]) -> None:
    """The bus knows credentials only by their form. Here we also know those that the run was given."""
    if secrets := [os.fsencode(secret) for secret in likely_secrets(environment)]:
        texts = [report.body.encode(errors="replace"), *(Path(file).read_bytes() for file in report.files)]
        if any(secret in text for secret in secrets for text in texts):
            raise secret_detected("It", "a credential of the run's environment", can_allow=False)


def _in_place_of(report: ReportRun, error: BusError) -> ReportRun | None:
    """A refused patch is left out, since its branch has the work. A refused text makes the run a failure."""
    if report.files:
        text = report.body.encode()[: BODY_BYTES - 2000].decode(errors="ignore")
        return replace(report, files=[], body=f"{text}\n\nThe patch could not be attached. {error.message}")
    reason = f"The reply was not stored. {error.message}"
    if error.code == "secret_detected":
        reason = "The run wrote what looks like a credential, so its reply was not stored."
    if report.body == reason or error.code not in ("secret_detected", "too_large", "invalid"):
        return None
    return replace(report, body=reason, run=replace(report.run, status="failed"))
