# Written by `make docs`.
# ruff: noqa
# fmt: off
"""The methods of `Bus`, for editors and type checkers."""

import collections.abc, datetime, os
from typing import Any, Literal, TypedDict, Unpack

import natsbus
from natsbus.client.caller import Caller
import natsbus.protocol.ops.agents, natsbus.protocol.ops.compat_agent_bus, natsbus.protocol.ops.person, natsbus.protocol.ops.runs

class _Unnamed(TypedDict, total=False):
    unnamed: bool

class _Plumbing(Caller):
    async def announce(self, state: Literal['standby', 'paused', 'idle', 'busy', 'blocked', 'unreachable'] | None = 'idle', host: str | None = '', repository: str | None = '', branch: str | None = '', about: str | None = '', timeout: float | datetime.timedelta | str | None = 0, folder: str | None = '', skips_prompts: bool | None = False, runner: Literal['', 'foreground', 'offer'] | None = '') -> natsbus.protocol.ops.agents.Announced:
        """List yourself in the directory. You count as running while this call is open, so keep repeating it."""
    async def marks(self, room: str) -> natsbus.protocol.ops.compat_agent_bus.Readers:
        """Show each member's mark, the most recently active first."""
    async def changes(self, room: str | None = '', known: collections.abc.Mapping[str, Any] | None = None, timeout: float | datetime.timedelta | str | None = 0, archived: bool | None = False) -> natsbus.protocol.ops.person.News:
        """Wait until rooms differ from what you know, and show what needs the person there. It is no presence."""
    async def await_work(self, room: str | None = '', timeout: float | datetime.timedelta | str | None = 0, known: collections.abc.Mapping[str, Any] | None = None, unnamed_only: bool | None = False) -> natsbus.protocol.ops.runs.WorkNews:
        """As a runner, wait until a room has work for you, or one that you know has changed. In a room that you name, you are present while this call is open, and offline once you stop repeating it."""
    async def take_task(self, room: str, running: collections.abc.Sequence[str] | None = None) -> natsbus.protocol.ops.runs.Taken:
        """As a runner, take one more task in any of your roles. One that you hold and do not run comes first."""
    async def report_run(self, room: str, run: natsbus.Run, key: str, seq: int, body: str | None = '', is_task: bool | None = False, next_role: str | None = 'user', files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, *, allow_secret: Literal[False] | None = False) -> natsbus.protocol.ops.runs.Reported:
        """As a runner, store how a run ended: its reply, its handoff or the reason for its failure."""
    async def pause_runner(self, id: str, cause: Literal['failures', 'budget'], count: int, timeout: float | datetime.timedelta | str | None = 0) -> natsbus.protocol.ops.runs.PauseState:
        """As a runner, tell your person that you have paused, and wait until they end the pause."""

