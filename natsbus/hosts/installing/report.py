"""What `doctor` says of each host."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.config.grants import granted
from natsbus.hosts.config.merge import Tree, merged
from natsbus.hosts.host import File, Host, Setup
from natsbus.hosts.installing.install import (
    FAULTS,
    approval_of,
    read,
    reason,
    registered_server,
    server_variables,
    settings_in,
)
from natsbus.settings import Settings

HostFinding = tuple[str, bool, str, str]  # the check, whether it passed, the detail and the fix


def findings(settings: Settings) -> list[HostFinding]:
    """A host that is not connected is no fault, since its user may not want it to be."""
    found = []
    for host in HOSTS.values():
        rows = [row for setup in _scopes() if (row := _finding(host, setup, settings.home))]
        if not rows and host.present():
            rows = [(host.title, True, f"Not connected; `natsbus install {host.name}` connects it.", "")]
        found += rows
    return found


def _scopes() -> Iterator[Setup]:
    yield Setup()
    if Path.cwd() != Path.home():
        yield Setup(project=Path.cwd())


def _finding(host: Host, setup: Setup, home: Path) -> HostFinding | None:
    install = f"natsbus install {host.name}{' --project' if setup.project else ''}"
    texts = {}
    for file in host.files(setup):
        try:
            texts[file.path] = read(file)
            if not isinstance(file.content, str):
                settings_in(file, texts[file.path])
        except FAULTS as fault:
            problem = f"{file.path} cannot be read: {reason(fault)}."
            return host.title, False, problem, f"Correct it, then run `{install}`."
        if len(texts) == 1 and not (server := registered_server(file, texts[file.path])):
            return None
    assert server
    setup = _as_installed(setup, server)
    approves = setup.approve != "nothing"
    files = [file for file in host.files(setup) if approves or not file.only_approves]
    problems = [*_server_problems(setup, home)]
    for file in files:
        problems += [f"{file.path} lacks the {part}." for part in _lacking(host, file, texts[file.path])]
    if problems:
        return host.title, False, " ".join(problems), f"To repair it, run `{install}`."
    if obstacle := next(host.obstacles(setup), None):
        return host.title, False, *obstacle
    scope = "this project" if setup.project else "you"
    detail = f"The MCP server, the hooks and the skill are installed for {scope}."
    if any(_is_outdated(file, texts[file.path], approves) for file in files):
        detail += f" They are from an earlier version: `{install}` makes them current."
    if not approves:
        detail += " With --no-approve, an answer may wait for a click in its window."
    if host.experiment and not host.experiment_is_on():
        detail += f" Mail cannot wake it until you run `natsbus install {host.name} --experimental`."
    return host.title, True, detail, ""


def _as_installed(setup: Setup, server: Tree) -> Setup:
    """The program, the name, the home and the approval with which this server was registered."""
    command, arguments = server.get("command"), server.get("args")
    start = command if isinstance(command, list) else [command]
    words = [str(word) for word in start + (arguments if isinstance(arguments, list) else [])]
    return replace(
        setup,
        program=tuple(words[: words.index("mcp", 1)] if "mcp" in words[1:] else words) or ("",),
        name=next((word.removeprefix("--as=") for word in words if word.startswith("--as=")), ""),
        home=str(server_variables(server).get("NATSBUS_HOME", "")),
        approve=approval_of(server),
    )


def _server_problems(setup: Setup, home: Path) -> Iterator[str]:
    if not shutil.which(setup.program[0]):
        yield f"Its MCP server is {setup.program[0]}, which is not there to run."
    if setup.home and Path(setup.home).expanduser() != home:
        yield f"It uses the NATSBUS_HOME {setup.home}, and this shell uses {home}."


def _lacking(host: Host, file: File, text: str | None) -> list[str]:
    if isinstance(file.content, str):
        return [file.holds] if text is None and file.holds not in ("waking", "approval") else []
    return [
        f"{event} hook"
        for event in file.content.get("hooks", ())
        if event in host.needed_hooks and not _has_hook(file, text, event)
    ]


def _has_hook(file: File, text: str | None, event: str) -> bool:
    hooks = settings_in(file, text).get("hooks")
    return isinstance(hooks, dict) and "natsbus" in str(hooks.get(event))


def _is_outdated(file: File, text: str | None, approves: bool) -> bool:
    if isinstance(file.content, str):
        return text != file.content
    theirs = settings_in(file, text)
    try:
        return granted(merged(theirs, file.content), file.grant if approves else {}) != theirs
    except ValueError:  # `install` could not change it either
        return False
