"""Connecting agent hosts, and the hooks that they then run."""

import json
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from natsbus.cli import output
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.text import one_line, quoted

if TYPE_CHECKING:
    from natsbus.hosts.host import Host, Setup
    from natsbus.hosts.installing.install import Edit

Hosts = Annotated[
    list[str] | None, Argument(metavar="HOST...", help="claude, codex, gemini, cursor, opencode, copilot.")
]
Project = Annotated[bool, Option("--project", help="For this directory alone, not for the user.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the changes, and make none.")]

APPROVED = {
    "talk": "Agents in {} may now read and answer mail with no dialog (--no-approve takes that back), "
    "and ask you before they attach a file.",
    "files": "Agents in {} may now talk and attach files with no dialog, "
    "except files that git ignores or that your rules deny.",
    "nothing": "Agents in {} are approved for nothing, so an answer may wait for a click in its window.",
}


class Edits(Result):
    dry_run: bool
    changes: "list[Edit]"


@output.lines.register
def _(result: Edits) -> Iterable[str]:
    for edit in result.changes:
        action = f"would be {edit.action}" if result.dry_run else edit.action
        yield output.styled(one_line(f"{edit.host}: {edit.file} {action} ({edit.holds})"), bold=True)
        if edit.problem:
            yield f"  It was left alone: {one_line(edit.problem)}."
        for key, value in edit.settings.items():
            yield f"  + {key}: {json.dumps(value)}"
        if edit.snippet:
            yield quoted(edit.snippet, "    ")
        if edit.backup:
            yield f"  Backup: {one_line(edit.backup)}"


@command("install", "Start", "install claude codex", member=True)
def install(
    session: Session,
    hosts: Hosts = None,
    project: Project = False,
    dry_run: DryRun = False,
    approve: Annotated[
        bool, Option("--approve", help="Let agents also attach ordinary files unasked.")
    ] = False,
    no_approve: Annotated[
        bool, Option("--no-approve", help="Leave it to each host whether agents may talk unasked.")
    ] = False,
    unlisted: Annotated[bool, Option("--unlisted", help="Keep these agents out of the directory.")] = False,
    experimental: Annotated[
        bool, Option("--experimental", help="Switch on the experimental settings that waking a host needs.")
    ] = False,
) -> Edits:
    """Register the MCP server, the skill and the hooks with each agent host found, or those named."""
    from natsbus.hosts.catalog import HOSTS
    from natsbus.hosts.installing.install import Installer
    from natsbus.installation import require_lasting

    require_lasting("the hosts")
    if approve and no_approve:
        raise BusError("invalid", "--approve and --no-approve exclude each other.", "Give one, or neither.")
    chosen = _named(hosts) or [host for host in HOSTS.values() if host.present()]
    if not chosen:
        raise BusError("invalid", "No agent host was found here.", f"Name one: {', '.join(HOSTS)}.")
    setup = replace(_setup(session, project), unlisted=unlisted)
    if approve or no_approve:
        setup = replace(setup, approve="files" if approve else "nothing")
    agreed = [host for host in chosen if experimental or _agrees_to_experiment(host, dry_run)]
    installer = Installer(session.settings.home, setup, dry_run=dry_run)
    changes = installer.install(chosen, experimental=agreed)
    steps = [
        *(
            said.format(", ".join(titles))
            for approval, said in APPROVED.items()
            if (titles := [host.title for host in chosen if installer.approval(host) == approval])
        ),
        f"Restart {', '.join(host.title for host in chosen)}, then tell one agent to ask another.",
        *filter(None, (host.after_install for host in chosen)),
    ]
    if asleep := [host.title for host in chosen if host.experiment and host not in agreed]:
        steps.append(f"Mail cannot wake {' or '.join(asleep)} until you install with --experimental.")
    if session.settings.url and "NATSBUS_URL" in os.environ:
        steps.append(
            f"NATSBUS_URL was not copied: put `url` and `creds` in {session.settings.home}/config.toml."
        )
    return _outcome(session, changes, dry_run, " ".join(steps), "Add the settings shown by hand")


@command("uninstall", "Agent hosts", "uninstall cursor")
def uninstall(
    session: Session, hosts: Hosts = None, project: Project = False, dry_run: DryRun = False
) -> Edits:
    """Take out what `install` added, from every agent host or from those named."""
    from natsbus.hosts.catalog import HOSTS
    from natsbus.hosts.installing.install import Installer

    installer = Installer(session.settings.home, _setup(session, project), dry_run=dry_run)
    changes = installer.uninstall(_named(hosts) or list(HOSTS.values()))
    scope = "this project" if project else "the user; --project looks in this directory"
    step = "Restart the hosts. Your rooms are untouched." if changes else f"Nothing is installed for {scope}."
    return _outcome(session, changes, dry_run, step, "Remove the natsbus entries by hand")


def _named(labels: list[str] | None) -> "list[Host]":
    from natsbus.hosts.catalog import named

    return [*dict.fromkeys(named(part) for label in labels or () for part in label.split(","))]


def _agrees_to_experiment(host: "Host", dry_run: bool) -> bool:
    if not host.experiment or host.experiment_is_on():
        return True
    question = f"Waking {host.title} needs experimental settings: {host.experiment}. Switch them on?"
    return not dry_run and sys.stdin.isatty() and confirm(question, default=True, err=True)


def _setup(session: Session, project: bool) -> "Setup":
    from natsbus.hosts.host import Setup
    from natsbus.hosts.installing.install import program
    from natsbus.rules.names import member_name

    home = session.settings.home
    moved = os.environ.get("NATSBUS_HOME") or (os.environ.get("XDG_DATA_HOME") and not project)
    return Setup(
        program=program(shared=project),
        project=Path.cwd() if project else None,
        home=str(home) if moved else "",
        name=member_name(session.name),
    )


def _outcome(session: Session, changes: "list[Edit]", dry_run: bool, step: str, by_hand: str) -> Edits:
    if any(edit.problem for edit in changes):
        session.status, step = 1, f"{by_hand}, or correct the files that were skipped and run this again."
    elif dry_run and changes:
        step = "Nothing was changed. Run it again without --dry-run."
    return Edits(dry_run, changes, next=step)


@command("hook", "Agent hosts", "hook stop --host claude", member=True)
def hook(
    session: Session,
    event: Annotated[
        str,
        Argument(metavar="EVENT", help="start, prompt, tool, stop, idle, compact, wake, dialog or approval."),
    ],
    host: Annotated[str, Option(help="Whose formats to read and write.")] = "claude",
) -> None:
    """Tell an agent what awaits it. Hosts run this, with their own JSON on stdin."""
    from natsbus.hosts.catalog import named
    from natsbus.hosts.runtime import hook_client

    event = event.lower().removeprefix("session").lstrip("-_")  # as hosts spell it, too
    if event not in hook_client.EVENTS:
        raise BusError("invalid", "There is no such hook.", f"Use {', '.join(hook_client.EVENTS)}.")
    session.status = hook_client.run(event, named(host).name, session.name, silence="{}" * session.as_json)
