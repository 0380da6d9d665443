"""An offer as its user declared it, which is kept in the natsbus home and never on the bus."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct

from natsbus.client.bus import Bus
from natsbus.client.names import repository, working_directory
from natsbus.client.repository import name_of
from natsbus.files import write_private
from natsbus.hosts.headless import HEADLESS
from natsbus.hosts.worker import HostWorker, require_host
from natsbus.offers.launch import declared_files, folder_of
from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest, slug
from natsbus.runners.environment import without_session
from natsbus.runners.job import Worker
from natsbus.runners.job_run import scratch_prefix
from natsbus.runners.run_limits import RUNS, RunLimits
from natsbus.runners.runner import Runner
from natsbus.runners.workers import CommandWorker, WritingWorker, require_program
from natsbus.runners.worktrees import OfferedFolder, close_leftovers


class Offer(Struct, frozen=True, kw_only=True):
    """`natsbus run` makes one too, and keeps it only in memory."""

    name: str = ""
    site: str = ""
    folder: str = msgspec.field(default_factory=lambda: str(working_directory()))
    host: str = ""
    command: tuple[str, ...] = ()  # with a host, its further flags
    model: str = ""
    about: str = ""
    write: bool = False
    jobs: int = 1
    runs: int = RUNS
    seconds: float = 600
    next_role: str = PERSON
    # That of the shell which declared it. The process that serves it may be started from anywhere.
    environment: dict[str, str] = msgspec.field(default_factory=lambda: without_session(os.environ))

    def check(self) -> None:
        """Refuse an offer that cannot run."""
        folder = Path(self.folder)
        if not folder.is_dir():
            raise BusError("invalid", f"The folder {folder} is gone.", "Offer it again from its new place.")
        if self.host:
            require_host(self.host, self.environment)
        elif self.command:
            require_program(self.command[0], folder, self.environment)
        else:
            host = self.name if self.name in HEADLESS else "codex"  # a host's name, with the flag forgotten
            fix = f"Give --host, as in `--host {host}`, or a command after `--`."
            raise BusError("invalid", "No host or command was given.", fix)
        if self.write:
            OfferedFolder.read(folder)

    def runner(self, bus: Bus, tell: Callable[[str], None], *, lasting: bool) -> Runner:
        """`lasting`: it is an offer, whose budget and pause outlast a restart."""
        home = bus.settings.home
        limits = RunLimits(self.runs, counts_file(home, self.name) if lasting else None)
        return Runner(
            bus,
            self._worker(home),
            tell,
            next_role=self.next_role,
            model=self.model,
            about=self.about,
            folder=Path(self.folder),
            kind="offer" if lasting else "foreground",
            jobs=self.jobs,
            limits=limits,
        )

    def _worker(self, home: Path) -> Worker:
        worker: Worker
        if self.host:
            worker = HostWorker(
                self.host,
                self.environment,
                self.seconds,
                home,
                model=self.model,
                write=self.write,
                flags=self.command,
            )
        else:
            program, *arguments = self.command
            if self.write and "/" in program:  # and not the worktree's copy, which a run may have changed
                program = str(Path(self.folder, program))
            worker = CommandWorker([program, *arguments], self.environment, self.seconds)
        return WritingWorker(worker, worktrees_of(home)) if self.write else worker

    def tidy(self, home: Path) -> None:
        """Remove what killed runs have left behind. Call it only while this offer is not running."""
        close_leftovers(Path(self.folder), worktrees_of(home))
        for scratch in Path(tempfile.gettempdir()).glob(f"{scratch_prefix(home, self.name)}*"):
            shutil.rmtree(scratch, ignore_errors=True)


async def default_name(host: str) -> str:
    """The working directory's repository and the host, such as `shop-codex`."""
    return "-".join(filter(None, [slug(await name_of(repository(working_directory())), 40), host]))


def worktrees_of(home: Path) -> Path:
    return home / "runners" / "worktrees"


def file_of(home: Path, name: str) -> Path:
    return folder_of(home) / f"{digest(name.casefold())}.json"


def counts_file(home: Path, name: str) -> Path:
    return file_of(home, name).with_suffix(".counts")


def serving_lock(home: Path, name: str) -> FileLock:
    """Held while an offer is served, and until its runs have stopped."""
    return FileLock(file_of(home, name).with_suffix(".lock"))


def save(home: Path, offer: Offer) -> None:
    """The standard library writes it, since a path or a variable need not be UTF-8."""
    write_private(file_of(home, offer.name), json.dumps(msgspec.structs.asdict(offer), indent=1))


def load(file: Path) -> Offer:
    try:
        return msgspec.convert(json.loads(file.read_text("utf-8-sig")), Offer)
    except (OSError, ValueError, msgspec.ValidationError):
        raise BusError("invalid", f"{file} holds no offer.", "Delete it, and make the offer again.") from None


def load_all(home: Path) -> list[Offer]:
    """A damaged file is left out, and `doctor` names it."""
    offers = []
    for file in declared_files(home):
        with suppress(BusError):
            offers.append(load(file))
    return sorted(offers, key=lambda offer: offer.name)
