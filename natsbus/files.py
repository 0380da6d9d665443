"""Files that natsbus ships, and files that it keeps."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from natsbus.protocol.errors import BusError
from natsbus.system import sync

DRAFT_PREFIX = ".natsbus-draft-"


def shipped(name: str) -> Path:
    """A top-level file of the project. A wheel holds it in the package, a checkout beside it."""
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parent / name


def private_folder(path: Path) -> Path:
    """Make a folder, and any above it, that only this user can open."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, data: str | bytes) -> Path:
    """Replace a file in one step, synced to disk and readable by this user alone."""
    content = data.encode() if isinstance(data, str) else data
    with suppress(OSError):  # a hub writes a dozen files at each start, and few of them change
        if path.lstat().st_mode == stat.S_IFREG | 0o600 and path.read_bytes() == content:
            return path
    private_folder(path.parent)
    with drafting(path) as file:
        file.write(content)
    return path


@contextmanager
def drafting(path: Path, *, mode: int = 0o600, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """Give a file to write. If the block succeeds, sync the file and put it at `path` in one step.

    Until then it is a hidden draft in the same folder. If this process is killed, the next draft in that
    folder removes it. Without `overwrite`, a path that is taken by then raises `FileExistsError`.
    """
    _remove_abandoned_drafts(path.parent)
    while True:
        draft = path.with_name(DRAFT_PREFIX + os.urandom(8).hex())
        try:
            with open(draft, "x+b", opener=partial(os.open, mode=mode)) as file:
                with suppress(OSError):  # where a file system has no locks, no draft counts as abandoned
                    fcntl.flock(file, fcntl.LOCK_EX)
                if not draft.exists():  # another process took it for abandoned before it was locked
                    continue
                yield file
                file.flush()
                sync(file.fileno())
                if not overwrite:
                    path.touch(exist_ok=False)  # this takes the name, since a rename would overwrite
                replace_synced(draft, path)
                return
        except OSError as fault:
            if fault.filename == str(draft):  # the draft's name would mean nothing to the user
                raise OSError(fault.errno, fault.strerror, str(path)) from None
            raise
        finally:
            with suppress(OSError):
                draft.unlink()


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove each draft that is not locked. Its writer holds the lock for as long as it lives."""
    for draft in folder.glob(DRAFT_PREFIX + "[0-9a-f]" * 16):
        with suppress(OSError), os.fdopen(os.open(draft, os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def replace_synced(draft: Path, path: Path) -> None:
    """Rename a file, and sync its folder so that the new name survives a power cut."""
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        sync(folder)
    finally:
        os.close(folder)


def file_error(fault: OSError) -> BusError:
    problem = f"{fault.filename or 'A file'}: {fault.strerror}."
    return BusError("invalid", problem, "Check the path and its permissions.")
