"""Fetching an entry's files. A peer chose their names, so a name never decides where a file goes."""

import asyncio
import hashlib
import re
import shutil
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count, product
from pathlib import Path
from unicodedata import category, combining, normalize

from natsbus.client.caller import Caller
from natsbus.client.files.reading import as_text
from natsbus.client.files.transfer import pipelined
from natsbus.files import drafting, file_error, private_folder
from natsbus.jobs import writable_home
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.erasing import Redacted
from natsbus.protocol.ops.files import Fetched, FetchedFile, GetChunk, chunks_in
from natsbus.protocol.ops.rooms import Deleted

NAME_BYTES = 200  # file systems allow 255, and a number may be added


async def save_files(bus: Caller, listed: Fetched, into: str) -> Fetched:
    """Save each listed file, and fill in its path."""
    default = _room_folder(bus, listed.room) / str(listed.seq)
    try:
        folder = private_folder(Path(into).absolute() if into else default)
        for number, file in enumerate(listed.files):
            file.path = as_text(str(await _save(bus, listed, number, folder)))
    except OSError as fault:
        raise file_error(fault) from None
    return listed


async def remove_fetched(bus: Caller, erased: Deleted | Redacted) -> None:
    """Remove this machine's copies of erased files from the natsbus home, under both names of their room."""
    rooms = [erased.room]
    if not FullName.parse(erased.room).site:
        rooms.append(str(FullName(erased.room, (await bus.site()).name)))
    seqs = map(str, erased.seqs) if isinstance(erased, Redacted) else [""]
    for seq, room in product(seqs, rooms):
        await asyncio.to_thread(shutil.rmtree, _room_folder(bus, room) / seq, ignore_errors=True)


def _room_folder(bus: Caller, room: str) -> Path:
    """A host's sandbox may keep its MCP server from writing in the natsbus home."""
    return writable_home(bus.settings.home) / "files" / safe_name(room)


async def read_file(bus: Caller, listed: Fetched, number: int) -> AsyncGenerator[bytes]:
    """The bytes of one listed file. It fails at the end if they do not match the entry's hash."""
    file = listed.files[number]
    gets = (bus.call(GetChunk(listed.room, listed.seq, number, n)) for n in range(chunks_in(file.size)))
    hashed = hashlib.sha256()
    done = 0
    async with aclosing(pipelined(gets)) as chunks:
        async for chunk in chunks:
            hashed.update(chunk.data)
            done += len(chunk.data)
            if bus.on_progress:
                bus.on_progress(file.name, done, file.size)
            yield chunk.data
    if hashed.hexdigest() != file.sha256:
        problem = f"The bytes of {file.name!r} do not match its hash, so it was not saved."
        raise BusError("conflict", problem, "Ask its sender to attach it again.")


def safe_name(name: str) -> str:
    """A name that is no path, is not hidden, and cannot pass for an option or for shell syntax."""
    composed = normalize("NFC", name.strip())  # as a model types it; a Mac may keep each accent apart
    plain = "".join(c if category(c)[0] in "LMN" or c in "._@+ -" else "_" for c in composed)
    plain = re.sub("^[.-]", "_", plain)
    return plain.encode()[-NAME_BYTES:].decode(errors="ignore").lstrip(".- ") or "file"


def _for_this_locale(name: str) -> str:
    """Where file names are not UTF-8, only an ASCII name is the same on the disk and in a result."""
    if sys.getfilesystemencoding() == "utf-8":
        return name
    return "".join(c if c.isascii() else "_" for c in normalize("NFD", name) if not combining(c))


async def _save(bus: Caller, listed: Fetched, number: int, folder: Path) -> Path:
    """Write under a free name. A file that is there with the same bytes is this one, fetched before."""
    file = listed.files[number]
    wanted = Path(safe_name(_for_this_locale(file.name)))
    for n in count(1):
        path = folder / (wanted if n == 1 else f"{wanted.stem}-{n}{wanted.suffix}")
        if not (path.exists() or path.is_symlink()) and await _write(bus, listed, number, path):
            break
        if await asyncio.to_thread(_holds, path, file):
            break
    return path


async def _write(bus: Caller, listed: Fetched, number: int, path: Path) -> bool:
    """Download beside the path, and move it there once it is whole. Says whether the path was still free."""
    try:
        with drafting(path, mode=0o666, overwrite=False) as file:
            async with aclosing(read_file(bus, listed, number)) as chunks:
                async for chunk in chunks:
                    file.write(chunk)
    except FileExistsError:
        return False
    return True


def _holds(path: Path, file: FetchedFile) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size != file.size:
        return False
    with path.open("rb") as existing:
        return hashlib.file_digest(existing, "sha256").hexdigest() == file.sha256
