"""Sending an operation that has files: upload them, then commit the entry that attaches them."""

import os
from contextlib import ExitStack, aclosing, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from natsbus.client.caller import Caller
from natsbus.client.files.confinement import check_path, confined
from natsbus.client.files.reading import SourceFile
from natsbus.client.files.transfer import pipelined
from natsbus.client.retry import BRIEF, MAY_HAVE_LANDED
from natsbus.files import file_error
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import FILES
from natsbus.protocol.ops.files import CHUNK_BYTES, EndUpload, PutChunk, StartUpload, Upload

TRIES = 3  # an upload starts over when the coordinator has restarted under it


async def call_with_files(bus: Caller, op: Any, site: str) -> Any:
    if len(op.files) > FILES:
        raise BusError("too_large", f"An entry holds at most {FILES} files.", "Attach an archive of them.")
    try:
        with ExitStack() as stack:
            sources = [
                stack.enter_context(_open(bus, path, screened=not op.allow_secret)) for path in op.files
            ]
            for _ in range(TRIES - 1):
                try:
                    return await _upload_and_call(bus, op, site, sources)
                except BusError as error:
                    if error.cause != "upload_lost":
                        raise
            return await _upload_and_call(bus, op, site, sources)
    except OSError as fault:
        raise file_error(fault) from None


def _open(bus: Caller, written: str, *, screened: bool) -> SourceFile:
    check_path(written)
    path = confined(written, bus.folder, bus.settings.home) if bus.traits.confined else Path(written)
    return SourceFile(path, Path(written).name or path.resolve().name, screened=screened)


async def _upload_and_call(bus: Caller, op: Any, site: str, sources: list[SourceFile]) -> Any:
    upload_id = os.urandom(16).hex()
    sizes = [source.size for source in sources]
    to = op.to if op.verb == "ask" and isinstance(op.to, str) else ""
    await _prepare(bus, StartUpload(upload_id, sizes, op.room, to), site)
    try:
        for number, source in enumerate(sources):
            await _upload(bus, site, upload_id, number, source)
        upload = Upload(upload_id, tuple(source.described() for source in sources))
        return await bus.call(replace(op, files=[], upload=upload), site)
    except BaseException:
        await _end(bus, site, upload_id)
        raise


async def _upload(bus: Caller, site: str, upload_id: str, number: int, source: SourceFile) -> None:
    puts = (
        _prepare(bus, PutChunk(upload_id, number, index, data), site)
        for index, data in enumerate(source.chunks())
    )
    done = 0
    async with aclosing(pipelined(puts)) as stored:
        async for _ in stored:
            done = min(done + CHUNK_BYTES, source.size)
            if bus.on_progress:
                bus.on_progress(source.name, done, source.size)


async def _prepare(bus: Caller, step: StartUpload | PutChunk, site: str) -> None:
    """Take a step of an upload. Whether or not a failed one landed, the entry has surely not been posted."""
    try:
        await bus.call(step, site)
    except BusError as error:
        if error.code != "unconfirmed":
            raise
        problem = error.message.removeprefix(MAY_HAVE_LANDED)
        raise BusError("unavailable", problem, error.next, **error.details) from None


async def _end(bus: Caller, site: str, upload_id: str) -> None:
    """Have the hub erase what no entry has. If it cannot be told, it does so when the upload has idled."""
    impatient = bus.with_traits()
    impatient.patience = BRIEF
    with suppress(BusError):
        await impatient.call(EndUpload(upload_id), site)
