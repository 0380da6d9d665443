"""A running agent: what its host reports goes in, and what the agent is to be told comes out.

It lives in the agent's MCP server, to which hooks pass their events. A hook that finds no server makes
one for itself. `news.py` knows what is due, `turn.py` decides when the agent may be woken, and `watch`
wakes it.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from natsbus.client.bus import Bus
from natsbus.hosts.host import DUE_FILE, NO_PROMPTS, WOKEN_FILE, Host, HostStatus, Payload
from natsbus.hosts.runtime.dialogs import Dialogs
from natsbus.hosts.runtime.identity import Identity
from natsbus.hosts.runtime.mailbox import RETRY_SECONDS, InboxRow
from natsbus.hosts.runtime.news import AgentNews, Received
from natsbus.hosts.runtime.notices import request_to_listen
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
        self.wakers = Wakers(self._note_change)
        self.pusher = Pusher(bus, identity, self._note_change)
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
        self._prompted = ""  # the conversation of its latest turn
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
            self._note_change()

    def note_result(self, returned: Returned | None = None) -> None:
        self.turn.give(returned, monotonic())
        self.news.note_result(returned)
        if self.host.name:  # any other runs no hooks
            self._mark_due()

    def takes_as_dropped(self, returned: Returned) -> bool:
        """Whether a hook would have shown this result by now, or the turn has ended without proof of it."""
        return self.turn.hears_of_tools or (self.attended.is_set() and returned not in self.turn.unproved)

    # What the host reports

    async def on_hook(self, event: str, payload: Payload) -> str:
        """What to tell the agent at this event, if anything."""
        if payload.permission_mode and not payload.agent_id:  # a subagent may have a mode of its own
            self.listing.skips_prompts = payload.permission_mode == NO_PROMPTS
            self.listing.changed.set()
        if event in ("dialog", "approval"):
            return "" if self.scripted else await self.dialogs.on_hook(event, payload)
        if event != "wake":
            self.dialogs.note_progress()
        if self.scripted and (event == "wake" or not self.identity.named):
            self.attended.set()
            return ""
        conversation = payload.conversation_id
        if event in ("tool", "compact") and self.identity.name_aside(conversation):
            return ""  # it runs out of view, and hears of its mail when it is shown again
        overlaps = self.turn.begun and self._prompted and self._prompted == self.identity.origin.conversation
        await self.identity.enter(conversation, apart=self.host.overlaps_turns and bool(overlaps))
        if event in ("start", "prompt"):
            self._prompted = conversation
        self.attended.set()
        self._note_change()  # the conversation may have brought another name
        await self.pusher.on_hook(event, payload, self.news.patience)
        text = ""
        match event:
            case "start":  # which gives back what a restart or a compaction took; its mail still wakes
                await self.news.look_briefly(scripted=self.scripted)
                text = await self.news.briefing()
            case "compact":
                self.identity.record.compacted = True
            case "prompt":
                text = await self._on_prompt(payload)
                await self._restart_counts()
            case "tool":
                text = await self._on_tool(payload)
            case "stop":
                text = await self._on_stop(payload)
            case "idle":
                self.end_turn()
            case "wake":
                text = await self._on_wake(payload)
        self._mark_due()
        return text

    def begin_turn(self) -> None:
        self.turn.begun = True
        self._note_turn()

    def end_turn(self) -> None:
        self.turn.end()
        self.dialogs.forget_calls()
        self._note_turn()

    def retract(self) -> None:
        """A notice did not get through, so all is to be told again."""
        self.identity.record.told.clear()
        self.turn.begun = False
        self._note_turn()

    async def _on_prompt(self, payload: Payload) -> str:
        if not self.host.prompt_takes_context:
            self.turn.hear(payload.prompt, monotonic())
            return ""
        woken = self.turn.prompt(monotonic(), payload.prompt)
        self._note_turn()
        self.identity.record.compacted |= self.host.briefs_each_prompt
        if woken and not self.identity.record.compacted:  # the notice is this prompt, and must not wait
            return ""
        return _lines(await self._latest_news(), self._ask_to_listen(times=1, for_asks=self.listed))

    async def _on_tool(self, payload: Payload) -> str:
        for result in self.turn.prove(payload.tool_response):
            with suppress(BusError, TimeoutError):  # the entries then come again
                await asyncio.wait_for(result.confirm(), self.news.patience)
        if payload.agent_id:  # the mail is not for a subagent
            return ""
        return _lines(await self._latest_news(), self._ask_to_listen(times=1))

    async def _on_stop(self, payload: Payload) -> str:
        """Hold the agent for its mail, unless a wake can bring it, which the person sees as mail."""
        self.turn.stop()
        text = ""
        if not (payload.stop_hook_active or self.turn.wake_held):
            text = _lines("" if self.wakers else await self._latest_news(), self._ask_to_listen(times=2))
        if not text:
            self.end_turn()
        return text

    async def _on_wake(self, payload: Payload) -> str:
        self.turn.asked_to_listen = 0
        if payload.hook_event_name == "UserPromptSubmit":
            self.turn.hear(payload.prompt, monotonic())
            self.begin_turn()
        # Earlier wake commands are left running, since the end of one would itself start a turn.
        text = await self.wakers.next_notice(alone=not self.host.wake_command())
        if text:
            self._prompted = payload.conversation_id
        return text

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

    def _note_turn(self) -> None:
        self._woken_file.set(False)
        self._note_change()

    def _note_dialog(self) -> None:
        self._mark_due()
        self.listing.changed.set()

    def _note_change(self) -> None:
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
                    await self._restart_counts()  # for a host that reports its prompts in the background
                if self._changed.is_set():  # the look may be out of date
                    continue
                if self._can_wake() and (rows := self._due()):
                    await self._wake(rows)
                    await asyncio.sleep(HEAD_START)
                    continue
                self._mark_due()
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

    async def _restart_counts(self) -> None:
        """Once after each prompt that the user has typed, lift the caps of the agent's conversations."""
        if self.turn.typed_at > self._counted_from and not (self.scripted or self.news.bus_away):
            self._counted_from = self.turn.typed_at
            with suppress(BusError, TimeoutError):  # the next prompt tries again
                await asyncio.wait_for(self.news.mailbox.restart_counts(self.news.rows), self.news.patience)

    # Telling

    def _due(self) -> list[InboxRow]:
        return self.news.due(trusts_results=self._trusts_results())

    def _trusts_results(self) -> bool:
        return self.turn.trusts_results(self._status(), monotonic())

    def _mark_due(self) -> None:
        asks = self._should_listen() and not self.turn.asked_to_listen
        unproved = self.turn.unproved or self.pusher.unproved
        awaits_hook = unproved or (self.dialogs.is_open and self.host.hides_dialog_end)
        self.due_file.set(bool(awaits_hook or self._due() or self.identity.record.compacted or asks))

    async def _latest_news(self) -> str:
        await self.news.look_briefly(scripted=self.scripted)
        text = self.news.tell(self._due())
        if self.identity.record.compacted:
            self.identity.record.compacted = False
            return _lines(await self.news.briefing(), text)
        return text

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
            self.wakers.wake(_lines(self.news.tell(rows), request_to_listen(command) if command else ""))
        elif not await self.pusher.send(push):
            self.end_turn()

    def _should_listen(self, *, for_asks: bool = False) -> bool:
        expects_mail = for_asks or any(not row.ended for row in self.news.rows)
        return expects_mail and not (self.scripted or self.wakers) and bool(self.host.wake_command())

    def _ask_to_listen(self, times: int, *, for_asks: bool = False) -> str:
        asks = self._should_listen(for_asks=for_asks) and self.turn.ask_to_listen(times)
        return request_to_listen(self.host.wake_command()) if asks else ""


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
