"""Installing and uninstalling, one file at a time. A file that cannot be changed safely is left alone."""

import os
import shutil
import sys
import tomllib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from json import JSONDecodeError
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from natsbus.files import write_private
from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.config import jsonc, toml
from natsbus.hosts.config.grants import granted, withdrawn
from natsbus.hosts.config.merge import Tree, merged, stripped
from natsbus.hosts.host import APPROVE_VARIABLE, Approval, File, Host, Setup
from natsbus.protocol.names import digest

BOM = "\ufeff"
FAULTS = (OSError, ValueError, RuntimeError)  # the last for a loop of links, or endless nesting


class Edit(Struct, omit_defaults=True):
    host: str
    file: str
    holds: str
    action: Literal["created", "updated", "deleted", "unchanged", "skipped"]
    settings: dict[str, Any] = {}  # ours alone, by dotted path, since the rest of a file may hold secrets
    snippet: str = ""  # the same in the file's own format, where it must be edited by hand
    backup: str = ""
    problem: str = ""


def program(*, shared: bool) -> tuple[str, ...]:
    """An editor's PATH is not the shell's, so the path is spelled out, except in files that others share."""
    if shared and shutil.which("natsbus"):
        return ("natsbus",)
    script = Path(sys.argv[0])
    return (str(script.absolute()),) if script.name == "natsbus" else (sys.executable, "-P", "-m", "natsbus")


def read(file: File) -> str | None:
    return file.path.read_bytes().decode() if file.path.exists() else None


def settings_in(file: File, text: str | None) -> Tree:
    parse = tomllib.loads if file.path.suffix == ".toml" else jsonc.parse
    return parse((text or "").removeprefix(BOM))


def holds_ours(file: File, text: str | None) -> bool:
    if isinstance(file.content, str):
        return text is not None
    theirs = settings_in(file, text)
    return stripped(theirs, file.content, before=theirs) != theirs


def registered_server(file: File, text: str | None) -> Tree | None:
    servers = settings_in(file, text).get(next(iter(file.content)))
    server = servers.get("natsbus") if isinstance(servers, dict) else None
    return server if isinstance(server, dict) else None


def server_variables(server: Tree | None) -> Tree:
    variables = server and (server.get("env") or server.get("environment"))
    return variables if isinstance(variables, dict) else {}


def approval_of(server: Tree | None) -> Approval:
    chosen = server_variables(server).get(APPROVE_VARIABLE)
    return "files" if chosen == "files" else "nothing" if chosen == "nothing" else "talk"


def reason(fault: Exception) -> str:
    if isinstance(fault, UnicodeError):
        return "it is not UTF-8 text"
    if isinstance(fault, JSONDecodeError | tomllib.TOMLDecodeError):
        return f"it is not valid {'JSON' if isinstance(fault, JSONDecodeError) else 'TOML'}. {fault}"
    return str(getattr(fault, "strerror", None) or fault)


