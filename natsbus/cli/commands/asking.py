"""Asking agents by name."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import command
from natsbus.cli.session import Session, read_text
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import build, fields_of
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.asking import Answer, Ask, RestartCounts, site_of
from natsbus.protocol.text import one_line

EXAMPLE = 'ask backend "Does /auth/refresh rotate the token?"'
TERMINAL_SECONDS = 1800  # as long as an offer's run may take
SILENT_SECONDS = 3  # after which a person is told that the command is waiting
HELP = {name: field.help for name, field in fields_of(Ask).items()}


@command("ask", "Talk", EXAMPLE, member=True)
async def ask(
    session: Session,
    to: Annotated[str | None, Argument(metavar="TO", help=HELP["to"])] = None,
    body: Annotated[str | None, Argument(metavar="BODY", help=HELP["body"])] = None,
    everyone: Annotated[
        bool, Option("--all", help="Ask each of your running agents, and give no TO.")
    ] = False,
    room: Annotated[str | None, Option(help="Bring the agents into this room, and ask them there.")] = None,
    seen: Annotated[int | None, Option(help=HELP["seen"])] = None,
    timeout: Annotated[
        float | None, Option(help="How long to wait, such as 90s. Default: 30m at a terminal, or else 50s.")
    ] = None,
    new: Annotated[bool, Option("--new", help=HELP["new"])] = False,
    fail: Annotated[bool, Option("--fail", help="Exit 1 unless each agent has answered.")] = False,
    key: Annotated[str | None, Option(help=HELP["key"])] = None,
    allow_secret: Annotated[bool, Option("--allow-secret", help=HELP["allow_secret"])] = False,
    files: Annotated[list[str] | None, Option("--attach", help=HELP["files"])] = None,
    file: Annotated[Path | None, Option(help="Read the body from this file; - is stdin.")] = None,
) -> Answer:
    """Ask agents and wait for their answers. It needs no room and no joining."""
    if everyone and body is None:  # the only argument is then the body
        to, body = None, to
    if not (to or everyone):
        raise BusError("invalid", "Missing argument 'TO'.", f"Such as `natsbus {EXAMPLE}`.")
    body = read_text(body, file, "body", f"as in `natsbus {EXAMPLE}`", attaches=True)
    if timeout is None and sys.stdout.isatty():  # an agent's shell would give up on so long a command
        timeout = TERMINAL_SECONDS
    given = {
        "to": to,
        "body": body,
        "room": room,
        "seen": seen,
        "timeout": timeout,
        "key": key,
        "files": files,
    }
    session.bus.page = session.settings.page_bytes
    op = build(Ask, given | {"all": everyone, "new": new, "allow_secret": allow_secret})
    await session.await_directory()
    answer = await (_ask_for_person(session, op) if _is_typed(session) else session.call(op))
    has_failed = any(each.status == "failed" for each in answer.answers) or answer.status == "failed"
    if has_failed or (fail and answer.status != "message"):
        session.status = 1
    return answer


def _is_typed(session: Session) -> bool:
    """Whether a person gave the command, and reads its result. An agent's shell may have a terminal too."""
    if not sys.stdout.isatty():
        return False
    from natsbus.hosts.runtime.own_agent import is_run_by_agent

    with suppress(OSError):  # a home that cannot be written means an agent's sandbox
        return not is_run_by_agent(session.settings.home)
    return False


async def _ask_for_person(session: Session, op: Ask) -> Answer:
    import asyncio

    from natsbus.hosts.runtime.own_agent import name_beside_windows

    bus = session.bus
    if not session.settings.name:
        bus.name = name_beside_windows(session.settings.home, bus.name)
    poll = Hints("cli", name=bus.name)("poll")
    waiting = f"Waiting for the answer. Ctrl-C ends only the wait, and {poll} gets the answer later."
    timer = asyncio.get_running_loop().call_later(SILENT_SECONDS, output.note, waiting)
    try:
        answer = await session.call(op)
    finally:
        timer.cancel()
    # The caps are for agents that talk with nobody watching, and this answer has a reader.
    rooms = filter(None, [answer.room, *(each.room for each in answer.answers)])
    for site in set(map(site_of, rooms)):
        with suppress(BusError):
            await bus.call(RestartCounts(), site)
    return replace(answer, next=_step_for_person(answer))


def _step_for_person(answer: Answer) -> str:
    """Where an agent is told to leave it to its user, the person is told what to do."""
    if answer.answers:
        return answer.next
    if answer.status == "failed":
        return f"The run of {answer.to} has failed, for the reason above. Mend that, and ask again."
    if answer.status == "paused" and not answer.entries:
        resume = Hints("cli", answer.to)("offer", resume=True)
        return f"{answer.next} If it is yours, `natsbus runs` shows why it paused, and {resume} resumes it."
    return answer.next


@output.lines.register
def _(result: Answer) -> Iterable[str]:
    if result.room:
        yield from output.lines.dispatch(Result)(replace(result, answers=[]))
    for row in result.answers:
        where = f" in {row.room}" if row.room else ""
        yield output.styled(one_line(f"{row.to}{where}: {row.status}"), bold=True)
        yield from output.entry_lines(row.entries)
        if row.next:
            yield output.styled(f"  {one_line(row.next)}", dim=True)
