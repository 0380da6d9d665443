"""The worker that runs an agent host with no window, and keeps the host's session for each thread."""

import asyncio
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import msgspec
from msgspec import Struct

from natsbus.files import write_private
from natsbus.hosts.briefing import briefing
from natsbus.hosts.headless import HEADLESS, HostOutput, RunOptions, Usage
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.runners.job import Failed, Job, Reply, Worker
from natsbus.runners.program import run_program
from natsbus.runners.screening import plain, with_its_words
from natsbus.runners.workers import environment_of

OUTPUT_BYTES = 64 * 2**20  # some hosts print each tool's result as an event
KEEP_SECONDS = 30 * 86400  # after its last run, a session is forgotten
_NO_LOGIN = ("log in", "login", "logged in", "sign in", "auth", "api key", "api_key", "401", "credential")


class KeptSession(Struct):
    id: str = ""
    redactions: int = 0  # its room's, so that a session which may hold erased text is not resumed
    through: int = 0  # it has been told the room's messages up to this one
    answered: int = 0  # the last message that it answered, whose reply it therefore knows
    usage: Usage = Usage()  # as last reported


class HostRun(NamedTuple):
    output: HostOutput
    fault: str
    stderr: str


def require_host(host: str, environment: Mapping[str, str]) -> None:
    if host not in HEADLESS:
        raise BusError(
            "invalid", f"natsbus can start no host called {host!r}.", f"Use {', '.join(HEADLESS)}."
        )
    if not shutil.which(host, path=environment.get("PATH")):
        step = f"Install it, so that `{host}` starts in this shell. {HEADLESS[host].log_in}"
        raise BusError("invalid", f"The program `{host}` is not on the PATH.", step)


class HostWorker(Worker):
    reads_context = True

    def __init__(
        self,
        host: str,
        environment: Mapping[str, str],
        seconds: float,
        home: Path,
        *,
        model: str = "",
        write: bool = False,
        flags: Sequence[str] = (),
    ) -> None:
        self.label = host
        self._host = HEADLESS[host]
        self.skips_prompts = self._host.has_shell
        self.environment = environment
        self._seconds = seconds
        self._home, self._sessions = home, home / "runners" / "sessions"
        self._model, self._write, self._flags = model, write, flags
        self._in_use: set[Path] = set()

    async def run(self, job: Job) -> Reply:
        try:
            require_host(self.label, self.environment)
        except BusError as error:
            raise Failed(f"{error.message} On the machine of {job.runner}: {error.next}") from None
        with self._session_of(job) as (session, file):
            ran = await self._run_in(session, job)
            if session.id and self._host.lost_session in ran.stderr + ran.output.error:
                session = KeptSession()
                ran = await self._run_in(session, job)
            output = ran.output
            job.tokens, job.cost = self._host.usage_of_run(output.usage, session.usage)
            failed = bool(ran.fault or output.error)
            if file and output.session and (session.id or not failed):
                usage = output.usage if output.usage.tokens else session.usage
                seq = job.entry.seq
                kept = KeptSession(output.session, job.redactions, seq, 0 if failed else seq, usage)
                await asyncio.to_thread(self._keep, kept, file)
        if failed:
            raise Failed(self._reason(ran, job))
        return Reply(plain(output.reply))

    @contextmanager
    def _session_of(self, job: Job) -> Iterator[tuple[KeptSession, Path | None]]:
        """The thread's session and its file. A second run in the thread starts from the transcript."""
        file = self._sessions / digest(self.label, job.runner, job.thread, job.folder)
        if file in self._in_use:
            yield KeptSession(), None
            return
        session = KeptSession()
        with suppress(OSError, msgspec.MsgspecError):
            session = msgspec.json.decode(file.read_bytes(), type=KeptSession)
        self._in_use.add(file)
        try:
            yield session if session.redactions == job.redactions else KeptSession(), file
        finally:
            self._in_use.remove(file)

    def _keep(self, session: KeptSession, file: Path) -> None:
        with suppress(OSError):  # the transcript then takes its place
            write_private(file, msgspec.json.encode(session))
            for other in self._sessions.iterdir():
                if time.time() - other.stat().st_mtime > KEEP_SECONDS:
                    other.unlink()

    async def _run_in(self, session: KeptSession, job: Job) -> HostRun:
        earlier = [] if job.assignment else await job.earlier(session.through)
        untold = [entry for entry in earlier if not (entry.run and entry.reply_to == session.answered)]
        prompt = briefing(job, untold, write=self._write)
        attachments = job.scratch / "files" if job.files else None
        options = RunOptions(
            job.folder,
            job.scratch,
            self._home,
            self.environment,
            self._model,
            self._write,
            session.id,
            self._flags,
            attachments,
        )
        command, variables, files, usage_file = self._host.invocation(options)
        for path, text in files.items():
            path.write_text(text)
        environment = environment_of(job, self.environment) | dict(variables)
        with TemporaryFile() as errors:
            output, fault = await run_program(
                command,
                prompt,
                environment,
                job.folder,
                self._seconds,
                most_bytes=OUTPUT_BYTES,
                stderr=errors,
            )
            errors.seek(max(0, errors.seek(0, 2) - 2**20))
            stderr = errors.read().decode(errors="replace")
        stdout = output.decode(errors="replace")
        usage = usage_file.read_text() if usage_file and usage_file.exists() else ""
        try:
            read = self._host.read(stdout, stderr, usage)
        except (LookupError, TypeError, AttributeError):
            read = HostOutput(error="It printed its result in a form that this natsbus cannot read.")
        if not (fault or read.error or read.reply or read.session):
            fault = "gave no result"
        return HostRun(read, fault, stderr if stderr.strip() or read.session else stdout)

    def _reason(self, ran: HostRun, job: Job) -> str:
        said = ran.output.error or ran.stderr
        reason = with_its_words(f"{self.label} {ran.fault or 'failed'}", said, self.environment)
        if any(sign in said.casefold() for sign in _NO_LOGIN):
            reason += f"\n\nIf it is not logged in on the machine of {job.runner}: {self._host.log_in}"
        return reason
