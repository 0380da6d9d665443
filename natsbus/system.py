"""What differs between Linux and macOS. Every command imports this, so it imports little."""

import errno
import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path

MACOS = sys.platform == "darwin"

# macOS has no /proc, so these programs of its own are asked.
LSOF = "/usr/sbin/lsof"
SYSCTL = "/usr/sbin/sysctl"
F_FULLFSYNC = 51  # from <sys/fcntl.h> on macOS
# The folders in a user's home that macOS may close to a program that launchd has started.
PROTECTED_FOLDERS = ("Desktop", "Documents", "Downloads", "Library/CloudStorage", "Library/Mobile Documents")
LOCAL_NETWORK = (
    "macOS may be keeping this program off the local network: allow it, or the app that started it, "
    "under System Settings > Privacy & Security > Local Network."
)


def sync(descriptor: int) -> None:
    """Put a file's data on the disk. On macOS, `fsync` only hands it to the drive's cache."""
    if MACOS:
        with suppress(OSError):  # some file systems lack it
            fcntl.fcntl(descriptor, F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Put all under a folder on the disk, with one flush of the drive in place of one for each file."""
    if not MACOS:
        os.sync()  # which waits only on Linux
        return
    for file in (*folder.rglob("*"), folder):
        with suppress(FileNotFoundError):  # it has been replaced meanwhile
            descriptor = os.open(file, os.O_RDONLY)
            try:
                (sync if file == folder else os.fsync)(descriptor)
            finally:
                os.close(descriptor)


def computer_id() -> tuple[str, str]:
    """A host name and a boot's id, which tell this computer or container from others until it restarts.

    Containers share a boot, and virtual machines from one image may share a host name. A Mac's host name
    is left out, since it changes with the network.
    """
    if MACOS:
        return "", _output_of(SYSCTL, "-n", "kern.bootsessionuuid")
    with suppress(OSError):
        return os.uname().nodename, Path("/proc/sys/kernel/random/boot_id").read_text()
    return os.uname().nodename, ""


def standard_input_of(pid: int) -> str:
    """The path of what a process reads from, or "" if the system does not say."""
    if MACOS:
        fields = _output_of(LSOF, "-a", "-p", str(pid), "-d", "0", "-F", "n").splitlines()
        # Each line starts with a letter for its field. A pipe may have no name.
        return next((field[1:] for field in fields if field.startswith("n")), "") or "pipe" * bool(fields)
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0")  # noqa: PTH115
    return ""


def comparable(path: Path | str) -> Path:
    """One spelling for each file: without links, and on macOS, whose disks ignore case, in lower case."""
    real = os.path.realpath(path)
    return Path(real.lower() if MACOS else real)


def is_closed_to_services(path: Path | str) -> bool:
    """Whether the system may deny this path to the user's services, though the user's terminal reads it."""
    return MACOS and any(
        comparable(path).is_relative_to(comparable(Path.home() / name)) for name in PROTECTED_FOLDERS
    )


def refuses_local_network(fault: Exception) -> bool:
    """Whether this is how macOS 15 answers a program without the Local Network permission.

    The text is searched too, since asyncio merges the errors of a name's several addresses into one.
    """
    return MACOS and f"[Errno {errno.EHOSTUNREACH}]" in str(fault)


def _output_of(*command: str) -> str:
    import subprocess

    with suppress(OSError, subprocess.TimeoutExpired):
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
        return ran.stdout.decode(errors="replace")
    return ""
