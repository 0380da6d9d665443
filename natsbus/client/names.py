"""The name that an agent has when it gives none."""

import os
from contextlib import suppress
from pathlib import Path

from natsbus.files import write_private
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest


def repository(folder: Path) -> Path:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)


def working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        fix = "Change to a folder that exists, and give your name with --as."
        raise BusError("invalid", "The working directory has been removed.", fix) from None


def default_name(home: Path, folder: Path | None = None) -> str:
    """From the machine, the repository and the directory alone, so that it survives restarts."""
    folder = (folder or working_directory()).resolve()
    label = "".join(c for c in repository(folder).name if c.isprintable() and c != "@").strip()[:40]
    return f"{label or 'agent'}:{digest(_machine_id(home), folder, length=6)}"


def names_above(home: Path) -> list[str]:
    """The default names of the folders above the working directory, as far as its repository's root."""
    folder = working_directory().resolve()
    root = repository(folder)
    return [default_name(home, above) for above in folder.parents if above.is_relative_to(root)]


def _machine_id(home: Path) -> str:
    """Not the host name, which a laptop changes with its network."""
    if os.environ.get("NATSBUS_TOKEN"):  # jobs may share a home, or an image of one
        from natsbus.jobs import job_id

        return job_id(home)
    file = home / "machine-id"
    with suppress(OSError):  # another process made it first, or a sandbox forbids it
        if not file.exists():
            draft = write_private(home / f"machine-id.{os.getpid()}", os.urandom(8).hex())
            try:
                file.hardlink_to(draft)
            finally:
                draft.unlink()
    return file.read_text() if file.exists() else str(home)
