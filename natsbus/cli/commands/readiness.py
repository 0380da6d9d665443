"""Proving that two agents can reach each other, and finding out why they cannot."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from natsbus.cli import output
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import WAIT_MAX
from natsbus.protocol.ops import Result
from natsbus.protocol.text import one_line

if TYPE_CHECKING:
    from natsbus.checks.doctor import Check
    from natsbus.checks.readiness import Step

Topic = Annotated[str, Option(metavar="TOPIC", help="An open topic. Default: agent-bus-readiness.")]


def _ticked(ok: bool, text: str) -> str:
    return f"{output.styled('✓' if ok else '✗', fg='green' if ok else 'red')} {text}".rstrip()


def _checklist(steps: "list[Step]") -> Iterable[str]:
    for number, step in enumerate(steps, 1):
        facts = f"[{step.seq}] {one_line(step.by)}" if step.ok else ""
        if step.ms is not None:
            facts += f" · {step.ms} ms"
        yield _ticked(step.ok, f"{number}. {step.step:<18} {facts}")


@command("ready", "Machines and sites", "ready --as codex --with grok", member=True)
async def ready(
    session: Session,
    peer: Annotated[str, Option("--with", metavar="PEER", help="The agent that runs the mirror of this.")],
    room: Topic = "",
    path: Annotated[str, Option(help="The repository path that your readiness message names.")] = "",
    timeout: Annotated[float, Option(min=0, max=WAIT_MAX, help="Seconds to wait for the peer.")] = 120,
) -> Result | None:
    """Sign off with a peer in five steps of stored messages. Either of you may start first."""
    from natsbus.checks import readiness

    session.require_whole_ids()
    if session.as_json:
        return await readiness.ready(session.bus, peer, room, path, timeout)
    output.note(
        one_line(f"Waiting up to {timeout:g} s for {peer} to run `natsbus ready` with {session.bus.name}.")
    )
    try:
        result = await readiness.ready(session.bus, peer, room, path, timeout)
    except BusError as error:
        output.say(_checklist(error.details.get("steps", [])))
        raise
    output.say([f"Site {result.site}, topic {result.room}", *_checklist(result.steps), readiness.READY])
    return None


def _findings(checks: "list[Check]") -> Iterable[str]:
    width = max(len(check.check) for check in checks)
    for check in checks:
        yield _ticked(check.ok, f"{check.check:<{width}}  {one_line(check.detail)}")
        if check.fix:
            yield f"  {'':<{width}}  {one_line(check.fix)}"


async def _check_claim_hook() -> "list[Check]":
    from natsbus.checks.doctor import Check
    from natsbus.cli import claim_hook

    if not await claim_hook.is_installed(Path()):
        return []
    if fault := await claim_hook.fault(Path()):
        return [Check("commit hook", False, fault.problem, fault.fix, "uncalled_check")]
    return [Check("commit hook", True, "each commit here is checked against claims")]


@command("doctor", "Start", "doctor", member=True)
async def doctor(
    session: Session,
    room: Topic = "",
    peer: Annotated[str, Option("--with", metavar="PEER", help="Check that this agent has joined.")] = "",
) -> Result | None:
    """Check this machine's set-up, its hubs, its agent hosts and its offers, with a fix for each fault."""
    from natsbus.checks.doctor import Check, Diagnosis, diagnose, failed
    from natsbus.hosts.installing.report import findings
    from natsbus.offers.checks import check_offers

    try:
        settings = session.settings
    except BusError as error:
        checks = [failed("configuration", error)]
    else:
        checks = [*await diagnose(settings, room, peer), *(Check(*row) for row in findings(settings))]
        checks += await check_offers(settings)
        checks += await _check_claim_hook()
    fault = next((check for check in checks if not check.ok), None)
    session.status = int(bool(fault))
    if session.as_json:
        return Diagnosis(not fault, checks, next=fault.fix if fault else "All is well.")
    output.say(_findings(checks))
    return None
