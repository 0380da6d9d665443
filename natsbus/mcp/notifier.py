"""What a server does beside its calls: it hears the host's hooks, and tells the agent of its mail."""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from time import monotonic

from natsbus.hosts.claude import Claude
from natsbus.hosts.runtime.awaiting import LISTING_SECONDS, until_listed
from natsbus.hosts.runtime.claude_inbox import ClaudeInbox
from natsbus.hosts.runtime.hook_server import hearing_hooks
from natsbus.hosts.runtime.mailbox import RETRY_SECONDS, Mailbox
from natsbus.hosts.runtime.notices import notice
from natsbus.hosts.runtime.running import RunningAgent
from natsbus.hosts.runtime.starting import StartingFile
from natsbus.mcp.session import HostSession
from natsbus.protocol.errors import BusError
from natsbus.racing import first_of

QUIET_SECONDS = 0.5  # with no call, after which an agent whose turns nothing reports may be idle
HUSH_SECONDS = 300  # after a notification that the agent has not acted on
NAME_TAKEN = (
    "To ask others, pass a name of your own as `as`: their answers reach you all the same. "
    "If that agent is your user's too, you are listed within a minute of its closing."
)


async def attend(session: HostSession) -> None:
    """From the host's first request until it has gone."""
    agent, identity = session.agent, session.agent.identity
    async with AsyncExitStack() as stack:
        stack.callback(agent.due_file.set, False)
        await session.has_tools.wait()  # a notice names a tool
        with suppress(OSError):  # in a home that cannot be written, hooks look at the bus themselves
            socket_file = await stack.enter_async_context(hearing_hooks(session.bus.settings.home, agent))
            identity.socket = identity.record.socket = socket_file.name
        jobs: list[Callable[[], Awaitable[None]]] = [agent.watch, partial(_migrate_aliases, session)]
        if agent.host.name == "codex":  # which gives its thread's id, and so the name, only later
            from natsbus.hosts.runtime.codex_daemon import wake_codex

            jobs.append(partial(wake_codex, agent, StartingFile(session.bus.settings.home)))
        elif not agent.scripted:  # which takes a name only if it calls a tool
            await identity.enter()
        if isinstance(agent.host, Claude):
            agent.pusher.carrier = ClaudeInbox(agent.host, agent)
        if agent.host.name in ("claude", "") and not agent.scripted:
            jobs.append(lambda: first_of(agent.attended.wait(), _notify_by_channel(session)))
        if not (agent.scripted or session.dialect):
            jobs.append(lambda: _stay_listed(agent))
        await asyncio.gather(*map(_restarting, jobs))


async def _migrate_aliases(session: HostSession) -> None:
    """Act once under each alias in the agent's record, which makes its room record whose it is."""
    identity = session.agent.identity
    await identity.has_name.wait()
    record = identity.record
    while record.names:
        room, alias = next(iter(record.names.items()))
        try:
            await session.quiet_bus.named(record.name).aliased(alias).ack(room, 0)
        except BusError as error:
            if error.code in ("unavailable", "unconfirmed"):
                await asyncio.sleep(RETRY_SECONDS)
                continue
        del record.names[room]
        identity.save()


async def _stay_listed(agent: RunningAgent) -> None:
    await agent.identity.has_name.wait()
    if agent.host.name:  # its hooks are about to show whether it can be woken
        await first_of(agent.attended.wait(), asyncio.sleep(QUIET_SECONDS))
    if not agent.scripted:
        agent.identity.record.listed = agent.listed
        agent.identity.save()
        await agent.listing.keep()


async def directory_ready(session: HostSession) -> None:
    """Wait until this machine's agents are listed. The call that needs them may be what starts the hub."""
    agent = session.agent
    listing, known = agent.listing, agent.identity.known
    if not (listing.tried.is_set() or session.waited_for_directory):
        session.waited_for_directory = True
        await session.bus.ping()
        listing.changed.set()
        running = await asyncio.to_thread(known.running)
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING_SECONDS):
                if not agent.scripted:
                    await listing.tried.wait()
                await until_listed(session.bus, running)
    if listing.refusal and not session.told_of_refusal:
        session.told_of_refusal = True
        step = NAME_TAKEN if listing.refusal.code == "name_taken" else ""
        session.notice = f"You are not listed, so nobody can ask you. {listing.refusal.message} {step}"


async def _restarting(job: Callable[[], Awaitable[None]]) -> None:
    """An unforeseen fault is reported, and must not stop the notices for the rest of the session."""
    while True:
        try:
            return await job()
        except Exception:
            traceback.print_exc(file=sys.stderr)
            await asyncio.sleep(RETRY_SECONDS)


async def _notify_by_channel(session: HostSession) -> None:
    """For Claude Code with no hooks, or a host that may be built on it. Any other drops the notification.

    While the agent is calling tools, nothing here runs.
    """
    agent, turn = session.agent, session.agent.turn
    mailbox = Mailbox(session.quiet_bus)
    announced: dict[str, str] = {}  # fingerprints by row. A host may drop one, so it is not yet told.

    async def quiet() -> None:
        while turn.calls or monotonic() - turn.last_call < QUIET_SECONDS:
            await asyncio.sleep(QUIET_SECONDS if turn.calls else turn.last_call + QUIET_SECONDS - monotonic())
        agent.called.clear()

    async def called_and_quiet() -> None:
        await agent.called.wait()  # cancelling the watch at once would slow the next call
        await quiet()

    await asyncio.sleep(QUIET_SECONDS)  # in which a host that has hooks shows that
    while True:
        await quiet()
        record = agent.identity.record
        try:
            rows = await mailbox.look(record)
            due = [row for row in rows if row.untold(record) and not agent.news.was_handed(row)]
            if turn.calls or agent.called.is_set():
                continue
            if any(announced.get(row.key) != row.fingerprint for row in due):
                announced |= {row.key: row.fingerprint for row in due}
                await session.notify(
                    "notifications/claude/channel", {"content": notice(record, due), "meta": {}}
                )
                await first_of(asyncio.sleep(HUSH_SECONDS), agent.called.wait())
            else:
                await first_of(mailbox.change(), called_and_quiet())
        except BusError:
            await first_of(asyncio.sleep(RETRY_SECONDS), agent.called.wait())