class Installer:
    def __init__(self, home: Path, setup: Setup, *, dry_run: bool = False) -> None:
        self._home = home
        self._setup = setup
        self._dry_run = dry_run

    def install(self, hosts: list[Host], experimental: Collection[Host] = ()) -> list[Edit]:
        """`experimental` holds the hosts whose experimental settings may be switched on."""
        approves = {host: self.approval(host) != "nothing" for host in hosts}
        edits = []
        for host, file in _files(hosts, self._setup, experimental):
            if approves[host] or not file.only_approves:
                edits.append(self._edit(host, file, adding=True, approving=approves[host]))
            elif (taken_back := self._edit(host, file, adding=False)).action != "unchanged":
                edits.append(taken_back)
        return edits

    def approval(self, host: Host) -> Approval:
        """What its agents may do with no dialog. Installing again keeps an earlier choice."""
        file = host.files(self._setup)[0]
        with suppress(*FAULTS):
            if self._setup.approve == "talk":
                return approval_of(registered_server(file, read(file)))
        return self._setup.approve

    def uninstall(self, hosts: list[Host]) -> list[Edit]:
        """Several hosts read one copy of the skill, which stays until the last of them goes."""
        setup = self._setup
        staying = [host for host in HOSTS.values() if host not in hosts and self._registered(host)]
        needed = {file.path for _, file in _files(staying, setup, staying)}
        # Installed hosts come first, so that a shared file is reported under one of them.
        hosts = sorted(hosts, key=self._registered, reverse=True)
        files = [(host, file) for host, file in _files(hosts, setup, hosts) if file.path not in needed]
        changes = [self._edit(host, file, adding=False) for host, file in files]
        return [edit for edit in changes if edit.action != "unchanged"]

    def _registered(self, host: Host) -> bool:
        file = host.files(self._setup)[0]
        with suppress(*FAULTS):
            return holds_ours(file, read(file))
        return False

    def _edit(self, host: Host, file: File, *, adding: bool, approving: bool = False) -> Edit:
        edit = Edit(host.name, str(file.path), file.holds, "unchanged")
        try:
            old = read(file)
            new = self._with_ours(file, old, approving) if adding else self._without_ours(file, old)
            if new == old:
                return edit
            if old is None:
                edit.action = "created"
            else:
                edit.action = "deleted" if new is None else "updated"
            if not self._dry_run:
                edit.backup = self._store(file.path, old, new)
                if adding:
                    write_private(self._noted(file.path), "")
                else:
                    self._noted(file.path).unlink(missing_ok=True)
        except FAULTS as fault:
            if not adding and not _mentions_us(file):
                return edit
            edit.action, edit.problem = "skipped", reason(fault)
        if isinstance(file.content, str):
            return edit
        ours = granted(merged({}, file.content), file.grant if approving or not adding else {})
        if edit.problem:
            edit.snippet = _rewritten(file, None, ours)
        elif adding:
            for key, value in ours.items():
                is_section = isinstance(value, dict)
                edit.settings |= (
                    {f"{key}.{name}": value[name] for name in value} if is_section else {key: value}
                )
        return edit

    def _with_ours(self, file: File, text: str | None, approving: bool) -> str | None:
        if isinstance(file.content, str):
            return file.content
        theirs = settings_in(file, text)
        wanted = merged(theirs, file.content)
        if approving:
            wanted = granted(wanted, file.grant)
        elif holds_ours(file, text):
            wanted = withdrawn(wanted, file.grant, settings_in(file, self._original(file)))
        return text if wanted == theirs else _rewritten(file, text, wanted)

    def _without_ours(self, file: File, text: str | None) -> str | None:
        if isinstance(file.content, str) or text is None:
            return None
        theirs = settings_in(file, text)
        original = self._original(file)
        came_by_git = file.only_approves and self._setup.project
        if not (holds_ours(file, text) or self._noted(file.path).exists() or came_by_git):
            return text
        before = settings_in(file, original)
        wanted = stripped(withdrawn(theirs, file.grant, before), file.content, before)
        if wanted == theirs:
            return text
        if original is not None and self._only_ours_since(file, original, text, wanted):
            return original
        left = _rewritten(file, text, wanted)
        return (
            None if original is None and left.strip() in ("", "{}") and not file.path.is_symlink() else left
        )

    def _only_ours_since(self, file: File, original: str, text: str, wanted: Tree) -> bool:
        """Whether the text is what installing made of the original, so that the user has changed nothing."""
        with suppress(ValueError):
            unchanged = settings_in(file, original) == wanted
            return unchanged and _rewritten(file, original, settings_in(file, text)) == text
        return False

    def _noted(self, path: Path) -> Path:
        """Exists while `install` has changed this file. A host's own setting does not show who made it."""
        return self._backups(path) / "changed"

    def _original(self, file: File) -> str | None:
        """The file as it was when natsbus was last added to it."""
        for backup in sorted(self._backups(file.path).glob("[0-9]*"), reverse=True):
            text = backup.read_bytes().decode()
            theirs = settings_in(file, text) if file.only_approves else {}
            if not (holds_ours(file, text) or (theirs and granted(theirs, file.grant) == theirs)):
                return text
        return None

    def _backups(self, path: Path) -> Path:
        """Not beside the file, where a copy of its secrets could be committed."""
        return self._home / "backups" / f"{path.name.lstrip('.')}-{digest(path, length=8)}"

    def _store(self, path: Path, old: str | None, new: str | None) -> str:
        target, backup = path.resolve(), ""
        if old is not None:
            if not (target.stat().st_mode & 0o200 and os.access(target, os.W_OK)):
                raise PermissionError("it is read-only")
            backup = str(write_private(self._backups(path) / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}", old))
        if new is None:
            path.unlink()
            self._tidy(path.parent)
        else:
            self._make(target.parent)
            new_file_mode = 0o644 if self._setup.project else 0o600
            mode = new_file_mode if old is None else target.stat().st_mode
            write_private(target, new).chmod(mode)
        return backup

    def _make(self, folder: Path) -> None:
        """Each new folder is noted, since an empty one that the user had must outlast `uninstall`."""
        if not folder.is_dir():
            self._make(folder.parent)
            write_private(self._note_of(folder), str(folder))
            folder.mkdir(exist_ok=True)

    def _tidy(self, folder: Path) -> None:
        with suppress(OSError):  # at the first that is not empty
            while self._may_go(folder):
                folder.rmdir()
                self._note_of(folder).unlink(missing_ok=True)
                folder = folder.parent

    def _may_go(self, folder: Path) -> bool:
        """A project's folders have no note here if they came by git."""
        in_project = self._setup.project in folder.parents
        return in_project or folder.name == "natsbus" or self._note_of(folder).exists()

    def _note_of(self, folder: Path) -> Path:
        return self._home / "backups" / "folders" / digest(folder.resolve())


def _files(hosts: list[Host], setup: Setup, experimental: Collection[Host]) -> list[tuple[Host, File]]:
    found: dict[Path, tuple[Host, File]] = {}
    for host in hosts:
        for file in host.files(replace(setup, experimental=host in experimental)):
            found.setdefault(file.path, (host, file))
    return list(found.values())


def _rewritten(file: File, text: str | None, wanted: Tree) -> str:
    rewrite = toml.rewrite if file.path.suffix == ".toml" else jsonc.rewrite
    text = text or ""
    bom = BOM if text.startswith(BOM) else ""
    edited = bom + rewrite(text.removeprefix(BOM), wanted)
    if settings_in(file, edited) != wanted:
        raise ValueError("its layout cannot be edited without changing other settings")
    return edited


def _mentions_us(file: File) -> bool:
    with suppress(*FAULTS):
        return isinstance(file.content, str) or b"natsbus" in file.path.read_bytes()
    return True
