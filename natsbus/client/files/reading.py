"""Reading a file to attach. It must be a plain one, stay the same meanwhile, and hold no credential."""

import codecs
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Self
from unicodedata import normalize

from natsbus.protocol.entries import AttachedFile
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import FILE_BYTES
from natsbus.protocol.ops.files import CHUNK_BYTES
from natsbus.rules import attachments
from natsbus.rules.secrets import find_secret, secret_detected

OVERLAP = 1024  # bytes that the screen sees on each side of a chunk, since a credential may cross its edge


def _ascii_bytes(beginning: bytes) -> slice | None:
    """Which bytes hold a file's ASCII characters, or None if it is no text. PowerShell writes UTF-16."""
    if beginning.startswith(codecs.BOM_UTF16_LE):
        return slice(0, None, 2)
    if beginning.startswith(codecs.BOM_UTF16_BE):
        return slice(1, None, 2)
    return None if b"\0" in beginning else slice(0, None, 1)


def as_text(name: str) -> str:
    """A name from the file system, in which any bytes that the locale could not read are taken as UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


class SourceFile:
    def __init__(self, path: Path, name: str, *, screened: bool) -> None:
        self.name = normalize("NFC", as_text(name))  # the one form in which names cross machines
        attachments.check_name(self.name)
        self._path = path
        self._hash = hashlib.sha256()
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)  # a pipe must not block
        self._opened_as = os.fstat(self._descriptor)
        self.size = self._opened_as.st_size
        try:
            self._require_plain()
            self._ascii_bytes = _ascii_bytes(os.pread(self._descriptor, 8192, 0)) if screened else None
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def _require_plain(self) -> None:
        if stat.S_ISDIR(self._opened_as.st_mode):
            raise BusError("invalid", f"{self._path} is a folder.", "Attach its files, or an archive of it.")
        if not stat.S_ISREG(self._opened_as.st_mode):
            raise BusError(
                "invalid", f"{self._path} is a device or a pipe.", "Save its data in a file first."
            )
        if self.size > FILE_BYTES:
            problem = f"{self._path} is {self.size:,} bytes; the limit is {FILE_BYTES:,}."
            raise BusError("too_large", problem, "Compress it, or send a part.")

    def chunks(self) -> Iterator[bytes]:
        """Its bytes from the start. No chunk is given before it has passed the screen."""
        self._hash = hashlib.sha256()
        for start in range(0, self.size, CHUNK_BYTES):
            before = min(start, OVERLAP)
            window = os.pread(self._descriptor, before + CHUNK_BYTES + OVERLAP, start - before)
            self._require_unchanged()
            if self._ascii_bytes:
                self._screen(window, start, before, self._ascii_bytes)
            chunk = window[before : before + CHUNK_BYTES]
            self._hash.update(chunk)
            yield chunk
        self._require_unchanged()

    def described(self) -> AttachedFile:
        """Call it once all of its chunks have been read."""
        return AttachedFile(self.name, self.size, self._hash.hexdigest())

    def _screen(self, window: bytes, start: int, before: int, ascii_bytes: slice) -> None:
        """Refuse a credential that starts in this chunk. The overlap shows what stands around it."""
        width = ascii_bytes.step
        own = range(before // width, (before + CHUNK_BYTES) // width)
        if found := find_secret(window[ascii_bytes].decode("latin-1"), own):
            kind, offset = found
            line = self._line_at(start - before + offset * width)
            raise secret_detected(f"Line {line} of {self.name}", kind, can_allow=True)

    def _line_at(self, offset: int) -> int:
        starts = range(0, offset, CHUNK_BYTES)
        parts = (os.pread(self._descriptor, min(CHUNK_BYTES, offset - start), start) for start in starts)
        return 1 + sum(part.count(b"\n") for part in parts)

    def _require_unchanged(self) -> None:
        now = os.fstat(self._descriptor)
        has_more = os.pread(self._descriptor, 1, self.size)  # as a file under /proc has, whose size is 0
        if has_more or (now.st_size, now.st_mtime_ns) != (self.size, self._opened_as.st_mtime_ns):
            raise BusError("conflict", f"{self._path} changed while it was read.", "Attach a copy of it.")
