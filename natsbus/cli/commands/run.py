"""Letting a host or a command answer as an agent, in the foreground."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.commands.agents import About
from natsbus.cli.declare import command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import WAIT_MAX
from natsbus.protocol.ops import Result

Program = Annotated[
    list[str] | None,
    Argument(
        metavar="COMMAND",
        help="After `--`. It reads stdin, and its stdout is the reply. With --host, the host's flags.",
    ),
]
HostName = Annotated[str, Option(metavar="HOST", help="claude, codex, opencode, gemini or copilot.")]
HostModel = Annotated[str, Option(metavar="MODEL", help="The host's model. With a command, only a label.")]
Write = Annotated[
    bool, Option("--write", help="Let it edit, in a git worktree for each conversation or task.")
]
Jobs = Annotated[int, Option(min=1, max=100, help="The most runs at once.")]
RunsADay = Annotated[int, Option(min=1, max=10**9, help="The runs in a day after which it pauses.")]
NextRole = Annotated[str, Option(help="Who gets a finished task: a role, `any` or `user`.")]
RunSeconds = Annotated[float, Option(min=0.01, max=WAIT_MAX, help="Seconds that one run may take.")]

_STEPS = {
    "budget_spent": "Start it again for more replies; what is unread waits for it.",
    "paused": "Its runs kept failing, or its --runs are spent. Start it again; what is unread waits for it.",
    "cap_reached": "Raise the room's cap with `natsbus extend`, then start it again.",
    "closed": "The room is closed.",
    "archived": "The room is archived.",
    "superseded": "A newer runner under this name took over. If you want both, give each its own --as.",
    "stopped": "What it had not answered waits for its next start.",
}


class Ran(Result):
    room: str
    status: str
    replies: int
    failures: int


def split_at_dashes(first: str, rest: list[str] | None) -> tuple[str, tuple[str, ...]]:
    """The argument before `--`, and the words after it. With none before, typer gives it the first after."""
    words = tuple(rest or ())
    if first and sys.argv[-len(words) - 2 :] == ["--", first, *words]:
        return "", (first, *words)
    return first, words


@command("run", "Agent hosts", "run --host claude", member=True)
async def run(
    session: Session,
    room: Annotated[str, Argument(metavar="ROOM", help="A room to join, and to answer everything in.")] = "",
    program: Program = None,
    host: HostName = "",
    role: Annotated[str, Option(help="Also take the room's tasks in this role.")] = "",
    next_role: NextRole = "user",
    write: Write = False,
    jobs: Jobs = 1,
    runs: Annotated[
        int | None, Option(min=1, max=10**9, help="The runs in a day after which it pauses. Default: 100.")
    ] = None,
    timeout: RunSeconds = 600,
    replies: Annotated[int | None, Option(min=1, help="Stop after this many runs.")] = None,
    model: HostModel = "",
    about: About = "",
) -> Ran:
    """Give each question or task to a host or a command, and post its output as the reply or the handoff.

    It is listed in the directory, and runs until you stop it. `natsbus offer` runs in the background.
    """
    import asyncio
    import signal
    from contextlib import nullcontext

    from natsbus.offers.declared import Offer, default_name, worktrees_of
    from natsbus.runners.joining import free_name
    from natsbus.runners.run_limits import RUNS
    from natsbus.runners.worktrees import close_leftovers

    room, words = split_at_dashes(room, program)
    host, role, name = host.strip().lower(), role.strip().lower(), session.settings.name
    if not room and (role or not (name or host)):
        problem = "A runner with no room needs a name or a host, and can take no role."
        raise BusError("invalid", problem, "Give --as NAME and no --role, or a room before `--`.")
    offer = Offer(
        host=host,
        command=words,
        model=model,
        about=about,
        write=write,
        jobs=jobs,
        runs=runs or max(RUNS, (replies or 0) + 1),  # so that it does not pause before its --replies
        seconds=timeout,
        next_role=next_role.strip().lower(),
    )
    offer.check()
    close_leftovers(Path(offer.folder), worktrees_of(session.settings.home))
    # With no name it is another agent than the one in this folder's window, whose mail is not its own.
    stem = f"{session.bus.name}-runner" if room else "" if name else f"{await default_name(host)}-runner"
    with nullcontext(name) if name else free_name(session.bus, stem) as own_name:
        runner = offer.runner(session.bus.named(own_name), output.note, lasting=False)
        runner.room, runner.role, runner.unnamed, runner.most_runs = room, role, not name, replies or 0
        work = asyncio.create_task(runner.run())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        await asyncio.wait([work])
    status = "stopped" if work.cancelled() else work.result()
    return Ran(runner.room, status, runner.replies, runner.failures, next=_STEPS[status])
