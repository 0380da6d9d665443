"""Letting a program answer for a member."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.commands.agents import About
from natsbus.cli.declare import Model, RoomArgument, command
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import WAIT_MAX
from natsbus.protocol.ops import Result

_STEPS = {
    "budget_spent": "Start it again for more replies; what is unread waits for it.",
    "cap_reached": "Raise the room's cap with `natsbus extend`, then start it again.",
    "closed": "The room is closed.",
    "archived": "The room is archived.",
    "superseded": "A newer wait under this name took over. If that is another agent, use your own --as.",
    "stopped": "What it had not answered waits for its next start.",
}


class Ran(Result):
    room: str
    status: str
    replies: int
    failures: int


@command("run", "Agent hosts", "run ROOM --as helper -- claude -p", member=True)
async def run(
    session: Session,
    room: RoomArgument,
    program: Annotated[
        list[str] | None,
        Argument(metavar="COMMAND", help="After `--`. It reads stdin, and its stdout is the reply."),
    ] = None,
    role: Annotated[str, Option(help="Also take a team's tasks in this role.")] = "",
    next_role: Annotated[str, Option(help="Who gets a finished task: a role, `any` or `user`.")] = "user",
    timeout: Annotated[float, Option(min=0.01, max=WAIT_MAX, help="Seconds that one run may take.")] = 600,
    replies: Annotated[int, Option(min=1, help="Stop after this many replies and handoffs.")] = 10,
    model: Model = "",
    about: About = "",
) -> Ran:
    """Give each message or task to a command, and post its output as the reply or the handoff.

    With no ROOM before `--`, it is listed in the directory and answers whoever asks it.
    """
    import asyncio
    import shutil
    import signal

    from natsbus.runners.listed_runner import ListedRunner
    from natsbus.runners.runner import Runner

    program = program or []
    if sys.argv[-len(program) - 2 :] == ["--", room, *program]:
        room, program = "", [room, *program]
    if not program:
        raise BusError("invalid", "No command was given.", "Put it after `--`.")
    role = role.strip().lower()
    if not room and (role or not session.settings.name):
        problem = "A runner with no room needs a name, and can take no role."
        raise BusError("invalid", problem, "Give --as NAME and no --role, or a room before `--`.")
    if not shutil.which(program[0]):
        step = "Give the program and each argument as its own word; no shell reads them."
        if Path(program[0]).is_file():
            step = "Make that file executable with `chmod +x`, and give it as a path, such as ./NAME."
        raise BusError("invalid", f"There is no program {program[0]!r} that can be run.", step)
    next_role = next_role.strip().lower()
    session.settings.about = about or session.settings.about
    runner = (Runner if room else ListedRunner)(
        bus=session.bus,
        room=room,
        command=program,
        tell=output.note,
        role=role,
        next_role=next_role,
        seconds=timeout,
        budget=replies,
        model=model,
    )
    work = asyncio.create_task(runner.run())
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    await asyncio.wait([work])
    status = "stopped" if work.cancelled() else work.result()
    return Ran(runner.room, status, runner.replies, runner.failures, next=_STEPS[status])
