"""Reaching under a quick hub: its store's files, its consumers and its checkup."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from natsbus.coordinator.storage import site_value
from natsbus.coordinator.storage.jetstream import STREAM, room_subject
from natsbus.coordinator.storage.records import Record, decode
from natsbus.protocol.ops.checkup import Checkup


@asynccontextmanager
async def stopped(hub, *, restored=False):
    """The coordinator and the server stop cleanly, and start again afterwards. Gives the streams' folder."""
    await hub.stop_coordinator()
    hub.server.terminate()
    await hub.server.wait()
    yield next(hub.home.rglob(STREAM)).parent
    await hub.start_server()
    if restored:
        await site_value.save(hub.store, replace(await site_value.load(hub.store), restored=True))
    await hub.start_coordinator()


async def snapshot(hub):
    """Copy a quick hub's store. Gives a function that puts the copy back, marked as a restore marks it."""
    copy = Path(tempfile.mkdtemp(prefix="snapshot-", dir=hub.cwd)) / "streams"
    async with stopped(hub) as streams:
        shutil.copytree(streams, copy)

    async def put_back():
        async with stopped(hub, restored=True) as streams:
            shutil.rmtree(streams)
            shutil.copytree(copy, streams)

    return put_back


async def begin_gap(hub):
    """Restore the store as it is, so that each room's next entry follows a gap."""
    async with stopped(hub, restored=True):
        pass


def last_block(streams, stream=STREAM):
    return max((streams / stream / "msgs").glob("*.blk"), key=lambda file: int(file.stem))


def cut(block, size=20):
    block.write_bytes(block.read_bytes()[:-size])


def flip(block, text):
    """Flip a bit in the last place that holds this text."""
    data = bytearray(block.read_bytes())
    data[data.rindex(text.encode())] ^= 1
    block.write_bytes(data)


def forget_index(streams, stream=STREAM):
    """As after a crash, the server then reads every block, and cuts one short at its first bad record."""
    (streams / stream / "msgs" / "index.db").unlink()


async def key_of(hub, room):
    """What stands for a room's id in the buckets of facts and of presence."""
    first = await hub.store.first_from(STREAM, room_subject(room), 1)
    return decode(first.data, Record).events()[0].room().key


async def consumer_names(hub):
    return [name for name in (await hub.store.api(f"CONSUMER.NAMES.{STREAM}"))["consumers"] if "__" in name]


async def failed_checks(bus):
    """By cause, the details of what a checkup finds wrong."""
    return {each.cause: each.detail for each in (await bus.call(Checkup())).findings if not each.ok}


def holders(folder, text):
    """The files under a folder that hold this text."""
    found = []
    for parent, _, names in os.walk(folder):  # which passes over a folder that goes meanwhile
        for file in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                if file.is_file() and text.encode() in file.read_bytes():
                    found.append(file)
    return found
