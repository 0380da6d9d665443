"""Migrating, backing up and restoring 100,000 messages with files, as the disk's sync gets slower.

natsbus 0.2 writes the store, which is copied for each delay. Each figure is a whole command's.
"""

import asyncio
import os
import shutil
import sys

from benchmarks.measure import print_table, timed
from tests.support.released import released_program
from tests.support.slow_disk import slow_server

MESSAGES, ROOMS = 100_000, 2_000
FILES, FILE_BYTES = 500, 100_000
# In milliseconds. strace adds them, and slows the server even where it adds nothing, so that has a row too.
DELAYS = {"No strace": None, "0 ms": 0.001, "2 ms": 2, "10 ms": 10}
SEED = f"""
import asyncio, sys
from pathlib import Path
from benchmarks.seed import seed
from tests.support.quick_hub import QuickHub

async def main():
    hub = QuickHub(Path(sys.argv[1]))
    await seed(hub, {MESSAGES}, {ROOMS})
    await hub.close()

asyncio.run(main())
"""


async def seconds(machine, *command):
    async def succeed():
        assert "error" not in (result := await machine.cli(*command)), result

    return await timed(succeed()) / 1000


async def old_site(machines):
    """A stopped hub of natsbus 0.2, with a backup that it made."""
    hub = machines("old", listen=None)
    old = released_program(hub.cwd / "release", "0.2")
    program = [*old[:2], sys.executable, "-c", SEED]
    assert not (await hub.run(hub.cwd / "seeded", program=program)).status
    (hub.cwd / "seeded" / "home" / "config.toml").unlink()
    shutil.copytree(hub.cwd / "seeded" / "home", hub.home, dirs_exist_ok=True)
    shutil.rmtree(hub.home / "sites")
    await hub.cli("up", program=old)
    a = hub.bus("a")
    for number in range(FILES):
        (file := hub.cwd / "file").write_bytes(os.urandom(FILE_BYTES))
        await a.send(f"t{number}", "a file", key=str(number), files=[str(file)])
    await hub.cli("backup", "old.backup", program=old)
    await hub.cli("down", program=old)
    return hub


async def run(machines):
    old, server = await old_site(machines), os.environ["NATSBUS_SERVER_BIN"]
    rows = []
    for label, delay in DELAYS.items():
        os.environ["NATSBUS_SERVER_BIN"] = slow_server(old.cwd, delay) if delay else server
        hub = machines(f"hub{delay}", listen=None, machine=None)
        shutil.copytree(old.hub.folder, hub.hub.folder)
        row = [label, await seconds(hub, "up"), await seconds(hub, "backup", "new.backup")]
        for file in (hub.cwd / "new.backup", old.cwd / "old.backup"):
            await hub.cli("down")
            row.append(await seconds(hub, "restore", file, "--yes"))
            assert (await hub.bus().status("t0")).messages > MESSAGES / 2
        await hub.cli("down")
        rows.append(row)
        await asyncio.to_thread(shutil.rmtree, hub.home)
        os.environ["NATSBUS_SERVER_BIN"] = server
    header = ["Sync", "Migrate", "Back up", "Restore", "Restore from 0.2"]
    print_table(f"{MESSAGES:,} messages and {FILES} files, in seconds", header, rows)
