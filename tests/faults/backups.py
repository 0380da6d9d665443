"""Backing up and restoring with the command line, while the server or a coordinator is struck."""

import asyncio
import re
import shutil
from dataclasses import dataclass
from time import monotonic

from natsbus.coordinator.storage.layout import STREAM
from natsbus.coordinator.storage.objects import FILES_STREAM
from natsbus.coordinator.transfer.dump import LATE_COPIES, Dump
from natsbus.files import DRAFT_PREFIX
from natsbus.hub.backup.archive import opened
from tests.faults.erasing import SECRET
from tests.faults.evidence import logs_of
from tests.support.waiting import until

TRIES = 20  # for a command to succeed once the fault is over
RESTORE_SECONDS = 4  # about how long one takes, within which the fault comes


@dataclass
class Backup:
    """What a backup that reported success holds."""

    began: float
    logs: dict  # each room's records
    secrets: set  # that any of its messages holds
    secrets_in_files: set

    @classmethod
    def read(cls, file, began):
        with opened(file) as (archive, manifest):
            dump = Dump(archive, manifest.contents)
            found = {
                stream: {
                    secret.decode()
                    for message in dump.messages(stream)
                    for secret in re.findall(SECRET.encode() + rb"[0-9a-f]{16}", message.data)
                }
                for stream in manifest.contents.messages
            }
            logs = logs_of([*dump.messages(STREAM), *dump.messages(LATE_COPIES)])
        return cls(began, logs, set().union(*found.values()), found.get(FILES_STREAM, set()))


class Operator:
    """`strike` is awaited for one fault, from its start until it is healed."""

    def __init__(self, hub, history, dice, strike):
        self._hub, self._history, self._dice, self._strike = hub, history, dice, strike
        self._file = hub.cwd / "site.backup"

    async def back_up(self):
        """The first try is struck as it writes. Gives the time at which the one that succeeded began."""
        for attempt in range(TRIES):
            self._file.unlink(missing_ok=True)
            began = monotonic()
            command = asyncio.create_task(self._run("backup", self._file))
            if not attempt:
                await until(lambda command=command: command.done() or self._drafts())
                await self._strike()
            succeeded = await command
            if self._drafts() or self._file.exists() != succeeded:
                self._history.surprises.append(f"a backup left {list(self._hub.cwd.iterdir())}")
            if succeeded:
                self._history.backups.append(await asyncio.to_thread(Backup.read, self._file, began))
                return began
            await self._bring_up()
        raise AssertionError(f"no backup succeeded in {TRIES} tries")

    async def back_up_and_restore(self):
        """This undoes a few seconds. Even a restore that fails may have done so."""
        began = await self.back_up()
        await asyncio.sleep(self._dice.uniform(0.5, 2))
        for attempt in range(TRIES):
            command = asyncio.create_task(self._run("restore", self._file, "--yes"))
            if not attempt:
                await asyncio.wait([command], timeout=self._dice.uniform(0, RESTORE_SECONDS))
                await self._strike()
            succeeded = await command
            await self._bring_up()
            self._history.restores.append((began, monotonic()))
            for replaced in self._hub.home.glob("replaced-*"):
                shutil.rmtree(replaced)
            if succeeded:
                return
        raise AssertionError(f"no restore succeeded in {TRIES} tries")

    def _drafts(self):
        return list(self._hub.cwd.glob(f"{DRAFT_PREFIX}*"))

    async def _run(self, verb, *arguments):
        """Says whether it succeeded. A fault may make the hub unavailable, and cause nothing else."""
        error = (await self._hub.cli(verb, *arguments)).get("error")
        if error and error["code"] != "unavailable":
            self._history.surprises.append(f"{verb}: {error}")
        self._history.operations[f"{verb} {'failed' if error else 'succeeded'}"] += 1
        return not error

    async def _bring_up(self):
        result = await self._hub.cli("up")
        assert "error" not in result, result
