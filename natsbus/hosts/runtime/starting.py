"""A file that shows that Codex is starting a server in a folder.

At /clear its window leaves the old thread at once, but tells the daemon so only when the new thread's
server is up. A wake in between would run unseen, so the old server holds its wakes while the file is there.
"""

import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

LONGEST_SECONDS = 15  # after which the server that made the file is taken to have died


class StartingFile:
    def __init__(self, home: Path) -> None:
        self._file = home / "names" / f"{sha256(bytes(Path.cwd())).hexdigest()[:12]}.starting"

    def make(self) -> None:
        with suppress(OSError):  # with no such folder, no other server runs
            self._file.touch()

    def remove(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    def exists(self) -> bool:
        with suppress(OSError):
            return abs(time.time() - self._file.stat().st_mtime) < LONGEST_SECONDS
        return False
