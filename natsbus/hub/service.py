"""Running the hub, or the offers of a machine that is no hub, as the user's systemd or launchd service."""

import os
import plistlib
import re
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path

from natsbus import system
from natsbus.files import private_folder, shipped, write_private
from natsbus.hub.binary import find_server
from natsbus.hub.layout import Hub
from natsbus.logs import SERVICE_LOG
from natsbus.network import NETWORK_VARIABLES
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.settings import Settings

SECRET_SETTINGS = ("NATSBUS_URL", "NATSBUS_NOTIFY")
# What concerns only agents, and the addresses, which the hub remembers.
LEFT_OUT = re.compile("NATSBUS_(AS|ABOUT|JOB|RUN_.*|AGENT_HOST|LISTED|LISTEN|WEBSOCKET)")
MANAGER_SECONDS = 120


class Service(ABC):
    """The service of one natsbus home."""

    hint = ""  # what else the user may want to do

    def __init__(self, settings: Settings) -> None:
        from platformdirs import user_data_path

        self.settings = settings
        self.log = Hub(settings.home).logs / SERVICE_LOG  # for what it prints, where there is no journal
        usual = settings.home == user_data_path("natsbus")
        self.name = "natsbus" if usual else f"natsbus-{digest(settings.home, length=8)}"

    @property
    @abstractmethod
    def file(self) -> Path: ...

    @abstractmethod
    def render(self, command: list[str], environment: dict[str, str]) -> bytes:
        """The file from `config/`, with this command and environment."""

    @abstractmethod
    def program(self) -> str:
        """The program that the installed file runs."""

    @abstractmethod
    def start(self) -> None:
        """Enable the service, and start or restart it."""

    @abstractmethod
    def stop(self) -> None:
        """Stop and disable the service."""

    def install(self, *, offers_only: bool = False) -> None:
        """Write the file and start the service. If that fails, the file is left as it was.

        A hub or a coordinator starts the machine's offers as every command does.
        """
        words = ["natsbus", "coordinator"] if self.settings.url else ["natsbus", "up", "--foreground"]
        environment = self._environment()
        if offers_only:
            words = ["natsbus.offers", "--stay"]
        elif not self.settings.url:
            environment["NATSBUS_SERVER_BIN"] = find_server(self.settings)
        content = self.render([sys.executable, "-P", "-m", *words], environment)
        needed = (sys.executable, sys.prefix, __file__, str(self.settings.home))
        if closed := next(filter(system.is_closed_to_services, needed), None):
            self.hint = f"macOS may deny a service {closed}: if so, move it out of that folder. {self.hint}"
        before = self.file.read_bytes() if self.file.exists() else None
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self.file, content)
        try:
            self.start()
        except BusError:
            if before is None:
                self.file.unlink()
            else:
                write_private(self.file, before)
            raise

    def remove(self) -> bool:
        """Stop the service and delete its file. Says whether there was one."""
        if not self.file.exists():
            return False
        self.stop()
        self.file.unlink()
        return True

    def _environment(self) -> dict[str, str]:
        """The settings that this shell gives the hub, which a service would otherwise lack."""
        given = {name.upper(): value for name, value in os.environ.items() if value}
        if secret := next((name for name in SECRET_SETTINGS if name in given), ""):
            problem = f"{secret} is set only in this shell, and a secret does not belong in a service's file."
            fix = f"Move it to {self.settings.home / 'config.toml'} and unset it."
            raise BusError("invalid", problem, fix)
        environment = {
            name: value
            for name, value in given.items()
            if name.startswith("NATSBUS_") and not LEFT_OUT.fullmatch(name)
        }
        for name in filter(given.get, NETWORK_VARIABLES):
            if name.endswith("_PROXY") and "@" in given[name]:
                self.hint = f"{name} holds a password, so it was left out: add it to the service. {self.hint}"
            else:
                environment[name] = given[name]
        environment["NATSBUS_HOME"] = str(self.settings.home)
        return environment


class Systemd(Service):
    hint = "To keep it running while you are logged out, run `loginctl enable-linger`."

    @property
    def file(self) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return config / "systemd" / "user" / f"{self.name}.service"

    def render(self, command: list[str], environment: dict[str, str]) -> bytes:
        template = "natsbus-coordinator.service" if self.settings.url else "natsbus.service"
        lines = ["# Written by `natsbus service install`."]
        for line in (shipped("config") / template).read_text().splitlines():
            if line.startswith("ExecStart="):
                lines += [f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()]
                lines.append(f"ExecStart={_quoted(command[0])} {' '.join(command[1:])}")
            elif not line.startswith("#"):
                lines.append(line)
        return "\n".join([*lines, ""]).encode()

    def program(self) -> str:
        found = re.search(r'^ExecStart="(.*)" -P', self.file.read_text(), re.MULTILINE)
        return re.sub(r"[\\%](.)", r"\1", found[1]) if found else ""

    def start(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self.file.name)
        _run("systemctl", "--user", "restart", self.file.name)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self.file.name)


class Launchd(Service):
    hint = (
        "If it cannot reach other machines, or an offer's folder under Documents, allow Python and "
        "nats-server under System Settings > Privacy & Security."
    )

    @property
    def file(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"

    def render(self, command: list[str], environment: dict[str, str]) -> bytes:
        agent = plistlib.loads((shipped("config") / "natsbus.plist").read_bytes())
        agent |= {"Label": self.name, "ProgramArguments": command, "EnvironmentVariables": environment}
        agent["StandardErrorPath"] = str(self.log)
        return plistlib.dumps(agent)

    def program(self) -> str:
        found = re.search(r"<array>\s*<string>([^<&]*)<", self.file.read_text())
        return found[1] if found else ""

    def start(self) -> None:
        self.stop()
        private_folder(self.log.parent)
        desktop = f"gui/{os.getuid()}"
        try:
            _run("launchctl", "bootstrap", desktop, str(self.file))
        except BusError as error:
            if not _run("launchctl", "print", desktop, check=False):
                error.next = (
                    f"launchd needs you logged in at this Mac's desktop, not only by SSH. {error.next}"
                )
            raise

    def stop(self) -> None:
        target = f"gui/{os.getuid()}/{self.name}"
        _run("launchctl", "bootout", target, check=False)  # it may not be loaded
        # Wait until the job has gone. `bootout` returns sooner, and launchd refuses to load it meanwhile.
        deadline = time.monotonic() + MANAGER_SECONDS
        while _run("launchctl", "print", target, check=False) and time.monotonic() < deadline:
            time.sleep(0.1)


def service_of(settings: Settings) -> Service:
    return (Launchd if system.MACOS else Systemd)(settings)


def _quoted(word: str) -> str:
    """One word of a unit file, in which a percent sign would start a specifier."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'


def _run(*command: str, check: bool = True) -> bool:
    """Run the service manager, and say whether it succeeded. With `check`, a failure is an error."""
    fix = "Where the user has no service manager, have something else run `natsbus up --foreground`."
    if not shutil.which(command[0]):
        raise BusError("unavailable", f"There is no {command[0]} here.", fix, cause="no_service_manager")
    try:
        ran = subprocess.run(command, capture_output=True, text=True, timeout=MANAGER_SECONDS)
    except subprocess.TimeoutExpired:
        ran = subprocess.CompletedProcess(command, 1, "", "it did not end")
    if check and ran.returncode:
        problem = f"`{' '.join(command)}` failed: {ran.stderr.strip()[:300].rstrip('.')}."
        raise BusError("unavailable", problem, fix, cause="no_service_manager")
    return not ran.returncode
