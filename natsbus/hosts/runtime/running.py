"""A running agent's state, and waking the agent when its mail is due.

It lives in the agent's MCP server, and a hook that finds no server makes one for itself. `hook_events.py`
applies the hooks' events to it. `news.py` knows what is due, and `turn.py` decides when it may be woken.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from natsbus.client.bus import Bus
from natsbus.hosts.host import DUE_FILE, WOKEN_FILE, Host, HostStatus
from natsbus.hosts.runtime.dialogs import Dialogs
from natsbus.hosts.runtime.identity import Identity
from natsbus.hosts.runtime.mailbox import RETRY_SECONDS, InboxRow
from natsbus.hosts.runtime.news import AgentNews, Received
from natsbus.hosts.runtime.notices import joined_lines, request_to_listen
from natsbus.hosts.runtime.proof import Returned
from natsbus.hosts.runtime.push import Pusher
from natsbus.hosts.runtime.turn import Turn
from natsbus.hosts.runtime.waking import FlagFile, Wakers
from natsbus.protocol.errors import BusError
from natsbus.racing import first_of
from natsbus.workflows.listing import Announcer, State

HEAD_START = 0.05  # seconds after a wake in which the bus is left alone, so that the host has the processor
CHECK_SECONDS = 0.1  # in a turn: between checks for an end that no hook reports


class RunningAgent:
    def __init__(self, bus: Bus, host: Host, identity: Identity, received: Received) -> None:
        """`bus` must start no hub. `received` holds how far the agent's own calls have read."""
        self.host = host
        self.identity = identity
        self.scripted = host.scripted(identity.origin.pid) or not bus.settings.hook_wait
        self.attended = asyncio.Event()  # its host reports its turns
        self._changed = asyncio.Event()
        self.called = asyncio.Event()  # set as each call of a natsbus tool ends
        # The hook after a tool stays silent until something is due. An installation that gave a wake
        # command has that hook, and must not wait to hear from it: its host hides an Esc.
        self.turn = Turn(host.wakes_in_turn, hears_of_tools=bool(host.wake_command()))
        self.wakers = Wakers(self.note_change)
        self.pusher = Pusher(bus, identity, self.note_change)
        self.news = AgentNews(bus, identity, self.pusher, received)
        self.dialogs = Dialogs(host, identity.origin.pid, self._note_dialog)
        self.due_file = FlagFile(DUE_FILE.format(pid=identity.origin.pid))
        self._woken_file = FlagFile(WOKEN_FILE.format(pid=identity.origin.pid))
        self.listing = Announcer(bus, host.name, identity.origin.folder, self._standing)
        with suppress(OSError, ValueError, AttributeError):  # nor can its host read those settings
            self.listing.skips_prompts = host.starts_without_prompts(
                identity.origin.pid, identity.origin.folder
            )
        self.listed = bus.settings.listed and not identity.record.dialect
        self.prompted = ""  # the conversation of its latest turn
        self._counted_from = self.turn.typed_at  # the prompt at which its conversations' counts started again

    # What the MCP server reports

    @contextmanager
    def calling(self) -> Iterator[None]:
        self.turn.begin_call()
        try:
            yield
        finally:
            self.turn.end_call(monotonic())
            self.called.set()
            self.note_change()

    def note_result(self, returned: Returned | None = None) -> None:
        self.turn.give(returned, monotonic())
        self.news.note_result(returned)
        if self.host.name:  # any other runs no hooks
            self.mark_due()

    def takes_as_dropped(self, returned: Returned) -> bool:
        """Whether a hook would have shown this result by now, or the turn has ended without proof of it."""
        return self.turn.hears_of_tools or (self.attended.is_set() and returned not in self.turn.unproved)

    # What hooks and Codex's daemon report

    def begin_turn(self) -> None:
        self.turn.begun = True
        self.note_turn()

    def end_turn(self) -> None:
        self.turn.end()
        self.dialogs.forget_calls()
        self.note_turn()

    def retract(self) -> None:
        """A notice did not get through, so all is to be told again."""
        self.identity.record.told.clear()
        self.turn.begun = False
        self.note_turn()

    # Watching

    def _status(self) -> HostStatus:
        return self.host.turn_status(self.identity.origin.pid) if self.turn.begun else "idle"

    def _standing(self) -> tuple[str, State]:
        """Its name, and its state for the directory. Where no hook reports turns, none is known to run."""
        name = self.identity.record.name
        if self.dialogs.is_open or self._status() == "blocked":
            return name, "blocked"
        if self.attended.is_set() and self.turn.running(self._status()):
            return name, "busy"
        return name, "idle" if self.wakers else "unreachable"

    def note_turn(self) -> None:
        self._woken_file.set(False)
        self.note_change()

    def _note_dialog(self) -> None:
        self.mark_due()
        self.listing.changed.set()

    def note_change(self) -> None:
        self._changed.set()
        if self.attended.is_set():
            self.listing.changed.set()

    async def watch(self) -> None:
        """Wake the agent, or have its next tool call tell it, as soon as mail comes."""
        await self.attended.wait()
        while True:
            only_mail = not self._changed.is_set()
            self._changed.clear()
            try:
                if self.identity.named:
                    await self.news.look(scripted=self.scripted, just_changed=only_mail)
                    await self.restart_counts()  # for a host that reports its prompts in the background
                if self._changed.is_set():  # the look may be out of date
                    continue
                if self._can_wake() and (rows := self.due()):
                    await self._wake(rows)
                    await asyncio.sleep(HEAD_START)
                    continue
                self.mark_due()
                mail = [self.news.mailbox.change()] if self.identity.named else []
                await first_of(*mail, self._changed.wait(), self._unreported_change())
            except BusError:
                self.news.bus_away = True
                await asyncio.sleep(RETRY_SECONDS)
                self._changed.set()  # any answer is old by now

    async def _unreported_change(self) -> None:
        """Until the host's status has changed without a hook, or a result has gone unproved for too long."""
        running = self.turn.running(self._status())
        before = self._status(), self._trusts_results()
        while self.turn.begun and (self._status(), self._trusts_results()) == before:
            await asyncio.sleep(CHECK_SECONDS if running else 1)
        if not self.turn.begun:
            await self._changed.wait()
        self.listing.changed.set()

    async def restart_counts(self) -> None:
        """Once after each prompt that the user has typed, lift the caps of the agent's conversations."""
        if self.turn.typed_at > self._counted_from and not (self.scripted or self.news.bus_away):
            self._counted_from = self.turn.typed_at
            with suppress(BusError, TimeoutError):  # the next prompt tries again
                await asyncio.wait_for(self.news.mailbox.restart_counts(self.news.rows), self.news.patience)

    # Telling

    def due(self) -> list[InboxRow]:
        return self.news.due(trusts_results=self._trusts_results())

    def _trusts_results(self) -> bool:
        return self.turn.trusts_results(self._status(), monotonic())

    def mark_due(self) -> None:
        asks = self.should_listen() and not self.turn.asked_to_listen
        unproved = self.turn.unproved or self.pusher.unproved
        awaits_hook = unproved or (self.dialogs.is_open and self.host.hides_dialog_end)
        self.due_file.set(bool(awaits_hook or self.due() or self.identity.record.compacted or asks))

    def _can_wake(self) -> bool:
        return bool(self.wakers) and self.turn.can_wake(self._status()) and not self.pusher.in_flight

    async def _wake(self, rows: list[InboxRow]) -> None:
        """Start a turn with the mail itself where the host takes that, and otherwise with a notice."""
        record = self.identity.record
        push = await self.pusher.prepare(rows)
        if not self._can_wake() or self.identity.record is not record:  # the user has acted meanwhile
            return
        command = self.host.wake_command()
        self.turn.wake(self._status(), monotonic())
        self.identity.record.compacted |= self.host.briefs_each_prompt  # the next tool call briefs it
        self._woken_file.set(self.host.has_prompt_command and not self.turn.wake_held)
        if not push:
            self.wakers.wake(
                joined_lines(self.news.tell(rows), request_to_listen(command) if command else "")
            )
        elif not await self.pusher.send(push):
            self.end_turn()

    def should_listen(self, *, for_asks: bool = False) -> bool:
        expects_mail = for_asks or any(not row.ended for row in self.news.rows)
        return expects_mail and not (self.scripted or self.wakers) and bool(self.host.wake_command())
