"""The one process that serves all of a machine's offers. It ends when the last of them is withdrawn."""

import asyncio
import os
import signal
import sys
import time
import traceback
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from natsbus import __version__, settings
from natsbus.client.bus import Bus
from natsbus.files import private_folder, write_private
from natsbus.offers import declared, launch
from natsbus.offers.declared import Offer
from natsbus.protocol.errors import BusError
from natsbus.protocol.text import one_line
from natsbus.runners.program import run_if_we_die

HANDOVER_SECONDS = 4  # for an earlier process to stop its runs
RETRY_SECONDS = 10  # after an error, or after another runner has taken an offer's name


class ServedOffer(NamedTuple):
    offer: Offer
    task: asyncio.Task[None]


def main() -> None:
    """A service manager passes `--stay`: it restarts the process itself, which goes on with no offers."""
    home = settings.default_home()
    lock = FileLock(private_folder(launch.folder_of(home)) / "serving.lock")
    if "--stay" in sys.argv:
        with lock.acquire(poll_interval=1):  # until a process that a command has started ends
            asyncio.run((server := OfferServer(home, stays=True)).serve())
        if server.gave_way:  # the service manager starts it again, once the newer process has the lock
            time.sleep(HANDOVER_SECONDS)
            sys.exit(1)
        return
    told_to_end = False
    while not told_to_end and declared.load_all(home):  # again, since one may have been added as it ended
        try:
            with (
                lock.acquire(timeout=HANDOVER_SECONDS),
                run_if_we_die('sleep 1; exec "$@"', *launch.COMMAND),
            ):
                told_to_end = asyncio.run(OfferServer(home).serve())
        except Timeout:
            return


class OfferServer:
    def __init__(self, home: Path, *, stays: bool = False) -> None:
        self._home = home
        self._stays = stays
        self._serving: dict[str, ServedOffer] = {}
        self._buses: dict[str, Bus] = {}  # by site, so that the offers share a connection
        self._stack = AsyncExitStack()
        self._changed = asyncio.Event()
        self._told_to_end = False
        self.gave_way = False

    async def serve(self) -> bool:
        """Serve until no offer is left or it is told to end, and say whether it was told."""
        async with self._stack:
            self._listen()
            try:
                while not self._told_to_end and (await self._follow_files() or self._stays):
                    await self._changed.wait()
                    self._changed.clear()
            finally:
                await self._stop(list(self._serving))
        return self._told_to_end

    def _listen(self) -> None:
        loop, path = asyncio.get_running_loop(), launch.pipe_of(self._home)
        write_private(launch.version_of(self._home), __version__)
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # also a writer, so that it never reads EOF
        self._stack.callback(os.close, pipe)
        self._stack.callback(loop.remove_reader, pipe)

        def note_change() -> None:
            if launch.GIVE_WAY in os.read(pipe, 4096):
                self._told_to_end = self.gave_way = True
            self._changed.set()

        def note_signal() -> None:
            self._told_to_end = True
            self._changed.set()

        loop.add_reader(pipe, note_change)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, note_signal)

    async def _follow_files(self) -> bool:
        """Serve what is declared now, and say whether there is any."""
        wanted = {offer.name: offer for offer in declared.load_all(self._home)}
        await self._stop(
            [name for name, serving in self._serving.items() if wanted.get(name) != serving.offer]
        )
        for name, offer in wanted.items():
            if name not in self._serving:
                self._serving[name] = ServedOffer(offer, asyncio.create_task(self._keep(offer)))
        return bool(wanted)

    async def _stop(self, names: list[str]) -> None:
        tasks = [self._serving.pop(name).task for name in names]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def _keep(self, offer: Offer) -> None:
        """Whatever ends one offer's runner, the others go on, and it is started again."""
        tell = partial(_log, offer.name)
        with declared.serving_lock(self._home, offer.name):
            while True:
                try:
                    await asyncio.to_thread(offer.tidy, self._home)
                    runner = offer.runner(self._bus(offer.site).named(offer.name), tell, lasting=True)
                    tell(f"It has stopped: {await runner.run()}.")
                except BusError as error:
                    tell(f"{error.message} {error.next}")
                except Exception:
                    traceback.print_exc()
                await asyncio.sleep(RETRY_SECONDS)

    def _bus(self, site: str) -> Bus:
        """It starts no hub, so that `natsbus down` lasts."""
        if site not in self._buses:
            chosen = settings.load(self._home, site=site, listed=True)
            self._buses[site] = Bus(chosen, start_hub=False)
            self._stack.push_async_exit(self._buses[site])
        return self._buses[site]


def _log(name: str, text: str) -> None:
    """Log only the first line. The rest quotes a run's words, which `redact` could not erase from here."""
    with suppress(OSError):
        line = one_line(text.partition("\n")[0])
        print(f"{datetime.now():%F %T} {name}: {line}", file=sys.stderr, flush=True)
