"""Every operation as a typed method."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from natsbus import settings
from natsbus.client.caller import Caller
from natsbus.protocol.fields import build_from_call
from natsbus.protocol.ops import Op, Result, compat_agent_bus, overview, packets, person, talk, teams
from natsbus.protocol.ops import agents as agent_ops
from natsbus.protocol.ops import claims as claim_ops
from natsbus.protocol.ops import links as link_ops
from natsbus.protocol.ops import machines as machine_ops
from natsbus.protocol.ops import rooms as room_ops
from natsbus.protocol.ops.board import Backlog, Board
from natsbus.protocol.ops.checkup import Checkup
from natsbus.protocol.ops.erasing import Erasing, Redact, Redacted
from natsbus.protocol.ops.files import Fetch
from natsbus.protocol.ops.search import Search
from natsbus.protocol.ops.steering import Assign, Complete, Dismiss, Reassign

P = ParamSpec("P")
R = TypeVar("R", bound=Result)


def method(declaration: Callable[P, Op[R]]) -> Callable[Concatenate[Caller, P], Coroutine[Any, Any, R]]:
    """A method that takes the operation's arguments and gives its result."""

    async def call(self: Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self.call(build_from_call(cast("type[Op[R]]", declaration), args, kwargs))

    call.__doc__, vars(call)["declaration"] = declaration.__doc__, declaration
    return call


class Bus(Caller):
    """`async with natsbus.connect(name="codex") as bus:`. Every failure is a `BusError`."""

    folder = Path()  # where the agent works: claims start there, and over MCP it bounds what may be attached
    on_progress: Callable[[str, int, int], None] | None = None  # told a file's name, bytes done and size

    async def call(self, op: Op[R], site: str = "") -> R:
        """Call any operation, and do its part on this machine's disk: files, and the paths of claims."""
        if getattr(op, "files", None):
            from natsbus.client.files.upload import call_with_files

            return cast(R, await call_with_files(self, op, site or op.destination))
        if isinstance(op, claim_ops.Claim | claim_ops.Release | claim_ops.Claims):
            from natsbus.client.repository import placed

            return cast(R, await super().call(await placed(op, self.settings, self.folder), site))
        if isinstance(op, Fetch):
            from natsbus.client.files.download import save_files

            return cast(R, await save_files(self, await super().call(Fetch(op.room, op.seq), site), op.into))
        result = await super().call(op, site)
        if isinstance(result, room_ops.Deleted | Redacted):
            from natsbus.client.files.download import remove_fetched

            await remove_fetched(self, result)
        return result

    ping = method(overview.Ping)
    open = method(room_ops.Open)
    join = method(room_ops.Join)
    leave = method(room_ops.Leave)
    signal = method(room_ops.Signal)
    vote = method(room_ops.Vote)
    status = method(overview.Status)
    rooms = method(overview.Rooms)
    who = method(overview.Who)
    prune = method(room_ops.Prune)
    evict = method(room_ops.Evict)
    delete = method(room_ops.Delete)
    redact = method(Redact)
    erasing = method(Erasing)
    share = method(room_ops.Share)

    agents = method(agent_ops.Agents)
    ask = method(agent_ops.Ask)
    announce = method(agent_ops.Announce)
    describe = method(agent_ops.Describe)
    unlist = method(agent_ops.Unlist)
    share_agent = method(agent_ops.ShareAgent)

    send = method(talk.Send)
    say = method(talk.Say)
    wait = method(talk.Wait)
    ack = method(talk.Ack)
    rewind = method(talk.Rewind)
    recap = method(talk.Recap)
    inbox = method(talk.Inbox)
    fetch = method(Fetch)
    search = method(Search)

    task = method(teams.GiveTask)
    next_task = method(teams.NextTask)
    delegate = method(teams.Delegate)
    handoff = method(teams.Handoff)
    assign = method(Assign)
    reassign = method(Reassign)
    dismiss = method(Dismiss)
    backlog = method(Backlog)
    board = method(Board)
    complete = method(Complete)
    system_prompt = method(teams.SystemPrompt)
    claim = method(claim_ops.Claim)
    release = method(claim_ops.Release)
    claims = method(claim_ops.Claims)

    send_packet = method(packets.SendPacket)
    ack_packet = method(packets.AckPacket)
    pending_packets = method(packets.PendingPackets)
    packet_log = method(packets.PacketLog)

    send_all = method(compat_agent_bus.SendAll)
    follow = method(compat_agent_bus.Follow)
    mark = method(compat_agent_bus.Mark)
    marks = method(compat_agent_bus.Marks)

    changes = method(person.Changes)
    needs = method(person.Needs)
    kinds = method(person.Kinds)
    invite = method(machine_ops.Invite)
    token = method(machine_ops.Token)
    grant = method(machine_ops.GrantRoom)
    machines = method(machine_ops.Machines)
    metrics = method(machine_ops.Metrics)
    checkup = method(Checkup)
    revoke = method(machine_ops.Revoke)
    link_invite = method(link_ops.LinkInvite)
    link_join = method(link_ops.LinkJoin)
    links = method(link_ops.Links)
    unlink = method(link_ops.Unlink)


def connect(name: str = "", *, home: Path | str | None = None, site: str = "", start_hub: bool = True) -> Bus:
    """A bus that acts under this name, or under the default one for the working directory."""
    return Bus(settings.load(home, name=name, site=site), start_hub=start_hub)