class TypedCaller(_Plumbing):
    async def agents(self, skip: int | None = 0) -> natsbus.AgentList:
        """List the agents that can be asked, the running ones first."""
    async def describe(self, about: str) -> natsbus.Result:
        """Say in one line what you know or do, for the directory."""
    async def unlist(self, agent: str, person: bool | None = False) -> natsbus.Result:
        """Take one of this machine's agents out of the directory, which frees its name."""
    async def share_agent(self, agent: str, site: str, stop: bool | None = False) -> natsbus.AgentShared:
        """Let a linked site list and ask an agent."""
    async def ask(self, to: str | collections.abc.Sequence[str] | None = '', body: str | None = '', room: str | None = '', seen: int | None = None, timeout: float | datetime.timedelta | str | None = 50, key: str | None = '', allow_secret: bool | None = False, person: bool | None = False, files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, *, exact: bool | None = False, all: bool | None = False, new: bool | None = False) -> natsbus.Answer:
        """Ask agents and wait for their answers. It needs no room and no joining."""
    async def backlog(self, room: str, action: Literal['list', 'add', 'complete', 'reopen', 'promote'] | None = 'list', role: str | None = '', content: str | None = '', task_id: str | None = '', priority: int | None = 0, skip: int | None = 0, allow_secret: bool | None = False, person: bool | None = False, key: str | None = '', done: bool | None = False) -> natsbus.BacklogResult:
        """Keep a team's work for later. `promote` makes an item a task."""
    async def board(self, room: str, task_id: str | None = '') -> natsbus.BoardResult:
        """Show a team's tasks: their parts, holders and ages, what is stuck, and what was handed to you."""
    async def checkup(self) -> natsbus.Findings:
        """Read old history, try a search, and report damage and background jobs that keep failing."""
    async def claim(self, room: str, globs: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str], ttl: float | datetime.timedelta | str | None = 3600, shared: bool | None = False, reason: str | None = '', repository: natsbus.Repository | None = None, **plumbing: Unpack[_Unnamed]) -> natsbus.ClaimList:
        """Take or renew a claim on paths. All are granted or none."""
    async def release(self, room: str, globs: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, repository: natsbus.Repository | None = None) -> natsbus.ClaimList:
        """Give up some of your claims, or all of them."""
    async def claims(self, room: str | None = '', paths: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, repository: natsbus.Repository | None = None, committing: bool | None = False) -> natsbus.ClaimList:
        """List a room's claims, or only other members' claims on the given paths."""
    async def send_all(self, room: str, messages: list[natsbus.Draft]) -> natsbus.SentAll:
        """Post all of these messages or none. A key that was used gives its first message, whatever the body."""
    async def follow(self, room: str, timeout: float | datetime.timedelta | str | None = 50, limit: int | None = 0, own: bool | None = False) -> natsbus.Followed:
        """Wait for entries after your mark, or for the room to end. They come again until it passes them."""
    async def mark(self, room: str, seq: int, back: bool | None = False) -> natsbus.Marked:
        """Count everything up to `seq` as read. The mark is on disk when this returns."""
    async def allow(self, who: str | None = '', agent: str | None = '', once: bool | None = False, stop: bool | None = False, room: str | None = '', seq: int | None = 0) -> natsbus.Allowed:
        """Let a person's agents, or a token's jobs, reach your agents. With no argument, list what you allow."""
    async def redact(self, room: str, seq: int) -> natsbus.Redacted:
        """Erase one entry's text and files. A marker stays under its seq."""
    async def delete_unread(self, ended_before: datetime.datetime, dry_run: bool | None = False) -> natsbus.DeletedUnread:
        """Delete other people's conversations that ended before some time, and do not count them."""
    async def erasing(self, timeout: float | datetime.timedelta | str | None = 50) -> natsbus.Erasures:
        """Wait until the hub has erased all that was deleted or redacted."""
    async def fetch(self, room: str, seq: int, into: str | os.PathLike[str] | None = '') -> natsbus.Fetched:
        """Save an entry's files on this machine, and give their paths."""
    async def link_invite(self, site: str, url: collections.abc.Sequence[str] | None = None, ttl: float | datetime.timedelta | str | None = 86400) -> natsbus.Invited:
        """Make the line that links another site to this one. That site dials. It works once."""
    async def link_join(self, invite: str) -> natsbus.Linked:
        """Link this site to another, with the line that `natsbus link invite` printed there."""
    async def links(self) -> natsbus.LinkList:
        """List the linked sites, and the rooms shared each way."""
    async def unlink(self, site: str) -> natsbus.Unlinked:
        """Cut a link at once, stop sharing rooms with that site and remove its members."""
    async def invite(self, machine: str, url: collections.abc.Sequence[str] | None = None, owner: bool | None = False, ttl: float | datetime.timedelta | str | None = 86400, rooms: collections.abc.Sequence[str] | None = None, person: str | None = '') -> natsbus.Invited:
        """Make the line that enrols one machine. It works once."""
    async def token(self, machine: str, rooms: collections.abc.Sequence[str] | None = None, ttl: float | datetime.timedelta | str | None = 2592000, url: collections.abc.Sequence[str] | None = None, all_rooms: bool | None = False) -> natsbus.IssuedToken:
        """Make the line that any number of jobs can use as NATSBUS_TOKEN. It is shown once."""
    async def grant(self, machine: str, room: str, stop: bool | None = False) -> natsbus.Granted:
        """Give a guest or a token one more room."""
    async def machines(self, machine: str | None = '', person: str | None = '', agents_only: bool | None = False, owner: bool | None = False) -> natsbus.MachineList:
        """List this site's machines, invites, tokens and links, or move one to another person."""
    async def metrics(self) -> natsbus.MetricsText:
        """Print the site's metrics in Prometheus' text format."""
    async def revoke(self, machine: str | None = '', person: str | None = '') -> natsbus.Revoked:
        """Cut a machine, a token or a whole person off at once and for good, or withdraw an invite."""
    async def status(self, room: str) -> natsbus.RoomStatus:
        """Show a room's state, cap and ballots, and who has read how far."""
    async def rooms(self, all: bool | None = False, subject: str | None = '', skip: int | None = 0, state: Literal['open', 'paused', 'closed', 'archived'] | None = None, text: str | None = '', ended_before: datetime.datetime | str | None = None) -> natsbus.RoomList:
        """List rooms, the most recently active first."""
    async def who(self, skip: int | None = 0) -> natsbus.MemberList:
        """List the members of every room that is open or paused."""
    async def ping(self) -> natsbus.Health:
        """Check that the coordinator answers."""
    async def send_packet(self, room: str, packet: natsbus.Packet, key: str | None = '', previous: str | None = '') -> natsbus.PacketResult:
        """Post a packet, and join the room if need be. The recipient need not have joined."""
    async def ack_packet(self, room: str, packet_id: str, session_id: str | None = '', codename: str | None = '', previous: str | None = '') -> natsbus.PacketResult:
        """Acknowledge a packet that was sent to you."""
    async def pending_packets(self, room: str, after: int | None = 0) -> natsbus.Pending:
        """List the packets that await your acknowledgement, the oldest first."""
    async def packet_log(self, room: str, after: int | None = 0, through: int | None = 0) -> natsbus.PacketPage:
        """Read a room's packets in order. Its pages are for programs, so they ignore the page size."""
    async def needs(self, skip: int | None = 0, all: bool | None = False) -> natsbus.NeedList:
        """List what waits for you in every room, the oldest first."""
    async def kinds(self) -> natsbus.KindList:
        """List the kinds of room and team that can be opened."""
    async def open(self, subject: str, kind: str | None = 'chat', new: bool | None = False, hard_cap: int | None = None, soft_cap: int | None = None, metadata: collections.abc.Mapping[str, Any] | None = None) -> natsbus.Opened:
        """Open a room, without joining it. A topic that is already open under that name is returned."""
    async def join(self, room: str, model: str | None = '', reclaim_token: str | None = '', from_start: bool | None = False, needs_token: bool | None = False) -> natsbus.Joined:
        """Join a room, or resume your place in it."""
    async def leave(self, room: str) -> natsbus.Left:
        """Leave a room and give up your name, votes, task and claims there."""
    async def prune(self, room: str, person: bool | None = False, members: collections.abc.Sequence[str] | None = None) -> natsbus.Removed:
        """Remove a room's stale and offline members, except for those whose mail waits for their return."""
    async def evict(self, room: str, member: str) -> natsbus.Removed:
        """Remove a member, which frees its name for any machine."""
    async def signal(self, room: str, type: Literal['waiting_user', 'fold', 'blocker_real_work', 'pause', 'wake', 'withdraw'], severity: Literal['low', 'med', 'high'] | None = 'med', text: str | None = '', person: bool | None = False, reply_to: int | None = 0) -> natsbus.Changed:
        """Ask your user (waiting_user) or withdraw that; say you have nothing to add (fold); pause or wake."""
    async def vote(self, room: str, motion: Literal['close', 'extend'], seen: int | None = None, reason: str | None = '', force: bool | None = False, guard: bool | None = True, reject: bool | None = False, cap: int | None = 0) -> natsbus.Voted:
        """Vote to close the room or to raise its cap by 20. It takes every member that is not stale."""
    async def delete(self, room: str) -> natsbus.Deleted:
        """Delete a room, and erase all that was said in it."""
    async def share(self, room: str, site: str, stop: bool | None = False) -> natsbus.Shared:
        """Let a linked site see and join a room."""
    async def resume(self, agent: str, person: bool | None = False) -> natsbus.Result:
        """End the pause of an offer or a runner, and start its budget anew."""
    async def runs(self, since: float | datetime.timedelta | str | None = 86400, failed: bool | None = False, skip: int | None = 0) -> natsbus.RunList:
        """List the runs of your offers and runners on all of your machines: failures first, then the latest."""
    async def search(self, query: str, room: str | None = '', sender: str | None = '', type: str | None = '', since: str | None = '', until: str | None = '', mode: Literal['words', 'semantic', 'hybrid'] | None = 'words', limit: int | None = 20, details: bool | None = False, bodies: bool | None = False) -> natsbus.Found:
        """Find what was said in any room, best first. Text is literal; every word or "phrase" must occur."""
    async def dismiss(self, room: str, task_id: str, role: str | None = '', **plumbing: Unpack[_Unnamed]) -> natsbus.TaskResult:
        """Accept what a team handed to you with no reply, or drop a task that is not finished."""
    async def reassign(self, room: str, task_id: str, agent: str | None = '', role: str | None = '', **plumbing: Unpack[_Unnamed]) -> natsbus.TaskResult:
        """Give a task to another agent, with its holder's claims."""
    async def assign(self, room: str, role: str, agent: str) -> natsbus.Assigned:
        """Give a listed agent a role and wake it, with no prompt to paste."""
    async def complete(self, room: str) -> natsbus.Changed:
        """End a team's room."""
    async def send(self, room: str, body: str, seen: int | None = None, to: str | None = '', type: str | None = '', reply_to: int | None = 0, human: bool | None = False, key: str | None = '', allow_secret: bool | None = False, metadata: collections.abc.Mapping[str, Any] | None = None, guard: bool | None = True, files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None) -> natsbus.Sent:
        """Post a message. In a chat it is refused, with what you missed, if someone wrote after `seen`."""
    async def say(self, room: str, body: str, to: str | None = '', type: str | None = '', reply_to: int | None = 0, key: str | None = '', allow_secret: bool | None = False, files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None) -> natsbus.Sent:
        """Post a message as the person."""
    async def wait(self, room: str | None = '', seen: int | None = None, timeout: float | datetime.timedelta | str | None = 50, limit: int | None = 0, own_only: bool | None = False) -> natsbus.Delivery:
        """Wait for what others post. Entries come again until a later call carries their `seen`."""
    async def ack(self, room: str, seen: int, ahead: tuple[int, ...] | None = ()) -> natsbus.CursorPosition:
        """Confirm that everything up to `seen` was received. The cursor is on disk when this returns."""
    async def rewind(self, room: str, seq: int | None = 0) -> natsbus.CursorPosition:
        """Move your cursor back, so that the entries after it are delivered again."""
    async def recap(self, room: str, after: int | None = 0, offset: int | None = 0, limit: int | None = 0) -> natsbus.Transcript:
        """Reread a room, whoever it was addressed to. It moves no cursor."""
    async def inbox(self, timeout: float | datetime.timedelta | str | None = 0, all: bool | None = False, known: collections.abc.Mapping[str, Any] | None = None) -> natsbus.Mail:
        """Show what awaits you in every room, or wait until something does. It moves no cursor."""
    async def task(self, room: str, body: str | None = '', reply_to: str | None = '', role: str | None = '', key: str | None = '', allow_secret: bool | None = False, now: bool | None = False, after: collections.abc.Sequence[str] | None = None, files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, *, retry: str | None = '') -> natsbus.TaskResult:
        """Give a team work, or answer what it handed to you."""
    async def next_task(self, room: str, role: str, timeout: float | datetime.timedelta | str | None = 50, model: str | None = '', **plumbing: Unpack[_Unnamed]) -> natsbus.Assignment:
        """Join a team in a role and wait for a task. One that you hold comes again, once its parts have ended."""
    async def delegate(self, room: str, role: str, message: str, next_role: str | None = 'any', after: collections.abc.Sequence[str] | None = None, key: str | None = '', allow_secret: bool | None = False, *, files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, agent: str | None = '', **plumbing: Unpack[_Unnamed]) -> natsbus.TaskResult:
        """Give a role a part of your task, which you keep. Parts run side by side."""
    async def handoff(self, room: str, role: str, message: str, next_role: str | None = 'any', task_id: str | None = '', allow_secret: bool | None = False, *, files: collections.abc.Sequence[str | os.PathLike[str]] | os.PathLike[str] | None = None, **plumbing: Unpack[_Unnamed]) -> natsbus.TaskResult:
        """Complete your task and give the next one to a role, or to `user` to finish or to ask a question."""
    async def system_prompt(self, room: str, role: str, **plumbing: Unpack[_Unnamed]) -> natsbus.Prompt:
        """Print all that an agent needs to take up a role, or to take it up again after a compaction."""
