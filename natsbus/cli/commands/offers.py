"""Offering a folder's agent on demand, and looking at its runs."""

from collections.abc import Iterable
from typing import Annotated

from msgspec.structs import asdict
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.commands.agents import About
from natsbus.cli.commands.run import (
    HostModel,
    HostName,
    Jobs,
    NextRole,
    Program,
    RunsADay,
    RunSeconds,
    Write,
    split_at_dashes,
)
from natsbus.cli.declare import ACTIONS, command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.runs import Resume, RunList
from natsbus.protocol.text import one_line, quoted

REQUEST_CHARS = 40


class Offered(Result):
    name: str
    state: str
    folder: str = ""


@command("offer", "Agent hosts", "offer --host codex")
async def offer(
    session: Session,
    offered: Annotated[str, Argument(metavar="NAME", help="Default: the repository and the host.")] = "",
    program: Program = None,
    host: HostName = "",
    model: HostModel = "",
    about: About = "",
    write: Write = False,
    jobs: Jobs = 2,
    runs: RunsADay = 100,
    timeout: RunSeconds = 1800,
    next_role: NextRole = "user",
    stop: Annotated[bool, Option("--stop", help="Withdraw the offer, and stop its runs.")] = False,
    resume: Annotated[bool, Option("--resume", help="End its pause, from any of your machines.")] = False,
) -> Offered:
    """Offer an agent for this folder, which is started for each question or task that it is given."""
    from natsbus.installation import require_lasting
    from natsbus.offers import offering
    from natsbus.offers.declared import Offer

    name, words = split_at_dashes(offered, program)
    if stop or resume:
        if not name or (stop and resume) or host or words:
            problem = "--stop and --resume each take an offer's name, and nothing else."
            raise BusError("invalid", problem, "`natsbus offers` lists this machine's.")
        if resume:
            return await _resume(session, name.strip())
        left_to_do = await offering.withdraw(session.bus, name)
        return Offered(name, "withdrawn", next=left_to_do or "It is no longer listed.")
    if words and not (name or host):
        raise BusError("invalid", "An offer of a command needs a name.", "Give it before `--`.")
    require_lasting("the offer")
    declared = Offer(
        name=name,
        host=host.strip().lower(),
        command=words,
        model=model,
        about=about,
        write=write,
        jobs=jobs,
        runs=runs,
        seconds=timeout,
        next_role=next_role.strip().lower(),
    )
    made = await offering.make(session.bus, declared)
    ask = Hints("cli").ask(made.name)
    step = f"Ask it with {ask}. `natsbus service install` brings it back after a reboot."
    return Offered(made.name, "standby", offering.printable(made.folder), next=step)


async def _resume(session: Session, name: str) -> Offered:
    as_person = (await session.bus.ping()).as_person
    return Offered(name, "resumed", next=(await session.call(Resume(name, person=as_person))).next)


@command("offers", "Agent hosts", "offers")
async def offers(session: Session) -> Result:
    """List this machine's offers."""
    from natsbus.offers import offering

    rows = await offering.rows(session.bus)
    step = "`natsbus runs` shows what they did." if rows else "Make one with `natsbus offer --host HOST`."
    if not rows:
        step = f"This machine has no offers. {step} `natsbus agents` lists other machines' too."
    if paused := next((row.name for row in rows if row.paused), ""):
        step = f"End a pause with {Hints('cli', paused)('offer', resume=True)}. {step}"
    if any(row.state == "unknown" for row in rows):
        step = "A state is unknown if the hub cannot be asked. `natsbus doctor` says why."
    return offering.OfferList(rows, next=step)


ACTIONS["runs"] = Session.call_for_all


@output.lines.register
def _(result: RunList) -> Iterable[str]:
    if not result.runs:
        yield "No runs."
        return
    heading, *lines = output.table(
        [
            {
                "status": "FAILED" if run.status == "failed" else run.status,
                "at": run.at,
                "agent": run.agent,
                "room": run.room,
                "for": run.task_id or run.request_seq,
                "seconds": f"{run.seconds:.1f}",
                "tokens": run.tokens,
                "cost": _dollars(run.cost),
                "request": one_line(run.request)[:REQUEST_CHARS],
            }
            for run in result.runs
        ]
    )
    yield heading
    for run, line in zip(result.runs, lines, strict=True):
        yield line
        if run.status == "failed":
            yield quoted(run.reason, "  │ ")
    yield f"In all: {output.cell(asdict(result.totals) | {'cost': _dollars(result.totals.cost)})}."


def _dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:.4f}"
