"""Path claims."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from natsbus.cli import output
from natsbus.cli.declare import ChatroomId, RoomArgument, command, team_room
from natsbus.cli.session import Session
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import claims as ops
from natsbus.protocol.text import one_line

CHECKED_AT_ONCE = 500


class HookInstalled(Result):
    hook: str
    entry: str = ""  # what to add to a hook manager's configuration, for the check to last


@command("claims", "Teams", "claims ROOM --as builder --check src/auth/token.py", member=True)
async def claims(
    session: Session,
    room: RoomArgument = "",
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Files, from the working directory.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 if another member holds one of the paths.")
    ] = False,
    staged: Annotated[bool, Option("--staged", help="Check the files that are staged in git.")] = False,
    install_hook: Annotated[
        bool, Option("--install-hook", help="Check the staged files before each commit.")
    ] = False,
    chatroom_id: ChatroomId = None,
) -> Result | None:
    """List claims, or check files against other members' claims. With no room: those on this repository."""
    room, displaced = team_room(room, chatroom_id) if room or chatroom_id else ("", [])
    paths = [*displaced, *(paths or ())]
    if paths and (staged or install_hook or not check):
        raise BusError("invalid", "Paths go with --check alone.", "Give only that, or leave them out.")
    if install_hook:
        return await _install_hook(session, room)
    if staged:
        return await _check_staged(session, room)
    return await _check(session, room, paths) if check else await session.bus.claims(room)


async def _install_hook(session: Session, room: str) -> HookInstalled:
    from natsbus.cli import claim_hook

    if room:
        room = (await session.bus.claims(room)).room
    hook = await claim_hook.install(Path.cwd(), room, session.settings.name, session.settings.home)
    if fault := await claim_hook.fault(Path.cwd()):
        fix = "Add this entry to lefthook.yml or lefthook-local.yml." if fault.entry else fault.fix
        return HookInstalled(str(hook), fault.entry, next=f"{fault.problem} {fix}")
    return HookInstalled(str(hook), next="A commit now stops at a file that another member holds.")


async def _check_staged(session: Session, room: str) -> ops.ClaimList | None:
    """A bus that is away, or a room that is gone, stops no commit."""
    from natsbus.cli.claim_hook import staged_files
    from natsbus.client.names import repository
    from natsbus.client.retry import BRIEF

    session.bus.folder = root = repository(Path.cwd().resolve())
    session.bus.patience = BRIEF
    try:
        checked = await _check(
            session, room, [f"./{name}" for name in await staged_files(root)], committing=True
        )
    except BusError as error:
        if error.code not in ("unavailable", "room_not_found"):
            raise
        output.note(f"natsbus did not check claims. {error.message}")
        return None
    if checked.claims:
        checked.next += " If you are the holder, commit with NATSBUS_AS set to that name."
    return checked if checked.claims or session.as_json else None


async def _check(session: Session, room: str, paths: list[str], *, committing: bool = False) -> ops.ClaimList:
    listed = await session.bus.claims(room)
    held: dict[ops.PathClaim, None] = {}
    if listed.claims:
        for start in range(0, len(paths), CHECKED_AT_ONCE):
            some = paths[start : start + CHECKED_AT_ONCE]
            held |= dict.fromkeys((await session.bus.claims(room, some, committing=committing)).claims)
    session.status = 1 if held else 0
    step = "Ask the holders, or wait." if held else "Nobody else holds these."
    return ops.ClaimList(listed.room, list(held), next=step)


@output.lines.register
def _(result: HookInstalled) -> Iterable[str]:
    return [f"hook: {one_line(result.hook)}", *result.entry.splitlines()]


@output.lines.register
def _(result: ops.ClaimList) -> Iterable[str]:
    return output.table(
        [
            {
                "repository": claim.repository.name if claim.repository else None,
                "glob": claim.glob,
                "holder": claim.holder,
                "expires_at": claim.expires_at,
                "shared": claim.shared,
                "reason": claim.reason,
            }
            for claim in result.claims
        ]
    )
