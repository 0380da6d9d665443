"""The workers for a command and for a Python function, and the one that lets another write."""

import asyncio
import inspect
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from natsbus.client.bus import Handler, ServedEntry
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import BODY_BYTES
from natsbus.protocol.names import digest, slug
from natsbus.runners.environment import without_session
from natsbus.runners.job import Failed, Job, Reply, Worker
from natsbus.runners.program import run_program
from natsbus.runners.screening import plain, with_its_words
from natsbus.runners.worktrees import Worktree


def environment_of(job: Job, base: Mapping[str, str]) -> dict[str, str]:
    """An agent inside the run is not listed, takes none of the runner's mail, and is held by no hook."""
    entry, files = job.entry, "\n".join(map(str, job.files.get(job.entry.seq, ())))
    facts = {
        "ROOM": job.room,
        "KIND": entry.kind,
        "SEQ": str(entry.seq),
        "SENDER": entry.sender,
        "FILES": files,
    }
    own = {"NATSBUS_AS": "", "NATSBUS_HOOK_WAIT": "0", "NATSBUS_LISTED": "false"}
    return without_session(base) | own | {f"NATSBUS_RUN_{name}": value for name, value in facts.items()}


def require_program(program: str, folder: Path, environment: Mapping[str, str]) -> None:
    if not shutil.which(folder / program if "/" in program else program, path=environment.get("PATH")):
        step = "Check its spelling. A path starts from this folder, and a bare name must be on PATH."
        if " " in program:
            step = "Give the program and each argument as its own word; no shell reads them."
        if (folder / program).is_file():
            step = "Make that file executable with `chmod +x`, and give it as a path, such as ./NAME."
        raise BusError("invalid", f"There is no program {program!r} that can be run.", step)


class CommandWorker(Worker):
    """The body goes to a command's stdin, and its stdout is the reply."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], seconds: float) -> None:
        self.label = Path(command[0]).name
        self._command = command
        self.environment = environment
        self._seconds = seconds

    async def run(self, job: Job) -> Reply:
        environment = environment_of(job, self.environment)
        output, fault = await run_program(
            self._command, job.entry.body, environment, job.folder, self._seconds
        )
        if fault:
            raise Failed(with_its_words(f"The command {fault}", output.decode(errors="replace"), environment))
        try:
            return Reply(plain(output.decode()))
        except UnicodeError:
            raise Failed("The command wrote something that is not UTF-8 text.") from None


class FunctionWorker(Worker):
    """A plain function runs in a thread, so that it holds up nothing else. It cannot be cancelled there."""

    label = "python"

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def run(self, job: Job) -> Reply:
        entry = ServedEntry(**asdict(job.entry), room=job.room, paths=tuple(job.files.get(job.entry.seq, ())))
        result: object
        try:
            if inspect.iscoroutinefunction(self._handler):
                result = self._handler(entry)
            else:
                result = await asyncio.to_thread(lambda: self._handler(entry))
            text = await result if inspect.isawaitable(result) else result
        except Exception as error:
            raise Failed(with_its_words(type(error).__name__, str(error), self.environment)) from error
        if not isinstance(text, str | None):
            raise Failed(f"The handler returned {type(text).__name__}, where a text or None is needed.")
        return Reply((text or "").rstrip())


class WritingWorker(Worker):
    """Runs another worker in a git worktree of the job's thread, and adds its branch and patch to the reply.

    Each run's changes are committed, so the worktree is removed after it and made again for a follow-up.
    """

    serial = True

    def __init__(self, inner: Worker, worktrees: Path) -> None:
        self.label, self.reads_context = inner.label, inner.reads_context
        self.skips_prompts, self.environment = inner.skips_prompts, inner.environment
        self._inner = inner
        self._worktrees = worktrees

    async def run(self, job: Job) -> Reply:
        # The thread goes in as a digest, so that no caller's text is part of a path or a branch.
        name = f"{slug(job.runner, 24) or 'run'}-{digest(job.runner, job.thread, length=10)}"
        parent = self._worktrees / digest(job.folder, length=8)
        opening = asyncio.ensure_future(asyncio.to_thread(Worktree.open, job.folder, parent, name))
        try:
            try:
                worktree = await asyncio.shield(opening)
                inside = replace(job, folder=worktree.folder)
                try:
                    reply = await self._inner.run(inside)
                finally:
                    job.tokens, job.cost = inside.tokens, inside.cost
            except BaseException as fault:
                with suppress(BusError):
                    worktree = await opening
                    patch = await asyncio.to_thread(worktree.close, f"Unfinished work on {job.subject}")
                    if patch and isinstance(fault, Failed):
                        raise Failed(
                            f"{fault}\n\nIts changes so far are on the branch {worktree.branch}."
                        ) from None
                raise
            patch = await asyncio.to_thread(worktree.close, f"Work on {job.subject}")
        except BusError as error:
            raise Failed(f"{error.message} {error.next}") from None
        if not patch:
            return reply
        file = job.scratch / f"{name}.patch"
        file.write_bytes(patch)
        note = f"The changes are on the branch {worktree.branch}, and in the attached patch."
        room_left = BODY_BYTES - len(note) - 2
        text = reply.text.encode()[:room_left].decode(errors="ignore")
        return Reply(f"{text}\n\n{note}".lstrip("\n"), [file])
