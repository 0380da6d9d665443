"""Finding a nats-server that is recent enough."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from natsbus.files import shipped
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import OLDEST_SERVER
from natsbus.settings import Settings

# Where packages put it. A host that was started from a desktop may have none of these on its PATH.
OFF_PATH = ("/usr/sbin", "/opt/homebrew/bin", "/usr/local/bin")


def version_of(program: str) -> tuple[int, ...]:
    """The version of a nats-server, or an empty tuple for any other program."""
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ()
    found = re.search(r"nats-server\D*(\d+)\.(\d+)\.(\d+)", said)
    return tuple(map(int, found.groups())) if found else ()


def find_server(settings: Settings) -> str:
    beside = Path(sys.executable).with_name("nats-server")
    places = [str(beside), "nats-server", *(f"{folder}/nats-server" for folder in OFF_PATH)]
    problem = "No nats-server was found. A hub needs one; a machine that enrols in another hub does not."
    fix = "To enrol, run `natsbus enroll INVITE`. To get a server, run:"
    if settings.server_bin:
        places, problem = [settings.server_bin], f"There is no nats-server at {settings.server_bin}."
        fix = "Point NATSBUS_SERVER_BIN at nats-server 2.10 or newer, or unset it. To get one:"
    for program in filter(None, map(shutil.which, places)):
        version = version_of(program)
        if version >= OLDEST_SERVER:
            return str(Path(program).absolute())
        if version:
            problem = f"{program} is version {'.'.join(map(str, version))}, and natsbus needs 2.10 or newer."
    getting = shlex.join(["sh", str(shipped("scripts") / "get-nats-server"), str(beside)])
    raise BusError("unavailable", problem, f"{fix} {getting}", cause="no_server")
